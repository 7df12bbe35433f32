"""Edge gates, and the gradient of an aggregation with respect to them."""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from decaf.ops import constants
from decaf.ops.csr import CSRMatrix
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    define_kernel,
    get_alignment,
    get_block_indices,
    get_column_block,
    launch_kernel,
    load_optional,
    to_pointer,
)
from decaf.ops.triton_kernels.traversal import assign_rows, get_traversal, sum_shared_slots

_NEGATIVE_SLOPE = tl.constexpr(constants.NEGATIVE_SLOPE)
_GATES_PER_PROGRAM, _GRADS_PER_PROGRAM = 512, 64
_SLOTS, _UNROLL = 128, 4


@triton.jit
def get_leaky_relu_slopes(logits: tl.tensor) -> tl.tensor:
    return tl.where(logits > 0, 1.0, _NEGATIVE_SLOPE)


@define_kernel
def gates_grad_kernel(
    entry_rows: tl.tensor, indices: tl.tensor, positions: tl.tensor, weights: tl.tensor, scale: tl.tensor,
    scores: tl.tensor, log_sums: tl.tensor, grad: tl.tensor, h: tl.tensor, gates_grad: tl.tensor,
    entry_count: int, width: int,
    ENTRIES: tl.constexpr, COLUMNS: tl.constexpr, ALIGNMENT: tl.constexpr, HEADS: tl.constexpr,
) -> None:  # fmt: skip
    """gates_grad[e] = grad[i] · (coefficient[e] h[j]), with attention coefficients if `HEADS` > 0."""
    width = width // ALIGNMENT * ALIGNMENT
    entries = get_block_indices(0, ENTRIES)
    is_stored = entries < entry_count
    rows = tl.load(entry_rows + entries, is_stored, 0)
    neighbors = tl.load(indices + entries, is_stored, 0).to(tl.int64)
    grad_rows = load_optional(positions, rows, is_stored, rows.to(tl.int32)).to(tl.int64)
    factors = load_optional(weights, entries, is_stored, 1.0)
    is_active = is_stored & (grad_rows >= 0) & (factors != 0)
    totals = tl.full([ENTRIES, COLUMNS], 0.0, tl.float32)
    start = 0
    while start < width:
        columns = start + tl.arange(0, COLUMNS)[None, :]
        mask = is_active[:, None] & (columns < width)
        products = tl.load(grad + grad_rows[:, None] * width + columns, mask, 0.0)
        products *= tl.load(h + neighbors[:, None] * width + columns, mask, 0.0)
        if HEADS > 0:
            heads = columns % HEADS
            logits = tl.load(scores + 2 * rows[:, None] * HEADS + heads, mask, 0.0)
            logits += tl.load(scores + (2 * neighbors[:, None] + 1) * HEADS + heads, mask, 0.0)
            normalizers = tl.load(log_sums + grad_rows[:, None] * HEADS + heads, mask, 0.0)
            products *= tl.exp(logits * get_leaky_relu_slopes(logits) - normalizers)
        totals += products
        start += COLUMNS
    results = tl.sum(totals, 1)
    if HEADS == 0:
        results *= factors * load_optional(scale, rows, is_active, 1.0)
        results *= load_optional(scale, neighbors, is_active, 1.0)
    tl.store(gates_grad + entries, results, is_stored)


def compute_gates_grad(
    matrix: CSRMatrix, positions: Tensor | None, grad: Tensor, h: Tensor, *,
    scale: Tensor | None = None, scores: Tensor | None = None, log_sums: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Return the gates' gradient [entries]: of attention given `scores` and `log_sums`, else of `spmm`."""
    entry_count, width = matrix.indices.shape[0], h.shape[1]
    gates_grad = h.new_empty(entry_count)
    launch_kernel(
        gates_grad_kernel, (count_blocks(entry_count, _GRADS_PER_PROGRAM),),
        matrix.entry_rows, to_pointer(matrix.indices, torch.int32), to_pointer(positions, torch.int32),
        *map(to_pointer, (matrix.weights, scale, scores, log_sums, grad, h)), gates_grad, entry_count, width,
        ENTRIES=_GRADS_PER_PROGRAM, COLUMNS=get_column_block(width), ALIGNMENT=get_alignment(width),
        HEADS=0 if log_sums is None else log_sums.shape[1], num_warps=8,
    )  # fmt: skip
    return gates_grad


@define_kernel
def edge_gates_kernel(
    entry_rows: tl.tensor, indices: tl.tensor, scores: tl.tensor, gates: tl.tensor, entry_count: int,
    ENTRIES: tl.constexpr,
) -> None:  # fmt: skip
    entries = get_block_indices(0, ENTRIES)
    mask = entries < entry_count
    logits = tl.load(scores + 2 * tl.load(entry_rows + entries, mask, 0), mask, 0.0)
    logits += tl.load(scores + 2 * tl.load(indices + entries, mask, 0).to(tl.int64) + 1, mask, 0.0)
    decays = tl.exp(-tl.abs(logits))
    tl.store(gates + entries, 2 * tl.where(logits > 0, 1.0, decays) / (1 + decays), mask)


@define_kernel
def edge_gates_backward_kernel(
    indptr: tl.tensor, indices: tl.tensor, permutation: tl.tensor, row_order: tl.tensor,
    long_row_count: int, row_count: int, positions: tl.tensor,
    gates: tl.tensor, grad: tl.tensor, scores_grad: tl.tensor, column: int,
    SLOTS: tl.constexpr, UNROLL: tl.constexpr,
) -> None:  # fmt: skip
    """Sum the gradients of the gates' logits over each row, into `scores_grad[:, column]`."""
    rows, _output_rows, starts, ends, is_writer, stride = assign_rows(
        indptr, row_order, long_row_count, row_count, positions, SLOTS
    )
    totals = tl.full([SLOTS], 0.0, tl.float32)
    offset, length = 0, tl.max(ends - starts, 0)
    while offset < length:
        for _ in tl.static_range(UNROLL):
            entries = starts + offset
            original_entries = load_optional(permutation, entries, entries < ends, entries)
            values = tl.load(gates + original_entries, entries < ends, 0.0)
            totals += tl.load(grad + original_entries, entries < ends, 0.0) * values * (1 - 0.5 * values)
            offset += stride
    tl.store(scores_grad + 2 * rows + column, sum_shared_slots(totals, stride), is_writer)


class EdgeGates(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, edges: CSRMatrix) -> Tensor:
        entry_count = edges.indices.shape[0]
        gates = scores.new_empty(entry_count)
        launch_kernel(
            edge_gates_kernel, (count_blocks(entry_count, _GATES_PER_PROGRAM),),
            edges.entry_rows, to_pointer(edges.indices, torch.int32), to_pointer(scores), gates, entry_count,
            ENTRIES=_GATES_PER_PROGRAM,
        )  # fmt: skip
        ctx.edges = edges
        ctx.save_for_backward(gates)
        return gates

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        grad, scores_grad = grad.contiguous(), grad.new_empty(ctx.edges.shape[0], 2)
        for column in range(2):
            traversal = get_traversal(ctx.edges, transpose=column == 1)
            launch_kernel(
                edge_gates_backward_kernel, (traversal.count_programs(_SLOTS),),
                *traversal, to_pointer(None, torch.int32), *ctx.saved_tensors, grad, scores_grad, column,
                SLOTS=_SLOTS, UNROLL=_UNROLL,
            )  # fmt: skip
        return scores_grad, None
