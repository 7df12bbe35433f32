"""Graph attention over all heads, with no tensor stored per edge.

Column c belongs to head c mod `HEADS`. The edge kernels treat each column independently, and the sums
over a head's channels are taken per node, before or after them. `scores` [nodes, 2, heads] holds each
node's term as a target and as a source, and `log_sums` [rows, heads] the softmax's log denominators.
"""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from decaf.ops.csr import CSRMatrix
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.triton_kernels.gates import compute_gates_grad, get_leaky_relu_slopes
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    define_kernel,
    get_block_indices,
    get_column_block,
    is_present,
    launch_kernel,
    load_optional,
    round_up_to_power_of_two,
    to_pointer,
)
from decaf.ops.triton_kernels.traversal import (
    Tile,
    assign_rows,
    get_traversal,
    load_entries,
    sum_shared_slots,
)

TILE = Tile(slot_count=32, unroll_factor=2)
_ELEMENTS_PER_PROGRAM = 2048


@triton.jit
def get_head_layout(
    row_count: int, ROWS: tl.constexpr, CHANNELS: tl.constexpr, HEADS: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr, HEAD_BLOCK: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Return rows, columns, heads, and the masks of rows and columns, for a [row, channel, head] tile."""
    rows = get_block_indices(0, ROWS)[:, None, None]
    channels, heads = tl.arange(0, CHANNEL_BLOCK)[None, :, None], tl.arange(0, HEAD_BLOCK)[None, None, :]
    return rows, channels * HEADS + heads, heads, rows < row_count, (channels < CHANNELS) & (heads < HEADS)


@define_kernel
def head_products_kernel(
    left: tl.tensor, first: tl.tensor, second: tl.tensor, output: tl.tensor, row_count: int, row_step: int,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr, HEADS: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr, HEAD_BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """output[i] = the per-head dot products of left[i] with first[i · row_step] and second[i · row_step]."""
    rows, columns, heads, row_mask, column_mask = get_head_layout(
        row_count, ROWS, CHANNELS, HEADS, CHANNEL_BLOCK, HEAD_BLOCK
    )
    mask, right_offsets = row_mask & column_mask, rows * row_step * (CHANNELS * HEADS) + columns
    values = tl.load(left + rows * (CHANNELS * HEADS) + columns, mask, 0.0)
    first_products = tl.sum(values * tl.load(first + right_offsets, mask, 0.0), 1, keep_dims=True)
    second_products = tl.sum(values * tl.load(second + right_offsets, mask, 0.0), 1, keep_dims=True)
    tl.store(output + 2 * rows * HEADS + heads, first_products, row_mask & (heads < HEADS))
    tl.store(output + (2 * rows + 1) * HEADS + heads, second_products, row_mask & (heads < HEADS))


@define_kernel
def attention_kernel(
    indptr: tl.tensor, indices: tl.tensor, permutation: tl.tensor, row_order: tl.tensor,
    long_row_count: int, row_count: int, output_positions: tl.tensor, input_positions: tl.tensor,
    weights: tl.tensor, gates: tl.tensor, scores: tl.tensor, h: tl.tensor, log_sums: tl.tensor,
    output: tl.tensor, derivatives: tl.tensor, loops: int,
    SLOTS: tl.constexpr, UNROLL: tl.constexpr, COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr, HEADS: tl.constexpr,
) -> None:  # fmt: skip
    """Aggregate with an online softmax.

    The optional `derivatives` receives ∂output / ∂(target score), which saves the backward pass a
    traversal of the rows.
    """
    rows, output_rows, starts, ends, is_writer, stride = assign_rows(
        indptr, row_order, long_row_count, row_count, output_positions, SLOTS
    )
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    heads = columns % HEADS
    target_scores = tl.load(scores + 2 * rows[:, None] * HEADS + heads)
    maxima = tl.full([SLOTS, COLUMNS], -1e30, tl.float32)
    zeros = tl.full([SLOTS, COLUMNS], 0.0, tl.float32)
    sums, totals, slope_sums, slope_totals = zeros, zeros, zeros, zeros
    offset, length = 0, tl.max(ends + loops - starts, 0)
    while offset < length:
        for _ in tl.static_range(UNROLL):
            entries = starts + offset
            neighbors, input_rows, _weights, entry_gates, is_edge = load_entries(
                indices, permutation, weights, gates, input_positions, rows, entries, ends, loops
            )
            mask = is_edge[:, None] & (columns < WIDTH)
            source_scores = tl.load(
                scores + (2 * neighbors[:, None] + 1) * HEADS + heads, mask, -float("inf")
            )
            values = tl.load(h + input_rows[:, None] * WIDTH + columns, mask, 0.0) * entry_gates[:, None]
            slopes = get_leaky_relu_slopes(target_scores + source_scores)
            logits = (target_scores + source_scores) * slopes
            # Either the new term or the running sums are scaled by 1, so one exponential suffices.
            is_maximum, decays = logits > maxima, tl.exp(-tl.abs(logits - maxima))
            corrections, terms = tl.where(is_maximum, decays, 1.0), tl.where(is_maximum, 1.0, decays)
            maxima = tl.where(is_maximum, logits, maxima)
            sums = sums * corrections + terms
            totals = totals * corrections + terms * values
            slope_sums = slope_sums * corrections + terms * slopes
            slope_totals = slope_totals * corrections + terms * slopes * values
            offset += stride
    if stride > 1:
        row_maxima = tl.broadcast_to(tl.max(maxima, 0, keep_dims=True), SLOTS, COLUMNS)
        rescaling = tl.exp(maxima - row_maxima)
        maxima = row_maxima
        sums = sum_shared_slots(sums * rescaling, stride)
        totals = sum_shared_slots(totals * rescaling, stride)
        slope_sums = sum_shared_slots(slope_sums * rescaling, stride)
        slope_totals = sum_shared_slots(slope_totals * rescaling, stride)
    sums = tl.where(sums == 0, 1.0, sums)
    means = totals / sums
    offsets, output_mask = output_rows[:, None] * WIDTH + columns, is_writer[:, None] & (columns < WIDTH)
    tl.store(output + offsets, means, output_mask)
    output_mask = output_mask & is_present(derivatives)
    tl.store(derivatives + offsets, (slope_totals - means * slope_sums) / sums, output_mask)
    tl.store(
        log_sums + output_rows[:, None] * HEADS + columns,
        maxima + tl.log(sums),
        output_mask & (columns < HEADS),
    )


@define_kernel
def attention_backward_kernel(
    indptr: tl.tensor, indices: tl.tensor, permutation: tl.tensor, row_order: tl.tensor,
    long_row_count: int, row_count: int, output_positions: tl.tensor, input_positions: tl.tensor,
    weights: tl.tensor, gates: tl.tensor, scores: tl.tensor, h: tl.tensor, log_sums: tl.tensor,
    grad: tl.tensor, grad_products: tl.tensor, message_grad: tl.tensor, source_terms: tl.tensor, loops: int,
    SLOTS: tl.constexpr, UNROLL: tl.constexpr, COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr, HEADS: tl.constexpr,
) -> None:  # fmt: skip
    """Traverse the transpose, for the gradient of `h` through the messages.

    The sum of `source_terms` over a head's channels is the gradient of its source score.
    `grad_products` [rows, 2, heads] holds grad · output and grad · derivatives.
    """
    rows, output_rows, starts, ends, is_writer, stride = assign_rows(
        indptr, row_order, long_row_count, row_count, output_positions, SLOTS
    )
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    heads, offsets = columns % HEADS, output_rows[:, None] * WIDTH + columns
    source_scores = tl.load(scores + (2 * rows[:, None] + 1) * HEADS + heads)
    values = tl.load(h + offsets, columns < WIDTH, 0.0)
    totals = tl.full([SLOTS, COLUMNS], 0.0, tl.float32)
    source_totals = totals
    offset, length = 0, tl.max(ends + loops - starts, 0)
    while offset < length:
        for _ in tl.static_range(UNROLL):
            entries = starts + offset
            targets, grad_rows, _weights, entry_gates, is_edge = load_entries(
                indices, permutation, weights, gates, input_positions, rows, entries, ends, loops
            )
            mask = is_edge[:, None] & (columns < WIDTH)
            logits = source_scores + tl.load(scores + 2 * targets[:, None] * HEADS + heads, mask, 0.0)
            normalizers = tl.load(log_sums + grad_rows[:, None] * HEADS + heads, mask, float("inf"))
            mean_products = tl.load(grad_products + 2 * grad_rows[:, None] * HEADS + heads, mask, 0.0)
            grads = tl.load(grad + grad_rows[:, None] * WIDTH + columns, mask, 0.0) * entry_gates[:, None]
            slopes = get_leaky_relu_slopes(logits)
            coefficients = tl.exp(logits * slopes - normalizers)
            totals += coefficients * grads
            source_totals += coefficients * slopes * (grads * values - mean_products * (HEADS / WIDTH))
            offset += stride
    output_mask = is_writer[:, None] & (columns < WIDTH)
    tl.store(message_grad + offsets, sum_shared_slots(totals, stride), output_mask)
    tl.store(source_terms + offsets, sum_shared_slots(source_totals, stride), output_mask)


@define_kernel
def scores_backward_kernel(
    h: tl.tensor, attention: tl.tensor, positions: tl.tensor, grad_products: tl.tensor,
    message_grad: tl.tensor, source_terms: tl.tensor, h_grad: tl.tensor, partial_grads: tl.tensor,
    row_count: int,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr, HEADS: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr, HEAD_BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """h_grad = message_grad + the gradient through the scores. `partial_grads` sums to `attention`'s."""
    rows, columns, heads, row_mask, column_mask = get_head_layout(
        row_count, ROWS, CHANNELS, HEADS, CHANNEL_BLOCK, HEAD_BLOCK
    )
    width = CHANNELS * HEADS
    offsets, mask = rows * width + columns, row_mask & column_mask
    grad_rows = load_optional(positions, rows, row_mask, rows.to(tl.int32)).to(tl.int64)
    is_target = row_mask & (grad_rows >= 0) & (heads < HEADS)
    target_grads = tl.load(grad_products + (2 * grad_rows + 1) * HEADS + heads, is_target, 0.0)
    source_grads = tl.sum(tl.load(source_terms + offsets, mask, 0.0), 1, keep_dims=True)
    totals = tl.load(message_grad + offsets, mask, 0.0)
    totals += target_grads * tl.load(attention + columns, column_mask, 0.0)
    totals += source_grads * tl.load(attention + width + columns, column_mask, 0.0)
    values = tl.load(h + offsets, mask, 0.0)
    partial_grads += tl.program_id(0).to(tl.int64) * 2 * width
    tl.store(partial_grads + columns, tl.sum(values * target_grads, 0, keep_dims=True), column_mask)
    tl.store(partial_grads + width + columns, tl.sum(values * source_grads, 0, keep_dims=True), column_mask)
    tl.store(h_grad + offsets, totals, mask)


def _get_head_constants(attention: Tensor) -> dict[str, int]:
    _, channel_count, head_count = attention.shape
    channel_block, head_block = map(round_up_to_power_of_two, (channel_count, head_count))
    return {
        "ROWS": max(1, _ELEMENTS_PER_PROGRAM // (channel_block * head_block)),
        "CHANNELS": channel_count,
        "HEADS": head_count,
        "CHANNEL_BLOCK": channel_block,
        "HEAD_BLOCK": head_block,
    }


def _compute_head_products(
    left: Tensor, first: Tensor, second: Tensor, row_step: int, attention: Tensor
) -> Tensor:
    row_count, constants = left.shape[0], _get_head_constants(attention)
    output = left.new_empty(row_count, 2, attention.shape[2])
    grid = (count_blocks(row_count, constants["ROWS"]),)
    launch_kernel(head_products_kernel, grid, left, first, second, output, row_count, row_step, **constants)
    return output


def _launch_edge_kernel(
    edges: CSRMatrix, positions: Tensor | None, loops: bool, gates: Tensor | None, scores: Tensor, h: Tensor,
    *tensors: Tensor | None, backward: bool,
) -> None:  # fmt: skip
    traversal, width = get_traversal(edges, backward), h.shape[1]
    column_block = get_column_block(width)
    output_positions, input_positions = (None, positions) if backward else (positions, None)
    launch_kernel(
        attention_backward_kernel if backward else attention_kernel,
        (traversal.count_programs(TILE.slot_count), count_blocks(width, column_block)),
        *traversal, to_pointer(output_positions, torch.int32), to_pointer(input_positions, torch.int32),
        *map(to_pointer, (edges.weights, gates, scores, h, *tensors)), int(loops),
        WIDTH=width, HEADS=scores.shape[2], **TILE.get_constants(width),
    )  # fmt: skip


class GraphAttention(FirstOrderFunction):
    """`graph_attention` on the `row_count` rows that the optional `positions` selects."""

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, attention: Tensor, gates: Tensor | None, edges: CSRMatrix, loops: bool,
        is_grad_enabled: bool, positions: Tensor | None, row_count: int,
    ) -> Tensor:  # fmt: skip
        h, attention = to_pointer(h), to_pointer(attention)
        scores = _compute_head_products(h, attention[0], attention[1], 0, attention)
        output, log_sums, derivatives = h.new_empty(row_count, h.shape[1]), None, None
        if is_grad_enabled:
            log_sums, derivatives = h.new_empty(row_count, attention.shape[2]), torch.empty_like(output)
        ctx.constants = edges, positions, loops
        _launch_edge_kernel(
            edges, positions, loops, gates, scores, h, log_sums, output, derivatives, backward=False
        )
        ctx.save_for_backward(h, attention, gates, scores, log_sums, output, derivatives)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        h, attention, gates, scores, log_sums, output, derivatives = ctx.saved_tensors
        (edges, positions, loops), grad = ctx.constants, grad.contiguous()
        grad_products = _compute_head_products(grad, output, derivatives, 1, attention)
        message_grad, source_terms, h_grad = (torch.empty_like(h) for _ in range(3))
        tensors = (gates, scores, h, log_sums, grad, grad_products, message_grad, source_terms)
        _launch_edge_kernel(edges, positions, loops, *tensors, backward=True)
        constants = _get_head_constants(attention)
        partial_grads = h.new_empty(count_blocks(h.shape[0], constants["ROWS"]), *attention.shape)
        launch_kernel(
            scores_backward_kernel, (partial_grads.shape[0],), h, attention,
            to_pointer(positions, torch.int32), grad_products, message_grad, source_terms, h_grad,
            partial_grads, h.shape[0], **constants,
        )  # fmt: skip
        attention_grad, gates_grad = partial_grads.sum(0) if ctx.needs_input_grad[1] else None, None
        if ctx.needs_input_grad[2]:
            gates_grad = compute_gates_grad(edges, positions, grad, h, scores=scores, log_sums=log_sums)
        return h_grad, attention_grad, gates_grad, *[None] * 5
