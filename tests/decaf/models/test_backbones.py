"""Each backbone is pair_types to PyG's layers, or to dense matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import shortest_path

from benchmark.speed.peers.model import convert_parameters
from benchmark.speed.peers.pyg_model import PyGEdgeIndexModel
from decaf import ops
from decaf.graph import Graph
from decaf.models import DeviceGraph, make_backbone, share_first_layer
from decaf.ops import torch_backend
from decaf.settings import BACKBONES
from tests.fixtures import (
    CLASS_COUNT,
    CPU,
    FEATURES,
    HEADS,
    HIDDEN,
    SHAPES,
    assert_all_close,
    compute_with_gradients,
    create_random_graph,
)

ROWS = torch.tensor([3, 0, 68, 41])


def create_backbone(name, graph, **options):
    torch.manual_seed(0)
    model = make_backbone(name, graph.num_features, HIDDEN, CLASS_COUNT, heads=HEADS, **options).eval()
    parameters = [weight for weight in model.parameters() if weight.requires_grad]
    with torch.no_grad():
        for weight in parameters:
            weight += 0.1 * torch.randn_like(weight)  # Biases start at zero, which would hide them.
    return model, parameters


def normalise_dense(matrix):
    degrees = matrix.sum(1)
    scale = torch.where(degrees > 0, degrees.rsqrt(), 0)
    return scale[:, None] * matrix * scale


def compute_dense_logits(name, model, graph, edges=None, gates=1.0, feature_mask=1.0):
    """The backbone from its formulas. Entry (i, j) of `edges` and `gates` is the edge j → i."""
    x = torch.tensor(graph.x.toarray() if sp.issparse(graph.x) else graph.x) * feature_mask
    edges = torch.tensor(graph.adjacency.toarray()).float() if edges is None else edges
    eye = torch.eye(len(x))

    def convolve(h, loops):
        scale = (edges.sum(1) + loops).clamp(min=1e-30).rsqrt() * (edges.sum(1) + loops > 0)
        return (scale[:, None] * (edges * gates + loops * eye) * scale) @ h

    def attend(h, attention, loops):
        h = h.view(len(h), -1, HEADS)
        logits = (h * attention[0]).sum(1)[:, None] + (h * attention[1]).sum(1)
        odds = torch.nn.functional.leaky_relu(logits, 0.2).exp()
        mass = (odds * (edges + loops * eye)[..., None]).sum(1, keepdim=True)
        weights = odds * (edges * gates + loops * eye)[..., None] / torch.where(mass > 0, mass, 1)
        return torch.einsum("ijk,jck->ick", weights, h).flatten(1)

    h, own = x @ model.first.weight, model.include_self
    if name == "h2gcn":
        far = normalise_dense(torch.tensor(shortest_path(graph.adjacency, unweighted=True) == 2).float())
        rounds = [h.relu()]
        for _ in range(2):
            rounds.append(torch.cat([convolve(rounds[-1], False), far @ rounds[-1]], 1))
        return torch.cat(rounds[not own :], 1) @ model.head.weight
    if name == "sgc":
        h = convolve(convolve(h, own), True) + model.first.bias
    elif name == "gcn":
        h = (
            convolve((convolve(h, own) + model.first.bias).relu() @ model.second.weight, True)
            + model.second.bias
        )
    else:
        h = (attend(h, model.first_attention, own) + model.first.bias).relu() @ model.second.weight
        h = attend(h, model.second_attention, True) + model.second.bias
    return h.relu() @ model.head.weight + model.head.bias


@pytest.fixture(params=["numba", "torch"])
def backend(request):
    with ops.use_backend(request.param):
        yield


@pytest.mark.parametrize("name", ["sgc", "gcn", "gat"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("features", FEATURES)
def test_equal_to_pyg(backend, name, shape, features):
    graph = create_random_graph(shape, features)
    model, weights = create_backbone(name, graph)
    arrays = {key: parameter.detach().numpy() for key, parameter in model.named_parameters()}
    peer_parameters = convert_parameters(arrays, CPU, ())
    forward = PyGEdgeIndexModel(graph, name, peer_parameters, 0.0, CPU, None).create_forward(np.arange(70))
    logits, *grads = compute_with_gradients(lambda: model(DeviceGraph.from_graph(graph, CPU)), weights)
    peer_grads = convert_parameters(
        {key: grad.numpy() for key, grad in zip(arrays, grads, strict=True)}, CPU, ()
    )
    expected = compute_with_gradients(lambda: forward(False), list(peer_parameters.values()))
    assert_all_close([logits, *peer_grads.values()], expected)


@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("include_self", [True, False])
def test_equal_to_dense_matrices_by_every_path(backend, name, shape, include_self):
    graph = create_random_graph(shape, "narrow" if include_self else "sparse")
    view, (model, weights) = (
        DeviceGraph.from_graph(graph, CPU),
        create_backbone(name, graph, include_self=include_self),
    )
    expected = compute_with_gradients(lambda: compute_dense_logits(name, model, graph)[ROWS], weights)
    for path in (
        lambda: model(view, ROWS),
        lambda: model(view)[ROWS],
        lambda: model(view, ROWS, transform=lambda z: z),
        lambda: model.head(model.embed(view, ROWS)),
    ):
        assert_all_close(compute_with_gradients(path, weights), expected)


@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("change", ["flipped", "augmented", "gated"])
def test_changed_views(backend, name, features, change):
    graph = create_random_graph("isolated", features)
    base, (model, weights) = DeviceGraph.from_graph(graph, CPU), create_backbone(name, graph)
    gates = torch.rand(len(base.edges.indices), requires_grad=True)
    view = {
        "flipped": base.flip_edges(torch.rand(70, 70).topk(2).indices),
        "augmented": base.augment(0.3, 0.3, seed=torch.tensor(1)),
        "gated": base.gate_edges(gates),
    }[change]
    dense_gates = torch.zeros(70, 70).index_put((base.edges.entry_rows, base.edges.indices.long()), gates)
    changes = (
        torch_backend.spmm(view.edges, torch.eye(70)),
        dense_gates if change == "gated" else 1.0,
        view.feature_mask if change == "augmented" else 1.0,
    )
    model(base, ROWS)  # Nothing of this pass may reach the next.
    actual = compute_with_gradients(lambda: model(view, ROWS), [gates, *weights])
    assert_all_close(
        actual,
        compute_with_gradients(
            lambda: compute_dense_logits(name, model, graph, *changes)[ROWS], [gates, *weights]
        ),
    )


@pytest.mark.parametrize("name", BACKBONES)
def test_a_shared_first_layer_changes_no_result_and_ends_with_its_block(backend, name):
    graph = create_random_graph(features="sparse")
    view, (model, weights) = DeviceGraph.from_graph(graph, CPU), create_backbone(name, graph)
    views = (
        view,
        view.flip_edges(torch.rand(70, 70).topk(2).indices),
        view.augment(0.3, 0.3, torch.tensor(1)),
        view,
    )

    def compute_logits():
        return torch.cat([model(each, ROWS) for each in views])

    for _ in range(2):
        with share_first_layer(torch.nn.ModuleList([model])):
            shared_logits = compute_logits()
        assert_all_close(
            compute_with_gradients(shared_logits.clone, weights),
            compute_with_gradients(compute_logits, weights),
        )
        model.first.weight.data.mul_(2)


@pytest.mark.parametrize("name", BACKBONES)
def test_wide_half_empty_features_are_stored_as_csr(name):
    rng = np.random.default_rng(0)
    graph = Graph.from_edges(rng.random((300, 300)) < 0.35, rng.integers(300, size=(2, 600)))
    view, (model, weights) = DeviceGraph.from_graph(graph, CPU), create_backbone(name, graph)
    assert isinstance(view.features, ops.CSRMatrix)
    expected = compute_with_gradients(lambda: compute_dense_logits(name, model, graph), weights)
    assert_all_close(compute_with_gradients(lambda: model(view), weights), expected)


def test_two_hop_pairs_of_a_triangle_a_path_and_an_isolated_node():
    graph = Graph.from_edges(torch.ones(7, 4), [[0, 1, 2, 3, 4], [1, 2, 0, 4, 5]])
    view, (model, _) = DeviceGraph.from_graph(graph, CPU), create_backbone("h2gcn", graph)
    assert view.two_hop.propagate(torch.eye(7)).nonzero().tolist() == [[3, 5], [5, 3]]
    embedding = model.embed(view)
    assert (
        embedding.shape == (7, 7 * HIDDEN) and embedding[6, :HIDDEN].any() and not embedding[6, HIDDEN:].any()
    )


def test_the_tests_reach_both_ways_to_hold_two_hop_pairs():
    pair_types = {
        type(DeviceGraph.from_graph(create_random_graph(shape), CPU).two_hop.pairs) for shape in SHAPES
    }
    assert pair_types == {ops.CSRMatrix, torch.Tensor}


def test_two_hop_pairs_of_a_large_sparse_graph():
    graph = create_random_graph("random", nodes=900)
    two_hop, h = DeviceGraph.from_graph(graph, CPU).two_hop, torch.randn(900, 3)
    far = normalise_dense(torch.tensor(shortest_path(graph.adjacency, unweighted=True) == 2).float())
    assert isinstance(two_hop.pairs, ops.CSRMatrix)
    assert_all_close([two_hop.propagate(h)], [far @ h])
