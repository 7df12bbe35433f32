"""Dense matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor, from_numpy

from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.numba_backend.arrays import allocate_array, sum_partials, to_array
from decaf.ops.numba_kernels import dense as kernels
from decaf.ops.numba_kernels.compile import DENSE_LANES, split_columns
from decaf.ops.numba_kernels.thread_pool import MEMORY_COST, count_tasks, run_tasks

# The rows of the right factor that stay in the cache during a transposed product.
_TRANSPOSED_CHUNK_SIZE = 64
# A transposed product has one partial sum for at least this many rows, which bounds the cost of adding them.
_MIN_PART_SIZE = 768
# A task of a transposed product reads at least this many elements from each row of the left factor.
_MIN_TASK_ROWS = 32


def multiply_arrays(a: ndarray, b: ndarray, transpose_a: bool = False, upper: bool = False) -> ndarray:
    """Return a b, or aᵀ b. With `upper`, the elements below the diagonal are undefined."""
    (inner_size, width), row_count = b.shape, a.shape[transpose_a]
    if not inner_size:
        return np.zeros((row_count, width), np.float32)
    # (bᵀ a)ᵀ is faster if the rows of `a` fill the vector lanes and those of `b` do not.
    if transpose_a and width % 16 and row_count >= 16 and (width <= 6 or row_count % 16 == 0):
        return multiply_arrays(b, a, transpose_a=True).T.copy()
    cost = row_count * (inner_size + MEMORY_COST) * max(width, 16)
    if transpose_a:
        part_count = count_tasks(cost, inner_size // _MIN_PART_SIZE)
        task_count = max(part_count, count_tasks(cost, min(32, part_count * row_count // _MIN_TASK_ROWS)))
        layout = 1, row_count, _TRANSPOSED_CHUNK_SIZE
    else:
        part_count, task_count, layout = 1, count_tasks(cost), (inner_size, 1, inner_size)
    out = allocate_array(part_count, row_count, width)
    if upper:
        out.fill(0)
    for lanes, *columns in split_columns(width, DENSE_LANES):
        item_count = part_count * -(-row_count // kernels.get_tile_rows(lanes))
        run_tasks(
            kernels.multiply_matrices(lanes), task_count, item_count, a, *layout, upper, b, out, *columns
        )
    return sum_partials(out)


class _Matmul(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return from_numpy(multiply_arrays(to_array(a), to_array(b)))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), (needs_a_grad, needs_b_grad), out_grad = (
            ctx.saved_tensors,
            ctx.needs_input_grad,
            to_array(grad),
        )
        a_grad = from_numpy(multiply_arrays(out_grad, to_array(b.T))) if needs_a_grad else None
        b_grad = (
            from_numpy(multiply_arrays(to_array(a), out_grad, transpose_a=True)) if needs_b_grad else None
        )
        return a_grad, b_grad


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return _Matmul.apply(a, b)


def compute_gram_matrix(a: Tensor) -> Tensor:
    array = to_array(a)
    upper = from_numpy(multiply_arrays(array, array, transpose_a=True, upper=True))
    return upper.triu() + upper.triu(1).T


class _BatchedMatvec(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor, vectors: Tensor) -> Tensor:
        ctx.save_for_backward(matrices, vectors)
        ctx.tasks = count_tasks(2 * MEMORY_COST * matrices.numel()), len(vectors)
        out = allocate_array(*matrices.shape[:2])
        run_tasks(
            kernels.multiply_batches(vectors.shape[1]), *ctx.tasks, to_array(matrices), to_array(vectors), out
        )
        return from_numpy(out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        _, vectors = factors = ctx.saved_tensors
        grads = [allocate_array(*factor.shape) for factor in factors]
        kernel = kernels.backpropagate_batches(vectors.shape[1])
        run_tasks(kernel, *ctx.tasks, *map(to_array, (*factors, grad)), *grads)
        return tuple(map(from_numpy, grads))


def batched_matvec(matrices: Tensor, vectors: Tensor) -> Tensor:
    return _BatchedMatvec.apply(matrices, vectors.expand(matrices.shape[0], matrices.shape[2]))
