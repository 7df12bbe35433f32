"""Small graphs and tasks. All have three classes and train at width 16, so that few kernels are compiled."""

import numpy as np
import torch
from torch_geometric.data import Data

from decaf.graph import Graph, LabelledNodes, Task
from decaf.training import Run, Trainer

CPU = torch.device("cpu")
CLASS_COUNT, HIDDEN, HEADS = 3, 16, 4
SMALL_SETTINGS = {"hidden": HIDDEN, "heads": HEADS, "device": "cpu"}
SHAPES = ("random", "isolated", "no edges", "hub", "dense")
FEATURES = ("narrow", "wide", "sparse")


def create_edges(shape, nodes, rng):
    if shape == "hub":
        return np.stack([np.zeros(nodes, int), np.arange(nodes)])
    count = {"random": 2 * nodes, "isolated": nodes, "no edges": 0, "dense": 8 * nodes}[shape]
    return rng.integers(nodes // 2 if shape == "isolated" else nodes, size=(2, count))


def create_random_graph(shape="random", features="wide", nodes=70, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((nodes, 4 if features == "narrow" else 32))
    if features == "sparse":
        x *= rng.random(x.shape) < 0.1
    return Graph.from_edges(x, create_edges(shape, nodes, rng))


def create_community_data(seed=0, nodes=150, shares=(0.6, 0.25, 0.15), noise=1.0):
    """A PyG graph whose features and edges both depend on the class, with the usual masks."""
    rng = np.random.default_rng(seed)
    y = rng.choice(CLASS_COUNT, nodes, p=shares)
    x = noise * rng.standard_normal((nodes, 32))
    x[np.arange(nodes), y] += 2
    pairs = rng.integers(nodes, size=(2, 8 * nodes))
    pairs = pairs[:, rng.random(8 * nodes) < np.where(y[pairs[0]] == y[pairs[1]], 0.8, 0.1)]
    part = np.arange(nodes) % 4
    arrays = {"x": x.astype(np.float32), "edge_index": np.hstack([pairs, pairs[::-1]]), "y": y}
    arrays |= {"train_mask": part < 2, "val_mask": part == 2, "test_mask": part == 3}
    return Data(**{name: torch.tensor(array) for name, array in arrays.items()})


def select_labelled_nodes(data, mask, graph=None):
    index = np.flatnonzero(data[mask])
    return LabelledNodes(graph or Graph.from_edges(data.x, data.edge_index), index, data.y.numpy()[index])


def create_task(graphs=1, **options):
    if graphs == 1:
        train = select_labelled_nodes(data := create_community_data(**options), "train_mask")
        return Task((train,), (select_labelled_nodes(data, "val_mask", train.graph),), CLASS_COUNT)
    parts = [
        select_labelled_nodes(create_community_data(seed, noise=1 + seed % 3), "train_mask")
        for seed in range(graphs + 2)
    ]
    return Task(tuple(parts[:graphs]), tuple(parts[graphs:]), CLASS_COUNT)


def start_method(method_class, task=None, **settings):
    """A method just before its first step, in training mode."""
    torch.manual_seed(0)
    method = method_class(**SMALL_SETTINGS | settings)
    Run(method, task or create_task()).start(CPU, Trainer(CPU).get_view)
    return method


def create_short_method(method_class, **settings):
    """A method that passes through all its phases in 12 epochs."""
    schedule = {"warmup_epochs": 3, "editor_epochs": 5, "period": 3, "share": 0.2, "clusters": 8}
    defaults = {key: value for key, value in schedule.items() if key in method_class.get_setting_specs()}
    return method_class(**SMALL_SETTINGS | defaults | {"epochs": 12, "eval_every": 4} | settings)


def assert_same_model(actual, expected):
    torch.testing.assert_close(actual.nets.state_dict(), expected.nets.state_dict(), rtol=0, atol=0)
    assert actual.choices == expected.choices


def compute_with_gradients(function, inputs):
    """Return the output, then its gradients along a fixed direction. Nothing is read on the host."""
    output = function()
    if not inputs:
        return [output]
    direction = torch.arange(1, output.numel() + 1, device=output.device).mul(1.7).sin().view(output.shape)
    return [output.detach(), *torch.autograd.grad(output, inputs, direction, materialize_grads=True)]


def assert_all_close(actual, expected, tolerance=2e-4):
    """Compare each pair of tensors with a tolerance relative to the largest expected magnitude."""
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        magnitude = expected_tensor.abs().max().item() if expected_tensor.numel() else 0
        torch.testing.assert_close(
            actual_tensor, expected_tensor, rtol=tolerance, atol=tolerance * max(magnitude, 0.05)
        )
