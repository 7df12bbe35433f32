"""The public operators. Each checks its shapes and dispatches to the backend of its operands' device.

Values are float32, and indices int64. A `rows` argument selects and orders the output rows; None selects
all of them. Backends cache data derived from a `rows` tensor or a `CSRMatrix`, so neither may be modified
in place. A `seed` is a 0-dim int64 tensor on the device; distinct seeds give independent random streams.
"""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from decaf.ops.backends import Optimizer, get_backend
from decaf.ops.constants import GUMBEL_MIN_UNIFORM
from decaf.ops.csr import CSRMatrix


def _check_shape(name: str, value: CSRMatrix | Tensor | None, *expected: int | None) -> None:
    """Raise ValueError unless `value` is None or has the shape `expected`, where None is any size."""
    if value is None or (shape := value.shape) == expected:
        return
    if len(shape) == len(expected):
        for size, expected_size in zip(shape, expected, strict=True):
            if expected_size is not None and size != expected_size:
                break
        else:
            return
    sizes = ", ".join("*" if size is None else str(size) for size in expected)
    raise ValueError(f"{name} must have shape [{sizes}], got {list(shape)}.")


def _check_factors(left_name: str, left: CSRMatrix | Tensor, right_name: str, right: Tensor) -> None:
    _check_shape(left_name, left, None, None)
    _check_shape(right_name, right, left.shape[1], None)


def _check_adjacency(edges: CSRMatrix) -> None:
    _check_shape("edges", edges, edges.column_count, edges.column_count)


def _check_labels(logits: Tensor, labels: Tensor) -> None:
    _check_shape("logits", logits, None, None)
    _check_shape("labels", labels, logits.shape[0])


def _check_rate(rate: float) -> None:
    if not 0 <= rate <= 1:
        raise ValueError(f"rate must be between 0 and 1, got {rate}.")


def matmul(a: CSRMatrix | Tensor, b: Tensor) -> Tensor:
    """Return the matrix product a b, [m, n].

    Args:
        a: [m, k], sparse or dense.
        b: [k, n].
    """
    _check_factors("a", a, "b", b)
    return get_backend(b).spmm(a, b) if isinstance(a, CSRMatrix) else get_backend(b).matmul(a, b)


