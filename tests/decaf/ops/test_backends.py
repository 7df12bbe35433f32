"""The torch backend against dense references, the Numba backend against it, and the public checks."""

import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.nn import GATConv

from decaf import ops
from tests.decaf.ops.helpers import (
    assert_matches_torch,
    create_edgeless_matrix,
    create_parameter,
    create_skewed_matrix,
)
from tests.fixtures import assert_all_close

NODE_COUNT = 70
ROWS = torch.tensor([5, 0, 69, 5, 33])


@pytest.fixture(autouse=True)
def seed_generator():
    torch.manual_seed(0)


@pytest.fixture(params=["directed", "symmetric", "edgeless"])
def edges(request):
    if request.param == "edgeless":
        return create_edgeless_matrix(NODE_COUNT)
    matrix = create_skewed_matrix(NODE_COUNT, NODE_COUNT)
    if request.param == "directed":
        return matrix
    dense = matrix.to_dense()
    return ops.CSRMatrix.from_scipy(sp.csr_array(dense.maximum(dense.T).numpy()), torch.device("cpu"))


@pytest.fixture(params=["numba", "torch"])
def use_cpu_backend(request):
    with ops.use_backend(request.param):
        yield


def check_numba(operator, *arguments, tolerance=2e-4):
    inputs = [value for value in arguments if isinstance(value, torch.Tensor) and value.requires_grad]
    assert_matches_torch("numba", lambda: operator(*arguments), *inputs, tolerance=tolerance)


def test_transpose_matches_the_dense_one_and_shares_its_structure():
    matrix = create_skewed_matrix(NODE_COUNT, 45, weighted=True)
    doubled = matrix.replace_weights(2 * matrix.weights)
    assert torch.equal(matrix.transposed.to_dense(), matrix.to_dense().T)
    assert torch.equal(doubled.transposed.to_dense(), 2 * matrix.to_dense().T)
    assert doubled.transposed_structure is matrix.transposed_structure


def test_torch_spmm_matches_the_dense_product():
    matrix = create_skewed_matrix(NODE_COUNT, NODE_COUNT, weighted=True)
    h, scale = torch.randn(NODE_COUNT, 5), torch.rand(NODE_COUNT)
    with ops.use_backend("torch"):
        actual = ops.spmm(matrix[ROWS], h), ops.spmm(matrix, h, ROWS, scale, loops=True)
    dense = matrix.to_dense()
    normalised = scale[:, None] * (dense + torch.eye(NODE_COUNT)) * scale
    assert_all_close(actual, [dense[ROWS] @ h, normalised[ROWS] @ h], 1e-5)


def test_torch_attention_matches_pyg(edges):
    layer, x = GATConv(5, 4, heads=3, bias=False).requires_grad_(False), torch.randn(NODE_COUNT, 5)
    expected = layer(x, torch.stack([edges.indices.long(), edges.entry_rows]))
    h, expected = (values.view(-1, 3, 4).transpose(1, 2).flatten(1) for values in (layer.lin(x), expected))
    with ops.use_backend("torch"):
        actual = ops.graph_attention(edges, h, torch.cat([layer.att_dst, layer.att_src]).transpose(1, 2))
    assert_all_close([actual], [expected], 1e-5)


@pytest.mark.parametrize("sizes", [(1, 1, 3), (7, 16, 3), (205, 67, 67), (0, 16, 16)])
def test_numba_matmul(sizes):
    check_numba(ops.matmul, create_parameter(*sizes[:2]), create_parameter(*sizes[1:]))


@pytest.mark.parametrize("width", [3, 67])
@pytest.mark.parametrize("rows", [None, ROWS])
def test_numba_spmm(edges, width, rows):
    h, gates = create_parameter(NODE_COUNT, width), create_parameter(len(edges.indices))
    check_numba(ops.spmm, edges, h, rows)
    check_numba(ops.spmm, edges, h, rows, torch.rand(NODE_COUNT), True, gates)


@pytest.mark.parametrize(("width", "channel_count", "head_count"), [(16, 4, 4), (4, 4, 4), (15, 5, 3)])
@pytest.mark.parametrize("logit_scale", [0.3, 3, 60])
def test_numba_graph_attention(edges, width, channel_count, head_count, logit_scale):
    attention = create_parameter(2, channel_count, head_count, scale=logit_scale)
    h = create_parameter(NODE_COUNT, width).requires_grad_(width > channel_count)
    gates = create_parameter(len(edges.indices))
    check_numba(ops.graph_attention, edges, h, attention, tolerance=1e-3)
    check_numba(ops.graph_attention, edges, h, attention, ROWS, False, gates, tolerance=1e-3)


@pytest.mark.parametrize("scale", [1, 200])
def test_numba_edge_gates(edges, scale):
    check_numba(ops.compute_edge_gates, edges, create_parameter(NODE_COUNT, 2, scale=scale))


@pytest.mark.parametrize("class_count", [3, 70])
@pytest.mark.parametrize("scale", [1, 300])
def test_numba_cross_entropy_and_confusion_matrix(class_count, scale):
    logits, labels = create_parameter(40, class_count, scale=scale), torch.randint(class_count, (40,))
    check_numba(ops.cross_entropy, logits, labels, torch.rand(40))
    check_numba(ops.compute_confusion_matrix, logits.detach(), labels, tolerance=0)


def test_numba_dense_operators():
    target = torch.randn(9, 5) * (torch.arange(9) > 0)[:, None]
    check_numba(ops.bias_relu_dropout, create_parameter(9, 67), create_parameter(67))
    check_numba(ops.batched_matvec, create_parameter(9, 3, 33), create_parameter(9, 33))
    check_numba(ops.mean_cosine_similarity, create_parameter(9, 5), target)
    check_numba(ops.compute_gram_matrix, torch.randn(200, 16))


