"""SR-GNN's node weights: kernel mean matching on personalised PageRank rows, in linear time and memory."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

from decaf.graph import Graph, LabelledNodes

_RESTART_PROBABILITY, _WALK_STEPS = 0.1, 10
_SKETCH_WIDTH, _FOURIER_FEATURES = 64, 256


def compute_kernel_features(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """Return features [nodes, 256] whose inner products give a Gaussian kernel on PageRank rows.

    A random projection approximates the n × n rows, and the bandwidth is their median distance.
    """
    scale = sp.diags_array((np.diff(graph.adjacency.indptr) + 1.0) ** -0.5)
    walk = (scale @ (graph.adjacency + sp.eye_array(graph.num_nodes)) @ scale).astype(np.float32)
    rows = start = rng.standard_normal((graph.num_nodes, _SKETCH_WIDTH), dtype=np.float32)
    for _ in range(_WALK_STEPS):
        rows = (1 - _RESTART_PROBABILITY) * (walk @ rows) + _RESTART_PROBABILITY * start
    bandwidth = np.median(np.linalg.norm(rows - rng.permutation(rows), axis=1))
    angles = (
        rows
        @ rng.standard_normal((_SKETCH_WIDTH, _FOURIER_FEATURES // 2), dtype=np.float32)
        / max(bandwidth, 1e-6)
    )
    return np.hstack([np.cos(angles), np.sin(angles)]) / np.float32(_FOURIER_FEATURES / 2) ** 0.5


def compute_matching_weights(nodes: LabelledNodes, min_weight: float, rng: np.random.Generator) -> np.ndarray:
    """Return weights [rows] that match `nodes` to their graph: at least `min_weight`, with class means 1."""
    features = compute_kernel_features(nodes.graph, rng)
    node_features, target, labels = features[nodes.index].astype(float), features.mean(0), nodes.labels
    sizes = np.bincount(labels)[labels]

    def compute_excess_weights(logits: np.ndarray) -> np.ndarray:
        # A softmax within each class meets both constraints.
        odds = np.exp(logits)
        return (1 - min_weight) * sizes * odds / np.bincount(labels, odds)[labels]

    def compute_loss_and_gradient(logits: np.ndarray) -> tuple[float, np.ndarray]:
        excess = compute_excess_weights(logits)
        residual = (min_weight + excess) @ node_features / len(node_features) - target
        gradient = excess * 2 * (node_features @ residual)
        return len(node_features) * residual @ residual, gradient - excess * np.bincount(labels, gradient)[
            labels
        ] / np.bincount(labels, excess)[labels]

    if min_weight == 1:
        return np.ones(len(node_features))
    start, bounds = np.zeros(len(node_features)), [(-10, 10)] * len(node_features)
    return min_weight + compute_excess_weights(
        minimize(compute_loss_and_gradient, start, jac=True, bounds=bounds, options={"maxiter": 30}).x
    )
