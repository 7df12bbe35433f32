"""Scalar losses, whose forward kernels also write the gradient, and the confusion matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from decaf.ops import constants
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    define_kernel,
    get_block_indices,
    launch_kernel,
    round_up_to_power_of_two,
    to_pointer,
)

_COSINE_EPSILON = tl.constexpr(constants.COSINE_EPSILON)
_ELEMENTS_PER_PROGRAM = 2048


@triton.jit
def load_rows(
    matrix: tl.tensor, row_count: int, width: int, padding: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Load this program's whole rows, with `padding` in the columns past `width` and 0 in excess rows.

    Returns:
        The values [ROWS, COLUMNS], rows [ROWS], columns [1, COLUMNS], and the values' offsets and mask.
    """
    rows, columns = get_block_indices(0, ROWS), tl.arange(0, COLUMNS)[None, :]
    offsets, mask = rows[:, None] * width + columns, (rows[:, None] < row_count) & (columns < width)
    return (
        tl.where(columns < width, tl.load(matrix + offsets, mask, 0.0), padding),
        rows,
        columns,
        offsets,
        mask,
    )


@define_kernel
def cross_entropy_kernel(
    logits: tl.tensor, labels: tl.tensor, weights: tl.tensor, logits_grad: tl.tensor, partial_sums: tl.tensor,
    row_count: int, class_count: int, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    values, rows, classes, offsets, mask = load_rows(
        logits, row_count, class_count, -float("inf"), ROWS, COLUMNS
    )
    is_label = classes == tl.load(labels + rows, rows < row_count, 0)[:, None]
    row_weights = tl.load(weights + rows, rows < row_count, 0.0)
    values -= tl.max(values, 1)[:, None]
    terms = tl.exp(values)
    sums = tl.sum(terms, 1)
    losses = tl.log(sums) - tl.sum(tl.where(is_label, values, 0.0), 1)
    tl.store(partial_sums + tl.program_id(0), tl.sum(losses * row_weights, 0))
    grads = (terms / sums[:, None] - is_label.to(tl.float32)) * row_weights[:, None]
    tl.store(logits_grad + offsets, grads, mask)


@define_kernel
def mean_cosine_kernel(
    a: tl.tensor, target: tl.tensor, a_grad: tl.tensor, partial_sums: tl.tensor, row_count: int, width: int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    values, _rows, _columns, offsets, mask = load_rows(a, row_count, width, 0.0, ROWS, COLUMNS)
    targets = tl.load(target + offsets, mask, 0.0)
    products, squares = tl.sum(values * targets, 1), tl.sum(values * values, 1) + _COSINE_EPSILON
    scales = tl.rsqrt(squares) * tl.rsqrt(tl.sum(targets * targets, 1) + _COSINE_EPSILON) / row_count
    tl.store(partial_sums + tl.program_id(0), tl.sum(products * scales, 0))
    tl.store(a_grad + offsets, scales[:, None] * (targets - (products / squares)[:, None] * values), mask)


@define_kernel
def confusion_matrix_kernel(
    logits: tl.tensor, labels: tl.tensor, counts: tl.tensor, row_count: int, class_count: int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    values, rows, classes, _offsets, _mask = load_rows(
        logits, row_count, class_count, -float("inf"), ROWS, COLUMNS
    )
    values = tl.where(values == values, values, float("inf"))  # As in torch.argmax, NaN is the maximum.
    predictions = tl.min(tl.where(values == tl.max(values, 1)[:, None], classes, class_count - 1), 1)
    row_labels = tl.load(labels + rows, rows < row_count, -1)
    is_counted = (row_labels >= 0) & (row_labels < class_count)
    tl.atomic_add(counts + row_labels * class_count + predictions, 1, is_counted, sem="relaxed")


def _get_row_blocks(matrix: Tensor) -> tuple[int, dict[str, int]]:
    """Return the program count and the constants of a kernel that calls `load_rows` on `matrix`."""
    column_block = max(8, round_up_to_power_of_two(matrix.shape[1]))
    row_block = max(1, _ELEMENTS_PER_PROGRAM // column_block)
    return count_blocks(matrix.shape[0], row_block), {
        "ROWS": row_block,
        "COLUMNS": column_block,
        "num_warps": 8,
    }


class ScalarLoss(FirstOrderFunction):
    """The sum of a kernel's partial sums. Only `values` [rows, width] has a gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, kernel: Callable[..., None], *operands: Tensor) -> Tensor:
        program_count, block_constants = _get_row_blocks(values)
        values_grad = values.new_empty(values.shape)
        partial_sums = values.new_empty(() if program_count == 1 else program_count)
        arguments = (to_pointer(values), *operands, values_grad, partial_sums, *values.shape)
        launch_kernel(kernel, (program_count,), *arguments, **block_constants)
        ctx.save_for_backward(values_grad)
        return partial_sums if program_count == 1 else partial_sums.sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * grad, *[None] * (len(ctx.needs_input_grad) - 1)


def compute_confusion_matrix(logits: Tensor, labels: Tensor) -> Tensor:
    program_count, block_constants = _get_row_blocks(logits)
    counts = labels.new_zeros(logits.shape[1], logits.shape[1])
    arguments = (to_pointer(logits), to_pointer(labels, torch.int64), counts, *logits.shape)
    launch_kernel(confusion_matrix_kernel, (program_count,), *arguments, **block_constants)
    return counts
