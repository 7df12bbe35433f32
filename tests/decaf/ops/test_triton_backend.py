"""The Triton backend against the torch backend, on CUDA and in Triton's interpreter.

`test_triton_toolchain.py` runs the interpreter cases, in a process that has TRITON_INTERPRET=1.
"""

import os

import pytest
import torch

from decaf import ops
from tests.decaf.ops.helpers import (
    assert_matches_torch,
    create_edgeless_matrix,
    create_parameter,
    create_skewed_matrix,
)
from tests.fixtures import assert_all_close, compute_with_gradients

pytest.importorskip("triton")

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE, NODE_COUNT = ("cpu", 70) if IS_INTERPRETED else ("cuda", 9001)
pytestmark = [] if IS_INTERPRETED else [pytest.mark.cuda]


@pytest.fixture(autouse=True)
def use_triton_backend():
    torch.manual_seed(0)
    with torch.device(DEVICE), ops.use_backend("triton"):
        yield


@pytest.fixture(scope="module")
def edges():
    return create_skewed_matrix(NODE_COUNT, NODE_COUNT, DEVICE)


def create_input(*shape, scale=1.0):
    return create_parameter(*shape, scale=scale, device=DEVICE)


def select_random_rows():
    return torch.randperm(NODE_COUNT)[: NODE_COUNT // 2]


def sample_sources(edges, flip_count):
    """Distinct sources for each node, of which the first is a neighbour if the node has one."""
    first = edges.indices[edges.indptr[:-1].clamp(max=len(edges.indices) - 1)].long()
    return (first[:, None] + 7 * torch.arange(flip_count)) % NODE_COUNT


def capture_graph(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = function()
    return graph, outputs


def check_operator(function, *inputs, tolerance=2e-5):
    """Compare with the torch backend, and on CUDA require the same bits from each replay of a capture."""
    expected = assert_matches_torch("triton", function, *inputs, tolerance=tolerance)
    if IS_INTERPRETED or not expected[0].numel():
        return
    graph, actual = capture_graph(lambda: compute_with_gradients(function, inputs))
    for _ in range(3):
        graph.replay()
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_graph_has_long_short_and_empty_rows_and_columns(edges):
    from decaf.ops.triton_kernels.traversal import SHORT_ROW_LENGTH

    for lengths in (edges.indptr.diff(), edges.transposed_structure.indptr.diff()):
        assert lengths.min() == 0 < lengths.median() < SHORT_ROW_LENGTH < lengths.max()


@pytest.mark.parametrize("width", [7, 72])
def test_spmm(edges, width):
    h, gates = create_input(NODE_COUNT, width), create_input(len(edges.indices))
    rows, scale = select_random_rows(), torch.rand(NODE_COUNT)
    check_operator(lambda: ops.spmm(edges, h), h)
    check_operator(lambda: ops.spmm(edges, h, rows, scale, True, gates), h, gates)


@pytest.mark.parametrize("rows", [[5, 0, 69, 5, 33, 5], []])
def test_spmm_with_repeated_or_no_rows(edges, rows):
    h, rows = create_input(NODE_COUNT, 7), torch.tensor(rows, dtype=torch.int64)
    check_operator(lambda: ops.spmm(edges, h, rows, loops=True), h)


def test_aggregation_without_edges():
    edges, h, attention = create_edgeless_matrix(9, DEVICE), create_input(9, 64), create_input(2, 8, 8)
    check_operator(lambda: ops.spmm(edges, h, loops=True) + ops.graph_attention(edges, h, attention), h)


@pytest.mark.parametrize("is_sparse", [True, False])
def test_linear(is_sparse):
    x = create_skewed_matrix(NODE_COUNT, 45, DEVICE, weighted=True)
    x, weight, bias = x if is_sparse else x.to_dense(), create_input(45, 64), create_input(64)
    check_operator(lambda: ops.linear(x, weight, bias), weight, bias)


@pytest.mark.parametrize(("width", "channel_count", "head_count"), [(64, 8, 8), (23, 23, 3)])
def test_graph_attention(edges, width, channel_count, head_count):
    h, attention = create_input(NODE_COUNT, width), create_input(2, channel_count, head_count, scale=0.3)
    # Scores on a grid are exact, so that no logit changes sign, and slope, by rounding.
    h.data, attention.data = (8 * h.data).round() / 8, (8 * attention.data).round() / 8
    check_operator(lambda: ops.graph_attention(edges, h, attention), h, attention, tolerance=1e-4)


@pytest.mark.parametrize("logit_scale", [1, 16])
def test_graph_attention_on_selected_rows_of_an_edited_and_gated_graph(edges, logit_scale):
    h = (torch.randint(-16, 17, (NODE_COUNT, 64)) / 8).requires_grad_()
    attention = (torch.randint(-4, 5, (2, 8, 8)) * logit_scale / 8).requires_grad_()
    gates, rows, seed = create_input(len(edges.indices)), select_random_rows(), torch.tensor(1)

    def attend():
        return ops.graph_attention(ops.drop_edges(edges, 0.3, seed), h, attention, rows, False, gates)

    check_operator(attend, h, attention, gates, tolerance=2e-4)
    with torch.no_grad():
        check_operator(attend)


@pytest.mark.parametrize("scale", [1, 200])
def test_edge_gates(edges, scale):
    scores = create_input(NODE_COUNT, 2, scale=scale)
    check_operator(lambda: ops.compute_edge_gates(edges, scores), scores)


@pytest.mark.parametrize("edit_name", ["drop", "flip"])
def test_edited_graph_propagates_in_both_directions(edges, edit_name):
    h, seed, sources = create_input(NODE_COUNT, 7), torch.tensor(3), sample_sources(edges, 3)

    def propagate():
        edited = ops.drop_edges(edges, 0.3, seed) if edit_name == "drop" else ops.flip_edges(edges, sources)
        return ops.spmm(edited, h, None, (edited.compute_row_sums() + 1).rsqrt(), True)

    check_operator(propagate, h)


@pytest.mark.parametrize("width", [3, 72])
def test_bit_matmul(width):
    node_count = max(NODE_COUNT, 300)
    words = torch.randint(-(2**31), 2**31, ((node_count + 31) // 32, node_count), dtype=torch.int32)
    h, rows = torch.randn(node_count, width), torch.randint(node_count, (50,))
    check_operator(lambda: ops.bit_matmul(words, h), tolerance=1e-5)
    check_operator(lambda: ops.bit_matmul(words, h, rows), tolerance=1e-5)


def test_batched_matvec():
    matrices, vectors = create_input(NODE_COUNT, 3, 65), create_input(NODE_COUNT, 65)
    check_operator(lambda: ops.batched_matvec(matrices, vectors), matrices, vectors)


@pytest.mark.parametrize(("class_count", "scale"), [(3, 1), (70, 300)])
def test_cross_entropy_and_confusion_matrix(class_count, scale):
    logits, labels = (
        create_input(NODE_COUNT, class_count, scale=scale),
        torch.randint(class_count, (NODE_COUNT,)),
    )
    weights, tied_logits = torch.rand(NODE_COUNT), logits.detach().round()
    tied_logits[0, 1] = torch.nan
    check_operator(lambda: ops.cross_entropy(logits, labels, weights), logits)
    check_operator(lambda: ops.compute_confusion_matrix(tied_logits, labels), tolerance=0)


def test_mean_cosine_similarity():
    a, target = create_input(NODE_COUNT, 70), torch.randn(NODE_COUNT, 70)
    target[0] = 0
    check_operator(lambda: ops.mean_cosine_similarity(a, target), a, tolerance=1e-6)


@pytest.mark.parametrize("seed", [0, 2**62 + 12345, -7])
def test_samples_equal_those_of_the_torch_backend(seed):
    seed = torch.tensor(seed)
    check_operator(lambda: ops.sample_uniform((3, 500), seed), tolerance=0)
    check_operator(lambda: ops.sample_gumbel((3, 500), seed))


@pytest.mark.parametrize("width", [7, 72])
def test_bias_relu(width):
    z, bias = create_input(NODE_COUNT, width), create_input(width)
    check_operator(lambda: ops.bias_relu_dropout(z, bias), z, bias)
    assert ops.bias_relu_dropout(z * torch.nan, bias, 0.5).isnan().all()


def test_bias_relu_supports_a_second_backward_pass():
    z, bias = create_input(NODE_COUNT, 64), create_input(64)
    output = ops.bias_relu_dropout(z, bias)
    for factor in (1, 2):
        (bias_grad,) = torch.autograd.grad(factor * output.sum(), bias, retain_graph=True)
        assert torch.equal(bias_grad, factor * (output > 0).sum(0).float())


def test_dropout_has_its_rate_and_one_mask_for_both_operators_and_their_gradients():
    z, bias = torch.ones(200, 64, requires_grad=True), torch.zeros(64)
    outputs = []
    for function in (lambda: ops.bias_relu_dropout(z, bias, 0.3), lambda: ops.dropout(z, 0.3)):
        torch.manual_seed(1)
        outputs.append(function())
        assert torch.equal(torch.autograd.grad(outputs[-1].sum(), z)[0], outputs[0])
    assert torch.equal(*outputs)
    assert outputs[0].unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (outputs[0] > 0).float().mean().item() == pytest.approx(0.7, abs=0.02)
    assert (outputs[0] * ops.dropout(z, 0.3) > 0).float().mean().item() == pytest.approx(0.49, abs=0.02)


def test_adam_matches_torch_and_skips_parameters_without_a_gradient():
    sizes = [1500, 1, 7] + [2] * 14
    parameters, references = ([torch.ones(size, requires_grad=True) for size in sizes] for _ in range(2))
    optimizer = ops.create_adam(parameters, 0.05, 0.01)
    reference_optimizer = torch.optim.Adam(references, 0.05, weight_decay=0.01)
    for step in range(4):
        for index in (0, 1, 16) if step % 2 else (0, 2, 15, 16):
            parameters[index].grad = references[index].grad = torch.randn(sizes[index])
        optimizer.step()
        reference_optimizer.step()
        reference_optimizer.zero_grad()
        assert all(parameter.grad is None for parameter in parameters)
    assert_all_close(parameters, references, 1e-6)


def test_float64_is_rejected(edges):
    with pytest.raises(TypeError, match=r"torch\.float32, got torch\.float64"):
        ops.spmm(edges, torch.ones(NODE_COUNT, 7, dtype=torch.float64))


@pytest.mark.cuda
def test_replayed_training_steps_equal_eager_steps(edges):
    x, labels, rows = torch.randn(NODE_COUNT, 8), torch.randint(7, (NODE_COUNT // 2,)), select_random_rows()
    weights = torch.ones(len(rows)) / len(rows)

    def train_parameters(use_graph):
        torch.manual_seed(2)
        parameters = first, bias, second = create_input(8, 64), create_input(64), create_input(64, 7)
        optimizer, seed = ops.create_adam(parameters, 0.01, 0.001), torch.tensor(0)

        def run_step():
            h = ops.bias_relu_dropout(ops.matmul(x, first), bias, 0.5)
            logits = ops.spmm(ops.drop_edges(edges, 0.2, seed.add_(1)), ops.matmul(h, second), rows)
            ops.cross_entropy(logits, labels, weights).backward()
            optimizer.step()

        run_step()
        advance = capture_graph(run_step)[0].replay if use_graph else run_step
        for _ in range(5):
            advance()
        return parameters

    torch.testing.assert_close(train_parameters(True), train_parameters(False), rtol=0, atol=0)


@pytest.mark.cuda
def test_structure_and_rows_may_be_created_during_a_capture(edges):
    h, rows = create_input(NODE_COUNT, 7), select_random_rows()

    def propagate():
        return ops.spmm(ops.CSRMatrix(edges.indptr, edges.indices, NODE_COUNT), h, rows.clone())

    expected = compute_with_gradients(propagate, [h])
    graph, actual = capture_graph(lambda: compute_with_gradients(propagate, [h]))
    graph.replay()
    assert_all_close(actual, expected, 2e-5)
