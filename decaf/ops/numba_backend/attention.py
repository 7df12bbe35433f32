"""Graph attention. `decaf.ops.numba_kernels.attention` describes the intermediate arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor, from_numpy

from decaf.ops.csr import CSRMatrix
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.numba_backend.arrays import (
    NO_FLOATS,
    allocate_array,
    get_structure_arrays,
    sum_partials,
    to_array,
    to_index_array,
)
from decaf.ops.numba_backend.dense import multiply_arrays
from decaf.ops.numba_backend.sparse import estimate_entry_count
from decaf.ops.numba_backend.transpose import get_transpose, has_duplicates
from decaf.ops.numba_kernels import attention as kernels
from decaf.ops.numba_kernels.thread_pool import MEMORY_COST, count_tasks, run_tasks


class _GraphAttention(FirstOrderFunction):
    @staticmethod
    def forward(
        ctx: Any,
        h: Tensor,
        attention: Tensor,
        gates: Tensor | None,
        edges: CSRMatrix,
        rows: Tensor | None,
        loops: bool,
    ) -> Tensor:
        (node_count, stored_width), (_, channels, heads) = h.shape, attention.shape
        ctx.sizes = (width := channels * heads, heads, stored_width)
        ctx.edges, ctx.gates, ctx.loops, ctx.rows = edges, to_array(gates), loops, to_index_array(rows)
        row_count, features = node_count if rows is None else len(ctx.rows), to_array(h)
        ctx.entry_count = estimate_entry_count(edges, row_count)
        ctx.cost = 2 * MEMORY_COST * width * ctx.entry_count

        task_count = count_tasks(2 * MEMORY_COST * width * node_count)
        scores, extrema = allocate_array(2, node_count, heads), np.empty((task_count, 2, heads), np.float32)
        run_tasks(
            kernels.compute_scores(*ctx.sizes),
            task_count,
            node_count,
            features,
            to_array(attention),
            scores,
            extrema,
        )
        max_source, max_negated_source = extrema.max(0)
        with np.errstate(all="ignore"):  # The scores of a diverged model are not finite.
            ctx.is_factored = bool((max_source + max_negated_source).max() < kernels.MAX_FACTORED_RANGE)

        ctx.terms = allocate_array(node_count, 2, heads), allocate_array(row_count, 4, heads)
        run_tasks(
            kernels.compute_source_terms(heads),
            task_count,
            node_count,
            ctx.is_factored,
            scores,
            max_source,
            ctx.terms[0],
        )
        out = allocate_array(row_count, width)
        run_tasks(
            kernels.aggregate_messages(*ctx.sizes, ctx.is_factored), count_tasks(ctx.cost), row_count,
            *get_structure_arrays(edges), ctx.gates, loops, ctx.rows,
            features, scores, max_source, *ctx.terms, out,
        )  # fmt: skip
        ctx.save_for_backward(h, attention, result := from_numpy(out))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not len(grad):
            return (None,) * 6
        width, _, stored_width = ctx.sizes
        backpropagate = _backpropagate_per_head if stored_width == width else _backpropagate_shared
        grads = backpropagate(ctx, *map(to_array, (*ctx.saved_tensors, grad)))
        return *(None if array is NO_FLOATS else from_numpy(array) for array in grads), None, None, None


def _count_partials(ctx: Any, partial_row_count: int) -> int:
    """Return the number of tasks that each scatter into a partial sum [partial_row_count, heads].

    It is a quarter of the entries per row, so that adding the sums costs little, but at least 8.
    """
    return count_tasks(ctx.cost, max(8, ctx.entry_count // (4 * partial_row_count)))


def _backpropagate_shared(
    ctx: Any, h: ndarray, attention: ndarray, out: ndarray, grad: ndarray
) -> tuple[ndarray, ...]:
    """Return the gradients of `h`, `attention` and `gates`, with `NO_FLOATS` for an absent one."""
    gates_grad = np.zeros_like(ctx.gates) if ctx.needs_input_grad[2] else NO_FLOATS
    task_count = 1 if len(gates_grad) and has_duplicates(ctx.rows) else _count_partials(ctx, len(h))
    heads = attention.shape[2]
    target_grads, source_grads = allocate_array(len(out), heads), allocate_array(task_count, len(h), heads)
    run_tasks(
        kernels.backpropagate_shared(*ctx.sizes, ctx.is_factored), task_count, len(out),
        *get_structure_arrays(ctx.edges), ctx.gates, ctx.loops, ctx.rows,
        h, *ctx.terms, out, grad, gates_grad, target_grads, source_grads,
    )  # fmt: skip
    factors = (h[ctx.rows] if len(ctx.rows) else h, target_grads), (h, sum_partials(source_grads))
    return NO_FLOATS, np.stack([multiply_arrays(*pair, transpose_a=True) for pair in factors]), gates_grad


def _backpropagate_per_head(
    ctx: Any, h: ndarray, attention: ndarray, out: ndarray, grad: ndarray
) -> tuple[ndarray, ...]:
    """Like `_backpropagate_shared`, for an `h` that has a column for each channel and head."""
    (width, heads, _), row_count, row_task_count = (
        ctx.sizes,
        len(out),
        count_tasks(2 * MEMORY_COST * out.size),
    )
    run_tasks(
        kernels.compute_output_products(width, heads), row_task_count, row_count, out, grad, ctx.terms[1]
    )

    transpose = get_transpose(ctx.edges, ctx.rows, ctx.loops, len(ctx.gates) > 0)
    entry_count = len(transpose.indices)
    task_count = _count_partials(ctx, row_count)
    # The tasks get equal numbers of entries, since they are too few to balance the load dynamically.
    boundaries = transpose.indptr.searchsorted(np.arange(task_count + 1) * entry_count // task_count)
    boundaries[-1] = len(h)
    h_grad, target_grads = allocate_array(*h.shape), allocate_array(task_count, row_count, heads)
    entry_grads = allocate_array(len(transpose.permutation)) if ctx.needs_input_grad[2] else NO_FLOATS
    # The partial sums of both halves of the gradient of `attention`.
    partials = np.zeros((2, max(task_count, row_task_count), *attention.shape[1:]), np.float32)
    run_tasks(
        kernels.backpropagate_sources(width, heads, ctx.is_factored), task_count, task_count,
        boundaries, transpose.indptr, transpose.indices, transpose.permute_weights(ctx.gates),
        h, attention, *ctx.terms, grad, h_grad, entry_grads, target_grads, partials[1],
    )  # fmt: skip

    task_count = 1 if row_task_count == 1 or has_duplicates(ctx.rows) else row_task_count
    arrays = ctx.rows, h, attention, sum_partials(target_grads), h_grad, partials[0]
    run_tasks(kernels.backpropagate_targets(width, heads), task_count, row_count, *arrays)
    if not ctx.needs_input_grad[2]:
        return h_grad, partials.sum(1), NO_FLOATS
    gates_grad = np.bincount(transpose.permutation, entry_grads, len(ctx.gates) + 1)[:-1]
    return h_grad, partials.sum(1), gates_grad.astype(np.float32)


def graph_attention(
    edges: CSRMatrix,
    h: Tensor,
    attention: Tensor,
    rows: Tensor | None = None,
    loops: bool = True,
    gates: Tensor | None = None,
) -> Tensor:
    return _GraphAttention.apply(h, attention, gates, edges, rows, bool(loops))
