"""The product of a CSR matrix and a dense matrix."""

from __future__ import annotations

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from decaf.ops.csr import CSRMatrix
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.triton_kernels.gates import compute_gates_grad
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    define_kernel,
    get_alignment,
    get_column_block,
    is_present,
    launch_kernel,
    load_optional,
    to_pointer,
)
from decaf.ops.triton_kernels.traversal import (
    Tile,
    assign_rows,
    get_traversal,
    load_entries,
    sum_shared_slots,
)

TILE = Tile(slot_count=32, unroll_factor=4)


@define_kernel
def spmm_kernel(
    indptr: tl.tensor, indices: tl.tensor, permutation: tl.tensor, row_order: tl.tensor,
    long_row_count: int, row_count: int, output_positions: tl.tensor, input_positions: tl.tensor,
    weights: tl.tensor, gates: tl.tensor, scale: tl.tensor, bias: tl.tensor, h: tl.tensor, output: tl.tensor,
    width: int, loops: int,
    SLOTS: tl.constexpr, UNROLL: tl.constexpr, COLUMNS: tl.constexpr, ALIGNMENT: tl.constexpr,
) -> None:  # fmt: skip
    """output = S (A ⊙ gates + loops · I) S h + bias. The positions map nodes to rows of `output` and `h`."""
    width = width // ALIGNMENT * ALIGNMENT
    rows, output_rows, starts, ends, is_writer, stride = assign_rows(
        indptr, row_order, long_row_count, row_count, output_positions, SLOTS
    )
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    has_scale = is_present(scale)
    totals = tl.full([SLOTS, COLUMNS], 0.0, tl.float32)
    offset, length = 0, tl.max(ends + loops - starts, 0)
    while offset < length:
        for _ in tl.static_range(UNROLL):
            entries = starts + offset
            neighbors, input_rows, entry_weights, entry_gates, mask = load_entries(
                indices, permutation, weights, gates, input_positions, rows, entries, ends, loops
            )
            factors = entry_weights * entry_gates * tl.load(scale + neighbors, mask & has_scale, 1.0)
            values = tl.load(
                h + input_rows[:, None] * width + columns, mask[:, None] & (columns < width), 0.0
            )
            totals += values * factors[:, None]
            offset += stride
    totals = sum_shared_slots(totals, stride) * tl.load(scale + rows, is_writer & has_scale, 1.0)[:, None]
    totals += load_optional(bias, columns, columns < width, 0.0)
    tl.store(output + output_rows[:, None] * width + columns, totals, is_writer[:, None] & (columns < width))


def _multiply(
    matrix: CSRMatrix, h: Tensor, gates: Tensor | None, bias: Tensor | None, scale: Tensor | None,
    loops: bool, positions: Tensor | None, output_row_count: int, transpose: bool,
) -> Tensor:  # fmt: skip
    """Multiply by the rows of `matrix` that `positions` selects, or by the transpose of that submatrix."""
    traversal, width = get_traversal(matrix, transpose), h.shape[1]
    output, column_block = h.new_empty(output_row_count, width), get_column_block(width)
    output_positions, input_positions = (None, positions) if transpose else (positions, None)
    launch_kernel(
        spmm_kernel, (traversal.count_programs(TILE.slot_count), count_blocks(width, column_block)),
        *traversal, to_pointer(output_positions, torch.int32), to_pointer(input_positions, torch.int32),
        *map(to_pointer, (matrix.weights, gates, scale, bias, h)), output, width, int(loops),
        ALIGNMENT=get_alignment(width), **TILE.get_constants(width),
    )  # fmt: skip
    return output


class SpMM(FirstOrderFunction):
    """`spmm` plus an optional `bias`, on the `row_count` rows that the optional `positions` selects."""

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, gates: Tensor | None, bias: Tensor | None, matrix: CSRMatrix,
        scale: Tensor | None, loops: bool, positions: Tensor | None, row_count: int,
    ) -> Tensor:  # fmt: skip
        ctx.constants = matrix, scale, loops, positions
        ctx.save_for_backward(h if ctx.needs_input_grad[1] else None, gates)
        return _multiply(matrix, h, gates, bias, scale, loops, positions, row_count, transpose=False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (h, gates), (matrix, scale, loops, positions) = ctx.saved_tensors, ctx.constants
        grad, h_grad, gates_grad = grad.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            h_grad = _multiply(
                matrix, grad, gates, None, scale, loops, positions, matrix.shape[1], transpose=True
            )
        if ctx.needs_input_grad[1]:
            gates_grad = compute_gates_grad(matrix, positions, grad, h, scale=scale)
        return h_grad, gates_grad, grad.sum(0) if ctx.needs_input_grad[2] else None, *[None] * 5