def test_consecutive_seeds_give_uniform_and_uncorrelated_streams():
    streams = torch.stack([ops.sample_uniform((20_000,), torch.tensor(seed)) for seed in range(4)])
    assert 0 <= streams.min() <= streams.max() < 1
    assert (streams.sort().values - torch.linspace(0, 1, 20_000)).abs().max() < 0.015
    # A hash that only XORs the seed into the index would repeat a stream with adjacent elements swapped.
    samples = torch.cat([streams, streams.view(4, -1, 2).flip(2).flatten(1)])
    assert (samples.corrcoef() - torch.eye(8)).abs().max() < 0.04


@pytest.mark.usefixtures("use_cpu_backend")
def test_dropout_is_independent_at_its_rate_and_masks_the_gradient():
    z = torch.ones(4000, 16, requires_grad=True)
    first, second = (ops.bias_relu_dropout(z, torch.zeros(16), 0.3) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.7])
    mask = (torch.cat([first[1:], first[:-1], second[1:]], 1) > 0).numpy()
    assert np.abs(mask.mean(0) - 0.7).max() < 0.03
    assert np.abs(np.corrcoef(mask.T) - np.eye(48)).max() < 0.07
    assert torch.equal(torch.autograd.grad(first.sum(), z)[0], first)


@pytest.mark.usefixtures("use_cpu_backend")
def test_flip_edges_toggles_exactly_the_given_entries(edges):
    sources = torch.rand(NODE_COUNT, NODE_COUNT).topk(5).indices
    expected = (edges.to_dense() - torch.zeros(edges.shape).scatter_(1, sources, 1)).abs()
    assert torch.equal(ops.spmm(ops.flip_edges(edges, sources), torch.eye(NODE_COUNT)), expected)


@pytest.mark.usefixtures("use_cpu_backend")
def test_drop_edges_removes_each_direction_independently_at_its_rate():
    complete = ops.CSRMatrix.from_scipy(sp.csr_array(1 - np.eye(100)), torch.device("cpu"))
    remaining = ops.drop_edges(complete, 0.2, torch.tensor(1)).to_dense()
    assert (remaining <= complete.to_dense()).all()
    assert remaining.sum() / 9900 == pytest.approx(0.8, abs=0.02)
    assert (remaining * remaining.T).sum() / 9900 == pytest.approx(0.64, abs=0.03)


@pytest.mark.usefixtures("use_cpu_backend")
def test_adam_matches_torch_and_skips_parameters_without_a_gradient():
    parameters, references = ([torch.ones(37, requires_grad=True) for _ in range(2)] for _ in range(2))
    optimizer = ops.create_adam(parameters, 0.05, 0.01)
    reference_optimizer = torch.optim.Adam(references, 0.05, weight_decay=0.01)
    for step in range(30):
        for index in range(1 + step % 2):
            parameters[index].grad = references[index].grad = torch.randn(37)
        optimizer.step()
        reference_optimizer.step()
        reference_optimizer.zero_grad()
        assert all(parameter.grad is None for parameter in parameters)
    assert_all_close(parameters, references, 1e-5)


EDGES, H, LABELS = create_edgeless_matrix(4), torch.ones(4, 6), torch.zeros(4, dtype=torch.int64)


@pytest.mark.parametrize(
    ("operator", "arguments", "message"),
    [
        (ops.spmm, (EDGES, H[:3]), "h must have shape [4, *], got [3, 6]"),
        (ops.spmm, (EDGES, H, None, H[0]), "scale must have shape [4], got [6]"),
        (ops.spmm, (EDGES, H, None, None, False, H[0]), "gates must have shape [0], got [6]"),
        (ops.spmm, (EDGES[LABELS[:2]], H, None, None, True), "matrix must have shape [4, 4], got [2, 4]"),
        (ops.matmul, (H, H), "b must have shape [6, *], got [4, 6]"),
        (ops.linear, (H, H.T, H[0]), "bias must have shape [4], got [6]"),
        (ops.bit_matmul, (H.int(), H), "words must have shape [1, 4], got [4, 6]"),
        (ops.batched_matvec, (torch.ones(4, 2, 5), H), "vectors must have shape [4, 5], got [4, 6]"),
        (ops.graph_attention, (EDGES, H, torch.ones(2, 4, 2)), "h must have shape [4, 8], got [4, 6]"),
        (ops.compute_edge_gates, (EDGES, H), "scores must have shape [4, 2], got [4, 6]"),
        (ops.flip_edges, (EDGES, LABELS), "sources must have shape [4, *], got [4]"),
        (ops.cross_entropy, (H, LABELS[:3], H[:, 0]), "labels must have shape [4], got [3]"),
        (ops.dropout, (H, 1.5), "rate must be between 0 and 1, got 1.5"),
    ],
)
def test_invalid_argument_is_named_with_its_expected_and_actual_value(operator, arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        operator(*arguments)


def test_numba_rejects_float64():
    with pytest.raises(TypeError, match="float32"):
        ops.matmul(torch.ones(2, 3).double(), torch.ones(3, 3))


def test_default_backend_depends_on_the_device():
    pytest.importorskip("triton")
    names = [ops.get_backend_name(torch.device(name)) for name in ("cpu", "cuda", "meta")]
    assert names == ["numba", "triton", "torch"]


def test_cuda_uses_the_torch_backend_without_triton_and_numba():
    program = (
        "import sys; sys.modules['triton'] = sys.modules['numba'] = None\n"
        "import torch; from decaf import ops\n"
        "print(ops.get_backend_name(torch.device('cuda')))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "torch\n"
