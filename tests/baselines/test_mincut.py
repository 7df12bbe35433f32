import pytest
import torch

from baselines.support.mincut import compute_mincut_losses
from decaf import ops
from decaf.models import DeviceGraph
from tests.fixtures import CPU, assert_all_close, compute_with_gradients, create_random_graph


@pytest.mark.parametrize(
    ("backend", "node_count", "cluster_count"),
    [("torch", 70, 16), ("numba", 70, 3), ("numba", 1600, 100), ("numba", 70, 131)],
)
@pytest.mark.parametrize("double_softmax", [False, True])
def test_losses_and_gradients_match_dense_formulas(backend, node_count, cluster_count, double_softmax):
    torch.manual_seed(0)
    graph = create_random_graph("isolated", nodes=node_count)
    inputs = [
        torch.randn(shape).requires_grad_()
        for shape in [(node_count, 16), (16, cluster_count), (cluster_count,)]
    ]
    adjacency = torch.tensor(graph.adjacency.toarray()).double() + torch.eye(node_count)
    scale = adjacency.sum(1).rsqrt()
    adjacency *= scale[:, None] * scale

    def compute_expected():
        z, weight, bias = (tensor.double() for tensor in inputs)
        s = (z @ weight + bias).softmax(1)
        s = s.softmax(1) if double_softmax else s
        cut = -(s.T @ adjacency @ s).trace() / (s.T @ adjacency.sum(1).diag() @ s).trace()
        gram = s.T @ s
        return torch.stack(
            [cut, (gram / gram.norm() - torch.eye(cluster_count) / cluster_count**0.5).norm()]
        ).float()

    view = DeviceGraph.from_graph(graph, CPU)
    with ops.use_backend(backend):
        actual = compute_with_gradients(
            lambda: torch.stack(compute_mincut_losses(view, *inputs, double_softmax)), [*inputs]
        )
    # The gradients are tiny after a second softmax, so each result is compared relative to its own size.
    expected = compute_with_gradients(compute_expected, inputs)
    sizes = [tensor.abs().max() for tensor in expected]
    assert_all_close(*(list(map(torch.div, results, sizes)) for results in (actual, expected)), 1e-3)


def test_mismatched_shapes_are_rejected():
    view = DeviceGraph.from_graph(create_random_graph(), CPU)
    with pytest.raises(ValueError, match=r"weight must have shape \[16, 4\]"):
        compute_mincut_losses(view, torch.ones(70, 16), torch.ones(16, 3), torch.ones(4), False)
