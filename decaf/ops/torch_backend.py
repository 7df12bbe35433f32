"""The operators in torch: the definitions that the other backends must match.

`decaf.ops.functional` documents them. No shape depends on tensor values and no value is read on the
host, so every operator can be captured in a CUDA graph.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from decaf.ops.constants import (
    ADAM_BETA1,
    ADAM_BETA2,
    ADAM_EPSILON,
    COSINE_EPSILON,
    HASH_MULTIPLIERS,
    KEY_MULTIPLIERS,
    NEGATIVE_SLOPE,
)
from decaf.ops.csr import CSRMatrix

_MAX_UNPACKED_BITS = 2**25


def select_rows(values: Tensor, rows: Tensor | None) -> Tensor:
    """Return values[rows], or `values` if `rows` is None.

    Args:
        values: [nodes, ...].
        rows: the indices of the output rows.
    """
    return values if rows is None else values.index_select(0, rows)


def _multiply_optional(*factors: Tensor | None) -> Tensor | None:
    result = None
    for factor in factors:
        if factor is not None:
            result = factor if result is None else result * factor
    return result


def _sum_entries(matrix: CSRMatrix, h: Tensor, weights: Tensor | None) -> Tensor:
    # An embedding bag is a CSR product that is differentiable in its weights and stores no per-edge rows.
    return functional.embedding_bag(
        matrix.indices, h, matrix.indptr[:-1].int(), mode="sum", per_sample_weights=weights
    )


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def compute_gram_matrix(a: Tensor) -> Tensor:
    return a.detach().T @ a.detach()


def batched_matvec(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[:, None]).sum(2)


def spmm(
    matrix: CSRMatrix,
    h: Tensor,
    rows: Tensor | None = None,
    scale: Tensor | None = None,
    loops: bool = False,
    gates: Tensor | None = None,
) -> Tensor:
    h = h if scale is None else h * scale[:, None]
    output = _sum_entries(matrix, h, _multiply_optional(matrix.weights, gates))
    output = output + h if loops else output
    return select_rows(output if scale is None else output * scale[:, None], rows)


def bit_matmul(words: Tensor, h: Tensor, rows: Tensor | None = None) -> Tensor:
    bits = torch.arange(32, dtype=torch.int32, device=h.device)
    blocks = select_rows(words.T, rows).split(max(1, _MAX_UNPACKED_BITS // len(h)))
    return torch.cat([(block[..., None] >> bits & 1).flatten(1)[:, : len(h)].float() @ h for block in blocks])


def graph_attention(
    edges: CSRMatrix,
    h: Tensor,
    attention: Tensor,
    rows: Tensor | None = None,
    loops: bool = True,
    gates: Tensor | None = None,
) -> Tensor:
    h = h.view(len(h), attention.shape[1], -1).expand(-1, *attention.shape[1:])
    target_scores, source_scores = (h * attention[0]).sum(1), (h * attention[1]).sum(1)
    targets = edges.entry_rows
    logits = functional.leaky_relu(
        select_rows(target_scores, targets) + select_rows(source_scores, edges.indices), NEGATIVE_SLOPE
    )
    if edges.weights is not None:
        logits = logits.masked_fill(edges.weights[:, None] == 0, -torch.inf)
    loop_logits = (
        functional.leaky_relu(target_scores + source_scores, NEGATIVE_SLOPE)
        if loops
        else torch.full_like(target_scores, -1e30)
    )
    maxima = loop_logits.detach().scatter_reduce(
        0, targets[:, None].expand_as(logits), logits.detach(), "amax"
    )
    weights = (logits - select_rows(maxima, targets)).exp()
    loop_weights = (loop_logits - maxima).exp() * loops
    # The largest weight is 1, so the denominator is 0 only for a node without edges or a self-loop.
    denominators = loop_weights.index_add(0, targets, weights)
    denominators = torch.where(denominators > 0, denominators, 1)
    weights = weights if gates is None else weights * gates[:, None]
    heads = [
        _sum_entries(edges, channels.contiguous(), head_weights.contiguous())
        for channels, head_weights in zip(h.unbind(2), weights.unbind(1), strict=True)
    ]
    output = (torch.stack(heads, 2) + h * loop_weights[:, None]) / denominators[:, None]
    return select_rows(output.flatten(1), rows)


def compute_edge_gates(edges: CSRMatrix, scores: Tensor) -> Tensor:
    return (
        2 * (select_rows(scores[:, 0], edges.entry_rows) + select_rows(scores[:, 1], edges.indices)).sigmoid()
    )


def _shift_right(bits: Tensor, count: int) -> Tensor:
    """Shift signed integers logically: the vacated bits become 0."""
    return (bits >> count).bitwise_and_((1 << (8 * bits.element_size() - count)) - 1)


def derive_key(seed: Tensor) -> Tensor:
    """Return the int64 hash key of `seed`. Consecutive seeds have unrelated keys."""
    key = (seed ^ _shift_right(seed, 30)) * KEY_MULTIPLIERS[0]
    key = (key ^ _shift_right(key, 27)) * KEY_MULTIPLIERS[1]
    return key ^ _shift_right(key, 31)


def sample_uniform(shape: tuple[int, ...], seed: Tensor) -> Tensor:
    key = derive_key(seed)
    low, high = key.int(), (key >> 32).int()
    bits = torch.arange(math.prod(shape), dtype=torch.int32, device=seed.device)
    for round_key, multiplier in zip((low, high, low), HASH_MULTIPLIERS, strict=True):
        bits.bitwise_xor_(round_key).mul_(multiplier)
        bits ^= _shift_right(bits, 15)
    return _shift_right(bits, 8).float().mul_(2.0**-24).view(shape)


def drop_edges(edges: CSRMatrix, rate: float, seed: Tensor) -> CSRMatrix:
    kept = sample_uniform((len(edges.indices),), seed) >= rate
    return edges.replace_weights(kept.float())


def flip_edges(edges: CSRMatrix, sources: Tensor) -> CSRMatrix:
    (node_count, flip_count), device = sources.shape, sources.device
    indptr = edges.indptr + flip_count * torch.arange(node_count + 1, device=device)
    # Each flip appends an entry to its row. A flip that matches an edge gives both entries weight 0.
    edge_positions = torch.arange(len(edges.indices), device=device) + flip_count * edges.entry_rows
    flip_positions = indptr[1:, None] - flip_count + torch.arange(flip_count, device=device)
    matches = (select_rows(sources, edges.entry_rows) == edges.indices[:, None]).float()
    match_counts = matches.new_zeros(sources.shape).index_add_(0, edges.entry_rows, matches)
    order = torch.cat([edge_positions, flip_positions.flatten()])
    indices = torch.cat([edges.indices, sources.flatten().int()])
    weights = 1 - torch.cat([matches.sum(1), match_counts.flatten()])
    return CSRMatrix(
        indptr, indices.index_copy(0, order, indices), node_count, weights.index_copy(0, order, weights)
    )


def bias_relu_dropout(z: Tensor, bias: Tensor, rate: float = 0.0) -> Tensor:
    return functional.dropout((z + bias).relu(), rate)


def dropout(h: Tensor, rate: float) -> Tensor:
    return functional.dropout(h, rate)


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    return (functional.cross_entropy(logits, labels, reduction="none") * weights).sum()


def mean_cosine_similarity(a: Tensor, target: Tensor) -> Tensor:
    squares = [(h.square().sum(1) + COSINE_EPSILON) for h in (a, target.detach())]
    return ((a * target.detach()).sum(1) * squares[0].rsqrt() * squares[1].rsqrt()).mean()


def compute_confusion_matrix(logits: Tensor, labels: Tensor) -> Tensor:
    class_count = logits.shape[1]
    counts = labels.new_zeros(class_count * class_count)
    return counts.index_add_(0, labels * class_count + logits.argmax(1), torch.ones_like(labels)).view(
        class_count, -1
    )


class Adam:
    """Adam with L2 weight decay. All state is in device tensors that `step` updates in place."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        self.parameters, self.lr, self.weight_decay = list(parameters), lr, weight_decay
        self.first_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.step_counts = [parameter.new_zeros((), dtype=torch.float32) for parameter in self.parameters]

    @torch.no_grad()
    def step(self) -> None:
        """Update the parameters that have a gradient, and set their gradients to None."""
        state = zip(self.parameters, self.first_moments, self.second_moments, self.step_counts, strict=True)
        active = [(tensors[0].grad, *tensors) for tensors in state if tensors[0].grad is not None]
        if not active:
            return
        grads, parameters, first_moments, second_moments, step_counts = map(list, zip(*active, strict=True))
        adam(
            parameters, grads, first_moments, second_moments, [], step_counts,
            fused=True, amsgrad=False, maximize=False, lr=self.lr, weight_decay=self.weight_decay,
            beta1=ADAM_BETA1, beta2=ADAM_BETA2, eps=ADAM_EPSILON,
        )  # fmt: skip
        for parameter in parameters:
            parameter.grad = None
        torch.autograd.graph.increment_version(parameters)