def linear(x: CSRMatrix | Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return x weight + bias, [rows, out_channels].

    Args:
        x: [rows, in_channels], sparse or dense.
        weight: [in_channels, out_channels].
        bias: [out_channels].
    """
    _check_factors("x", x, "weight", weight)
    _check_shape("bias", bias, weight.shape[1])
    if fused_linear := getattr(get_backend(weight), "linear", None):
        return fused_linear(x, weight, bias)
    return matmul(x, weight) + bias


def spmm(
    matrix: CSRMatrix,
    h: Tensor,
    rows: Tensor | None = None,
    scale: Tensor | None = None,
    loops: bool = False,
    gates: Tensor | None = None,
) -> Tensor:
    """Return (S (matrix ⊙ gates + loops · I) S h)[rows], [rows, width], with S = diag(scale).

    Args:
        matrix: [m, n]. It must be square if `scale` or `loops` is given.
        h: [n, width].
        rows: the indices of the output rows.
        scale: a constant [n], or None for ones.
        loops: whether to add self-loops of weight 1.
        gates: a differentiable factor for each entry, [entries].
    """
    _check_factors("matrix", matrix, "h", h)
    if loops or scale is not None:
        _check_shape("matrix", matrix, h.shape[0], h.shape[0])
    _check_shape("rows", rows, None)
    _check_shape("scale", scale, h.shape[0])
    _check_shape("gates", gates, matrix.indices.shape[0])
    return get_backend(h).spmm(matrix, h, rows, scale, loops, gates)


def bit_matmul(words: Tensor, h: Tensor, rows: Tensor | None = None) -> Tensor:
    """Return (B h)[rows], [rows, width], for a bit-packed 0/1 matrix B. It is not differentiable.

    Args:
        words: int32 [ceil(nodes / 32), nodes]. B[i, 32g + b] is bit b of words[g, i].
        h: [nodes, width].
        rows: the indices of the output rows.
    """
    _check_shape("h", h, None, None)
    _check_shape("words", words, (h.shape[0] + 31) // 32, h.shape[0])
    _check_shape("rows", rows, None)
    return get_backend(h).bit_matmul(words, h, rows)


def batched_matvec(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Return the product of each matrix and its vector, [batch, m].

    Args:
        matrices: [batch, m, n].
        vectors: [batch, n], or [1, n] for one vector that all matrices share.
    """
    _check_shape("matrices", matrices, None, None, None)
    if vectors.shape != (1, matrices.shape[2]):
        _check_shape("vectors", vectors, matrices.shape[0], matrices.shape[2])
    return get_backend(vectors).batched_matvec(matrices, vectors)


def compute_gram_matrix(a: Tensor) -> Tensor:
    """Return aᵀ a, [width, width]. It is not differentiable.

    Args:
        a: [rows, width].
    """
    _check_shape("a", a, None, None)
    return get_backend(a).compute_gram_matrix(a)


def graph_attention(
    edges: CSRMatrix,
    h: Tensor,
    attention: Tensor,
    rows: Tensor | None = None,
    loops: bool = True,
    gates: Tensor | None = None,
) -> Tensor:
    """Return GAT's aggregation Σ_j α_ij gate_ij h_j for each head, [rows, channels · heads].

    α_ij is the softmax over j of LeakyReLU(attention[0] · h_i + attention[1] · h_j). A node without
    an incoming edge or a self-loop gets zeros.

    Args:
        edges: [nodes, nodes]. An entry of weight 0 is absent; other weights are ignored.
        h: [nodes, channels · heads], where column c belongs to head c mod heads, or a constant
            [nodes, channels] that the heads share.
        attention: [2, channels, heads], for a node as a target and as a source.
        rows: the indices of the output rows.
        loops: whether each node also attends to itself. A self-loop has no gate.
        gates: a differentiable factor for each entry, [entries], applied after the softmax.
    """
    _check_adjacency(edges)
    _check_shape("attention", attention, 2, None, None)
    _, channel_count, head_count = attention.shape
    if h.shape != (edges.column_count, channel_count):
        _check_shape("h", h, edges.column_count, channel_count * head_count)
    _check_shape("rows", rows, None)
    _check_shape("gates", gates, edges.indices.shape[0])
    return get_backend(h).graph_attention(edges, h, attention, rows, loops, gates)


def compute_edge_gates(edges: CSRMatrix, scores: Tensor) -> Tensor:
    """Return 2 sigmoid(scores[i, 0] + scores[j, 1]) for each edge j → i, [entries].

    Args:
        edges: [nodes, nodes].
        scores: [nodes, 2], for a node as a target and as a source.
    """
    _check_adjacency(edges)
    _check_shape("scores", scores, edges.column_count, 2)
    return get_backend(scores).compute_edge_gates(edges, scores)


def drop_edges(edges: CSRMatrix, rate: float, seed: Tensor) -> CSRMatrix:
    """Return `edges` with each directed edge removed independently.

    Args:
        edges: an unweighted [nodes, nodes].
        rate: the probability of removal.
        seed: selects the random stream.
    """
    _check_rate(rate)
    return get_backend(seed).drop_edges(edges, rate, seed)


def flip_edges(edges: CSRMatrix, sources: Tensor) -> CSRMatrix:
    """Return `edges` with the edge j → i toggled for each j in sources[i].

    Args:
        edges: an unweighted [nodes, nodes].
        sources: [nodes, flips], with distinct nodes in each row.
    """
    _check_adjacency(edges)
    _check_shape("sources", sources, edges.column_count, None)
    return get_backend(sources).flip_edges(edges, sources)


def sample_uniform(shape: tuple[int, ...], seed: Tensor) -> Tensor:
    """Return uniform samples in [0, 1): a hash of `seed` and the element index, equal on all backends.

    Args:
        shape: the shape of the result, with fewer than 2³¹ elements.
        seed: selects the random stream. No generator's state is read or advanced.
    """
    return get_backend(seed).sample_uniform(shape, seed)


def sample_gumbel(shape: tuple[int, ...], seed: Tensor) -> Tensor:
    """Return standard Gumbel samples, −log(−log u) for u = `sample_uniform(shape, seed)`.

    Args:
        shape: the shape of the result.
        seed: selects the random stream.
    """
    if fused_sample_gumbel := getattr(get_backend(seed), "sample_gumbel", None):
        return fused_sample_gumbel(shape, seed)
    return -(-sample_uniform(shape, seed).clamp(min=GUMBEL_MIN_UNIFORM).log()).log()


def bias_relu_dropout(z: Tensor, bias: Tensor, rate: float = 0.0) -> Tensor:
    """Return dropout(relu(z + bias)), [rows, width]. The mask depends on the device's default generator.

    Args:
        z: [rows, width].
        bias: [width].
        rate: the probability that an element is zeroed.
    """
    _check_shape("z", z, None, None)
    _check_shape("bias", bias, z.shape[1])
    _check_rate(rate)
    return get_backend(z).bias_relu_dropout(z, bias, rate)


def dropout(h: Tensor, rate: float) -> Tensor:
    """Return dropout(h), with the mask that `bias_relu_dropout` draws from the same generator state.

    Args:
        h: [rows, width].
        rate: the probability that an element is zeroed.
    """
    _check_shape("h", h, None, None)
    _check_rate(rate)
    return get_backend(h).dropout(h, rate)


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted sum of the rows' cross-entropies, a scalar.

    Args:
        logits: [rows, classes].
        labels: [rows].
        weights: [rows].
    """
    _check_labels(logits, labels)
    _check_shape("weights", weights, logits.shape[0])
    return get_backend(logits).cross_entropy(logits, labels, weights)


def mean_cosine_similarity(a: Tensor, target: Tensor) -> Tensor:
    """Return the mean cosine between corresponding rows, a scalar. A zero row has cosine 0.

    Args:
        a: [rows, width].
        target: a constant [rows, width].
    """
    _check_shape("a", a, None, None)
    _check_shape("target", target, *a.shape)
    return get_backend(a).mean_cosine_similarity(a, target)


def compute_confusion_matrix(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the row counts by true and predicted class, int64 [classes, classes].

    Args:
        logits: [rows, classes]. The prediction is the first maximum.
        labels: [rows].
    """
    _check_labels(logits, labels)
    return get_backend(logits).compute_confusion_matrix(logits, labels)


def create_adam(parameters: Sequence[Tensor], lr: float, weight_decay: float) -> Optimizer:
    """Return an Adam optimizer with torch's default betas and epsilon.

    Args:
        parameters: contiguous tensors on one device. A step skips those without a gradient.
        lr: the learning rate.
        weight_decay: the L2 coefficient, which is added to the gradient as in `torch.optim.Adam`.
    """
    return get_backend(parameters[0]).Adam(parameters, lr, weight_decay)
