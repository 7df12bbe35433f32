"""Sparse matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, from_numpy
from torch.nn import functional

from decaf.ops.csr import CSRMatrix
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.numba_backend.arrays import (
    NO_INDICES,
    allocate_array,
    get_structure_arrays,
    sum_partials,
    to_array,
    to_index_array,
)
from decaf.ops.numba_backend.transpose import get_transpose, has_duplicates, is_temporary
from decaf.ops.numba_kernels import sparse as kernels
from decaf.ops.numba_kernels.compile import split_columns
from decaf.ops.numba_kernels.thread_pool import MEMORY_COST, count_tasks, run_tasks

# A gather needs registers for its sum only, so it takes wider blocks than other kernels.
_GATHER_LANES = 96
# A task that scatters into a partial sum adds, on average, at least this many entries to each of its rows.
_MIN_ENTRIES_PER_PARTIAL_ROW = 32
# A task of `bit_matmul` covers at least this many words of each row.
_MIN_TASK_WORDS = 32
# A matrix with at least this density is multiplied in tiles, by tasks of at least this many rows.
_MIN_TILED_DENSITY, _MIN_TILED_TASK_ROWS = 0.15, 40


def estimate_entry_count(matrix: CSRMatrix, row_count: int) -> int:
    """Return the expected number of entries in `row_count` rows, with one self-loop each."""
    return matrix.indices.shape[0] * row_count // max(1, matrix.shape[0]) + row_count


def _gather_rows(operator: tuple[Any, ...], h: ndarray, row_count: int, cost: int) -> Tensor:
    out = allocate_array(row_count, h.shape[1])
    for lanes, *columns in split_columns(h.shape[1], _GATHER_LANES):
        run_tasks(kernels.gather_rows(lanes), count_tasks(cost), row_count, *operator, h, out, *columns)
    return from_numpy(out)


class _Spmm(FirstOrderFunction):
    @staticmethod
    def forward(
        ctx: Any,
        h: Tensor,
        gates: Tensor | None,
        matrix: CSRMatrix,
        rows: Tensor | None,
        scale: Tensor | None,
        loops: bool,
    ) -> Tensor:
        ctx.matrix, ctx.loops, ctx.rows, ctx.scale = matrix, loops, to_index_array(rows), to_array(scale)
        ctx.structure = get_structure_arrays(matrix)
        ctx.weights = to_array(matrix.weights if gates is None else gates)
        ctx.save_for_backward(h if ctx.needs_input_grad[1] else None)
        row_count = matrix.shape[0] if rows is None else len(ctx.rows)
        ctx.entry_count = estimate_entry_count(matrix, row_count)
        ctx.cost = MEMORY_COST * ctx.entry_count * max(h.shape[1], 16)
        operator = (*ctx.structure, ctx.weights, ctx.scale, ctx.scale, loops, ctx.rows)
        return _gather_rows(operator, to_array(h), row_count, ctx.cost)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out_grad, h_grad, gates_grad = to_array(grad), None, None
        if ctx.needs_input_grad[0]:
            is_reused = ctx.matrix.shape[0] == ctx.matrix.column_count and not is_temporary(ctx.matrix)
            h_grad = (_gather_gradient if is_reused and len(out_grad) else _scatter_gradient)(ctx, out_grad)
        if ctx.needs_input_grad[1]:
            gates_grad = grad.new_zeros(len(ctx.weights))
            tasks = 1 if has_duplicates(ctx.rows) else count_tasks(ctx.cost), len(out_grad)
            h = to_array(ctx.saved_tensors[0])
            arrays = *ctx.structure, ctx.scale, ctx.rows, h, out_grad, gates_grad.numpy()
            for lanes, *columns in split_columns(out_grad.shape[1]):
                run_tasks(kernels.backpropagate_weights(lanes), *tasks, *arrays, *columns)
        return h_grad, gates_grad, None, None, None, None


def _gather_gradient(ctx: Any, grad: ndarray) -> Tensor:
    """Return the gradient of `h` as a product with the cached transpose."""
    transpose = get_transpose(ctx.matrix, ctx.rows, ctx.loops, len(ctx.weights) > 0)
    column_scale = ctx.scale[ctx.rows] if len(ctx.scale) and len(ctx.rows) else ctx.scale
    weights = transpose.permute_weights(ctx.weights)
    operator = transpose.indptr, transpose.indices, weights, ctx.scale, column_scale, False, NO_INDICES
    return _gather_rows(operator, grad, ctx.matrix.column_count, ctx.cost)


def _scatter_gradient(ctx: Any, grad: ndarray) -> Tensor:
    """Return the gradient of `h` from partial sums.

    This suits an edited graph, whose transpose would be used once, and a feature matrix: the gradient of its
    weights stays in the cache, where `grad` does not.
    """
    source_count = ctx.matrix.column_count
    task_count = count_tasks(
        ctx.cost, ctx.entry_count // (_MIN_ENTRIES_PER_PARTIAL_ROW * max(1, source_count))
    )
    partials = allocate_array(task_count, source_count, grad.shape[1])
    operator = (*ctx.structure, ctx.weights, ctx.scale, ctx.loops, ctx.rows)
    for lanes, *columns in split_columns(grad.shape[1]):
        run_tasks(kernels.scatter_rows(lanes), task_count, len(grad), *operator, grad, partials, *columns)
    return from_numpy(sum_partials(partials))


def _gather_tiles(matrix: CSRMatrix, h: ndarray) -> Tensor:
    row_count, width = matrix.shape[0], h.shape[1]
    out, cursors = allocate_array(row_count, width), np.empty(row_count, np.int64)
    task_count = count_tasks(len(matrix.indices) * max(width, 16), row_count // _MIN_TILED_TASK_ROWS)
    arrays = *get_structure_arrays(matrix), to_array(matrix.weights), cursors, h, out
    for lanes, *columns in split_columns(width):
        run_tasks(kernels.gather_tiles(lanes), task_count, row_count, *arrays, *columns)
    return from_numpy(out)


class _TiledSpmm(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, h: Tensor, matrix: CSRMatrix) -> Tensor:
        ctx.matrix = matrix
        return _gather_tiles(matrix, to_array(h))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _gather_tiles(ctx.matrix.transposed, to_array(grad)), None


def spmm(
    matrix: CSRMatrix,
    h: Tensor,
    rows: Tensor | None = None,
    scale: Tensor | None = None,
    loops: bool = False,
    gates: Tensor | None = None,
) -> Tensor:
    is_plain_product = rows is None and scale is None and gates is None and not loops
    if (
        is_plain_product
        and matrix.column_count > 2 * kernels.TILE_ROWS
        and matrix.indices.shape[0] >= _MIN_TILED_DENSITY * math.prod(matrix.shape)
    ):
        return _TiledSpmm.apply(h, matrix)
    if gates is not None and matrix.weights is not None:
        gates = gates * matrix.weights
    return _Spmm.apply(h, gates, matrix, rows, scale, bool(loops))


def bit_matmul(words: Tensor, h: Tensor, rows: Tensor | None = None) -> Tensor:
    row_count, blocks = len(h if rows is None else rows), []
    for block in h.split(16, 1):
        lanes = max(4, 1 << (block.shape[1] - 1).bit_length())
        padded = functional.pad(block, (0, lanes - block.shape[1], 0, 32 * len(words) - len(h)))
        task_count = count_tasks(128 * len(words) * row_count, len(words) // _MIN_TASK_WORDS)
        tables = allocate_array(task_count, kernels.TABLE_ROWS, lanes)
        partials = allocate_array(task_count, row_count, lanes)
        arrays = words.numpy(), to_index_array(rows), to_array(padded), tables, partials
        run_tasks(kernels.multiply_bits(lanes), task_count, len(words), *arrays)
        blocks.append(from_numpy(sum_partials(partials))[:, : block.shape[1]])
    return torch.cat(blocks, 1)
