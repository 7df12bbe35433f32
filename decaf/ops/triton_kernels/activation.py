"""Bias, ReLU and dropout in one pass over memory."""

from __future__ import annotations

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.triton_kernels.launch import (
    MAX_COLUMNS,
    count_blocks,
    define_kernel,
    get_alignment,
    get_block_indices,
    is_present,
    launch_kernel,
    to_pointer,
)
from decaf.ops.triton_kernels.sampling import hash_to_uniform, load_key

_ROWS, _BACKWARD_ROWS, _MAX_PARTIAL_SUMS = 16, 64, 128


@define_kernel
def activation_kernel(
    z: tl.tensor, bias: tl.tensor, seed: tl.tensor, counters: tl.tensor, output: tl.tensor,
    row_count: int, width: int, rate: float, keep_scale: float,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, ALIGNMENT: tl.constexpr,
) -> None:  # fmt: skip
    """Apply bias and ReLU unless `bias` is null, then dropout unless `seed` is null. Zero `counters`."""
    width = width // ALIGNMENT * ALIGNMENT
    rows = get_block_indices(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    offsets, mask = rows * width + columns, (rows < row_count) & (columns < width)
    values = tl.load(z + offsets, mask, 0.0)
    if is_present(bias):
        values += tl.load(bias + columns, columns < width, 0.0)
        values = tl.where(values < 0, 0.0, values)  # Unlike tl.maximum, this propagates NaN.
    if is_present(seed):
        values *= tl.where(hash_to_uniform(load_key(seed), offsets) >= rate, keep_scale, 0.0)
    tl.store(output + offsets, values, mask)
    tl.store(counters + tl.program_id(1), 0, is_present(counters) & (tl.program_id(0) == 0))


@define_kernel
def activation_backward_kernel(
    output: tl.tensor, grad: tl.tensor, counters: tl.tensor, z_grad: tl.tensor, partial_sums: tl.tensor,
    bias_grad: tl.tensor, row_count: int, width: int, keep_scale: float,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, ALIGNMENT: tl.constexpr, PARTIAL_SUMS: tl.constexpr,
) -> None:  # fmt: skip
    """Mask `grad` where `output` is 0, and sum its columns.

    `counters` counts the finished programs of each column block. The last one adds all the partial
    sums in a fixed order, which saves a launch, and resets the counter.
    """
    width = width // ALIGNMENT * ALIGNMENT
    program, program_count = tl.program_id(0), tl.num_programs(0)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    column_mask = columns < width
    totals = tl.full([ROWS, COLUMNS], 0.0, tl.float32)
    start = program.to(tl.int64) * ROWS
    while start < row_count:
        rows = start + tl.arange(0, ROWS)[:, None]
        offsets, mask = rows * width + columns[None, :], (rows < row_count) & column_mask[None, :]
        grads = tl.load(grad + offsets, mask, 0.0) * keep_scale
        grads = tl.where(tl.load(output + offsets, mask, 0.0) <= 0, 0.0, grads)
        tl.store(z_grad + offsets, grads, mask)
        totals += grads
        start += program_count * ROWS
    tl.store(partial_sums + program * width + columns, tl.sum(totals, 0), column_mask)
    tl.debug_barrier()
    counter = counters + tl.program_id(1)
    if tl.atomic_add(counter, 1, sem="acq_rel", scope="gpu") == program_count - 1:
        programs = tl.arange(0, PARTIAL_SUMS)[:, None]
        partial_mask = (programs < program_count) & column_mask[None, :]
        partials = tl.load(
            partial_sums + programs * width + columns[None, :], partial_mask, 0.0, cache_modifier=".cg"
        )
        tl.store(bias_grad + columns, tl.sum(partials, 0), column_mask)
        tl.store(counter, 0)


def _get_keep_scale(rate: float) -> float:
    return 1 / (1 - rate) if rate < 1 else 0.0


def _draw_seed(z: Tensor, rate: float) -> Tensor | None:
    """Draw from the default generator of the device, which gives each replay of a capture a new value."""
    return torch.randint(2**62, (), device=z.device) if rate else None


def _activate(
    z: Tensor, bias: Tensor | None, seed: Tensor | None, counters: Tensor | None, rate: float
) -> Tensor:
    output, (row_count, width) = z.new_empty(z.shape), z.shape
    launch_kernel(
        activation_kernel, (max(1, count_blocks(row_count, _ROWS)), count_blocks(width, MAX_COLUMNS)),
        to_pointer(z), to_pointer(bias), to_pointer(seed, torch.int64), to_pointer(counters, torch.int32),
        output, row_count, width, rate, _get_keep_scale(rate),
        ROWS=_ROWS, COLUMNS=MAX_COLUMNS, ALIGNMENT=get_alignment(width),
    )  # fmt: skip
    return output


class BiasReluDropout(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, z: Tensor, bias: Tensor, rate: float) -> Tensor:
        ctx.rate, ctx.counters = rate, z.new_empty(count_blocks(z.shape[1], MAX_COLUMNS), dtype=torch.int32)
        output = _activate(z, bias, _draw_seed(z, rate), ctx.counters, rate)
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        (output,), (row_count, width) = ctx.saved_tensors, grad.shape
        program_count = min(_MAX_PARTIAL_SUMS, max(1, count_blocks(row_count, _BACKWARD_ROWS)))
        z_grad, bias_grad = torch.empty_like(output), output.new_empty(width)
        launch_kernel(
            activation_backward_kernel, (program_count, ctx.counters.shape[0]),
            output, grad.contiguous(), ctx.counters, z_grad, output.new_empty(program_count, width),
            bias_grad, row_count, width, _get_keep_scale(ctx.rate), ROWS=_BACKWARD_ROWS, COLUMNS=MAX_COLUMNS,
            ALIGNMENT=get_alignment(width), PARTIAL_SUMS=_MAX_PARTIAL_SUMS, num_warps=8,
        )  # fmt: skip
        return z_grad, bias_grad, None


class Dropout(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, h: Tensor, rate: float) -> Tensor:
        ctx.rate, ctx.seed = rate, _draw_seed(h, rate)
        return _activate(h, None, ctx.seed, None, rate)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _activate(grad, None, ctx.seed, None, ctx.rate), None
