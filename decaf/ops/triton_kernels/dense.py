"""Products of dense operands that cuBLAS does not cover."""

from __future__ import annotations

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    define_kernel,
    get_block_indices,
    launch_kernel,
    load_optional,
    to_pointer,
)

BIT_ROWS_PER_PROGRAM = 128
# `bit_matmul` splits its inner dimension until it has about this many programs.
BIT_PROGRAM_COUNT = 1024
_MIN_WORDS_PER_PROGRAM = 8
_MATVEC_ROWS, _MATVEC_COLUMNS = 16, 64


@define_kernel
def bit_matmul_kernel(
    words: tl.tensor, rows: tl.tensor, h: tl.tensor, partial_sums: tl.tensor,
    row_count: int, node_count: int, width: int, words_per_program: int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """partial_sums[k] = (B h)[rows] over the k-th range of words, on tensor cores.

    The bits are exact in TF32, and `h` is split into two TF32 terms that keep 22 significant bits.
    """
    output_rows = get_block_indices(0, ROWS)
    row_mask = output_rows < row_count
    nodes = load_optional(rows, output_rows, row_mask, output_rows)
    columns, bits = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :], tl.arange(0, 32)
    totals = tl.full([ROWS, COLUMNS], 0.0, tl.float32)
    split = tl.program_id(2).to(tl.int64)
    word = split * words_per_program
    end = tl.minimum(word + words_per_program, (node_count + 31) // 32)
    while word < end:
        packed = tl.load(words + word * node_count + nodes, row_mask, 0)
        block = tl.where((packed[:, None] & (1 << bits)[None, :]) != 0, 1.0, 0.0)
        inner = (word * 32 + bits)[:, None]
        values = tl.load(h + inner * width + columns, (inner < node_count) & (columns < width), 0.0)
        high = (values.to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)
        low_products = tl.dot(block, values - high, input_precision="tf32")
        # Tensor cores truncate their accumulator, so the long sum is taken outside them.
        totals += tl.dot(block, high, low_products, input_precision="tf32")
        word += 1
    offsets = (split * row_count + output_rows[:, None]) * width + columns
    tl.store(partial_sums + offsets, totals, row_mask[:, None] & (columns < width))


def bit_matmul(words: Tensor, h: Tensor, rows: Tensor | None = None) -> Tensor:
    (word_count, node_count), width = words.shape, h.shape[1]
    row_count, column_block = node_count if rows is None else rows.shape[0], 16 if width <= 16 else 32
    grid = count_blocks(row_count, BIT_ROWS_PER_PROGRAM), count_blocks(width, column_block)
    words_per_program = max(_MIN_WORDS_PER_PROGRAM, word_count * grid[0] * grid[1] // BIT_PROGRAM_COUNT)
    split_count = count_blocks(word_count, words_per_program)
    partial_sums = h.new_empty(split_count, row_count, width)
    launch_kernel(
        bit_matmul_kernel, (*grid, split_count),
        to_pointer(words, torch.int32), to_pointer(None if rows is None else rows.long(), torch.int64),
        to_pointer(h), partial_sums, row_count, node_count, width, words_per_program,
        ROWS=BIT_ROWS_PER_PROGRAM, COLUMNS=column_block,
    )  # fmt: skip
    return partial_sums[0] if split_count == 1 else partial_sums.sum(0)


@define_kernel
def batched_matvec_kernel(
    matrices: tl.tensor, vectors: tl.tensor, output: tl.tensor, output_count: int, height: int, width: int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    rows = get_block_indices(0, ROWS)
    vector_offsets = (rows // height * width)[:, None]
    totals = tl.full([ROWS, COLUMNS], 0.0, tl.float32)
    start = 0
    while start < width:
        columns = start + tl.arange(0, COLUMNS)[None, :]
        mask = (rows[:, None] < output_count) & (columns < width)
        values = tl.load(matrices + rows[:, None] * width + columns, mask, 0.0)
        totals += values * tl.load(vectors + vector_offsets + columns, mask, 0.0)
        start += COLUMNS
    tl.store(output + rows, tl.sum(totals, 1), rows < output_count)


@define_kernel
def batched_matvec_backward_kernel(
    matrices: tl.tensor, vectors: tl.tensor, grad: tl.tensor, matrices_grad: tl.tensor,
    vectors_grad: tl.tensor, vector_element_count: int, height: int, width: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    offsets = get_block_indices(0, BLOCK)
    mask = offsets < vector_element_count
    first_rows, columns = offsets // width * height, offsets % width
    values = tl.load(vectors + offsets, mask, 0.0)
    totals = tl.full([BLOCK], 0.0, tl.float32)
    row = 0
    while row < height:
        grads = tl.load(grad + first_rows + row, mask, 0.0)
        matrix_offsets = (first_rows + row) * width + columns
        totals += grads * tl.load(matrices + matrix_offsets, mask, 0.0)
        tl.store(matrices_grad + matrix_offsets, grads * values, mask)
        row += 1
    tl.store(vectors_grad + offsets, totals, mask)


class BatchedMatvec(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor, vectors: Tensor) -> Tensor:
        matrices, vectors = to_pointer(matrices), to_pointer(vectors)
        output = vectors.new_empty(matrices.shape[:2])
        launch_kernel(
            batched_matvec_kernel, (count_blocks(output.numel(), _MATVEC_ROWS),),
            matrices, vectors, output, output.numel(), *matrices.shape[1:],
            ROWS=_MATVEC_ROWS, COLUMNS=_MATVEC_COLUMNS,
        )  # fmt: skip
        ctx.save_for_backward(matrices, vectors)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        (matrices, vectors), block_size = ctx.saved_tensors, 256
        grads = torch.empty_like(matrices), torch.empty_like(vectors)
        launch_kernel(
            batched_matvec_backward_kernel, (count_blocks(vectors.numel(), block_size),),
            matrices, vectors, grad.contiguous(), *grads, vectors.numel(), *matrices.shape[1:],
            BLOCK=block_size,
        )  # fmt: skip
        return grads
