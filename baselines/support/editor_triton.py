"""Triton kernels that sample from and update EERM's editors on CUDA.

The kernels number the rows and columns of all editors consecutively. Each column has a hash table, with
linear probing, from a source to its slot. Only one program writes a column, so no kernel needs atomics.
"""

from __future__ import annotations

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from baselines.support import editor_torch
from baselines.support.editor_torch import AdamWStep, TorchEditors
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    define_kernel,
    get_block_indices,
    launch_kernel,
    round_up_to_power_of_two,
)

# The tile of `draw_sources_kernel`: rows per program, and proposals per row and iteration.
ROW_BLOCK_SIZE, TRIAL_BLOCK_SIZE = 8, 16
# The tile of `update_columns_kernel`: columns per program, and slots per column and iteration.
COLUMN_BLOCK_SIZE, SLOT_BLOCK_SIZE = 4, 128
# Columns per program of `allocate_slots_kernel`.
ALLOCATION_BLOCK_SIZE = 128

_BETA1, _BETA2, _EPSILON = map(tl.constexpr, (editor_torch.BETA1, editor_torch.BETA2, editor_torch.EPSILON))


class TritonEditors(TorchEditors):
    """Adds the hash tables, and bounds for rejection sampling.

    Attributes:
        tables: int32 [editors, columns, table size]. An empty position holds 0, the default slot. A table is
            at most half full, or has one position for each source, so probing always terminates.
        column_bounds: float32 [editors, columns], the maximum of log P in each column.
        editor_bounds: float32 [editors], the maximum of log P.
    """

    def __init__(self, editor_count: int, node_count: int, slot_count: int, device: torch.device) -> None:
        super().__init__(editor_count, node_count, slot_count, device)
        table_size = min(node_count, 2 * slot_count)
        self.tables = self.slot_sources.new_zeros(editor_count, node_count, table_size)
        self.column_bounds = -self.log_normalizers
        self.editor_bounds = torch.full((editor_count,), -math.log(node_count), device=device)

    def _get_sizes(self, flip_count: int) -> tuple[int, ...]:
        """Return the arguments `column_count`, `node_count`, `slot_count` and `flip_count` of the kernels."""
        return self.log_normalizers.numel(), self.node_count, self.logits.shape[2], flip_count

    def draw(self, flip_count: int, seed: Tensor) -> Tensor:
        sources = self.logits.new_empty((*self.log_normalizers.shape, flip_count), dtype=torch.int64)
        launch_kernel(
            draw_sources_kernel, (count_blocks(self.log_normalizers.numel(), ROW_BLOCK_SIZE),),
            self.tables, self.slot_sources, self.logits, self.log_normalizers, self.editor_bounds,
            seed, sources, *self._get_sizes(flip_count), self.tables.shape[2],
            ROWS=ROW_BLOCK_SIZE, TRIALS=TRIAL_BLOCK_SIZE, FLIPS=round_up_to_power_of_two(max(flip_count, 2)),
        )  # fmt: skip
        return sources

    def update(self, sources: Tensor, reward: Tensor, step: AdamWStep) -> None:
        sizes, column_count = self._get_sizes(sources.shape[2]), self.log_normalizers.numel()
        state = self.slot_sources, self.used_slot_counts, self.logits, self.first_moments, self.second_moments
        launch_kernel(
            allocate_slots_kernel, (count_blocks(column_count, ALLOCATION_BLOCK_SIZE),),
            self.tables, *state, sources, step.is_enabled, column_count, *sizes[2:], self.tables.shape[2],
            COLUMNS=ALLOCATION_BLOCK_SIZE,
        )  # fmt: skip
        launch_kernel(
            update_columns_kernel, (count_blocks(column_count, COLUMN_BLOCK_SIZE),),
            *state, self.log_normalizers, self.column_bounds, sources, reward, *step, *sizes,
            COLUMNS=COLUMN_BLOCK_SIZE, SLOTS=SLOT_BLOCK_SIZE,
        )  # fmt: skip
        self.editor_bounds.copy_(self.column_bounds.amax(1))


@triton.jit
def _find_slots(
    tables: tl.tensor, slot_sources: tl.tensor, columns: tl.tensor, sources: tl.tensor, mask: tl.tensor,
    slot_count: tl.tensor, table_size: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """Return the slot of each source in its column (0 if it has none), and the last position probed.

    `columns` is int64, and `sources` and `mask` have its shape. A source is random, so it is its own hash.
    """
    positions = sources % table_size
    slots = tl.zeros_like(positions)
    is_pending = mask
    while tl.max(is_pending.to(tl.int32)) > 0:
        candidates = tl.load(tables + columns * table_size + positions, is_pending, other=0)
        is_occupied = candidates > 0
        stored_sources = tl.load(slot_sources + columns * slot_count + candidates, is_occupied, other=-1)
        slots = tl.where(stored_sources == sources, candidates, slots)
        is_pending = is_occupied & (stored_sources != sources)
        positions = tl.where(is_pending, (positions + 1) % table_size, positions)
    return slots, positions


@define_kernel
def allocate_slots_kernel(
    tables: tl.tensor, slot_sources: tl.tensor, used_slot_counts: tl.tensor, logits: tl.tensor,
    first_moments: tl.tensor, second_moments: tl.tensor, sources: tl.tensor, is_enabled: tl.tensor,
    column_count: int, slot_count: int, flip_count: int, table_size: int, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Give each of `sources` that has no slot a copy of its column's default slot."""
    columns = get_block_indices(0, COLUMNS)
    mask = columns < column_count * tl.load(is_enabled).to(tl.int32)
    starts = columns * slot_count
    used_counts = tl.load(used_slot_counts + columns, mask, other=0)
    flip = 0
    while flip < flip_count:
        flipped = tl.load(sources + columns * flip_count + flip, mask, other=0).to(tl.int32)
        slots, positions = _find_slots(tables, slot_sources, columns, flipped, mask, slot_count, table_size)
        is_new = mask & (slots == 0)
        offsets = starts + used_counts
        tl.store(tables + columns * table_size + positions, used_counts, is_new)
        tl.store(slot_sources + offsets, flipped, is_new)
        tl.store(logits + offsets, tl.load(logits + starts, is_new), is_new)
        tl.store(first_moments + offsets, tl.load(first_moments + starts, is_new), is_new)
        tl.store(second_moments + offsets, tl.load(second_moments + starts, is_new), is_new)
        used_counts += is_new.to(tl.int32)
        flip += 1
        tl.debug_barrier()  # The next probe must observe these stores, whichever thread made them.
    tl.store(used_slot_counts + columns, used_counts, mask)


@define_kernel
def update_columns_kernel(
    slot_sources: tl.tensor, used_slot_counts: tl.tensor, logits: tl.tensor, first_moments: tl.tensor,
    second_moments: tl.tensor, log_normalizers: tl.tensor, column_bounds: tl.tensor, sources: tl.tensor,
    reward: tl.tensor, is_enabled: tl.tensor, step_size: tl.tensor, denominator_scale: tl.tensor,
    decay_factor: float, column_count: int, node_count: int, slot_count: int, flip_count: int,
    COLUMNS: tl.constexpr, SLOTS: tl.constexpr,
) -> None:  # fmt: skip
    """Apply AdamW to the used slots, and recompute the normalizer and the bound of each column."""
    columns = get_block_indices(0, COLUMNS)
    column_mask = columns < column_count * tl.load(is_enabled).to(tl.int32)
    used_counts = tl.load(used_slot_counts + columns, column_mask, other=0)
    log_normalizer = tl.load(log_normalizers + columns, column_mask, other=0.0)
    default_counts = (node_count + 1 - used_counts).to(tl.float32)
    masses = tl.zeros((COLUMNS, SLOTS), tl.float32)
    max_logits = tl.full((COLUMNS, SLOTS), float("-inf"), tl.float32)
    max_used_count = tl.max(used_counts)
    block = 0
    while block * SLOTS < max_used_count:
        slots = (block * SLOTS + tl.arange(0, SLOTS))[None, :]
        offsets = columns[:, None] * slot_count + slots
        mask = slots < used_counts[:, None]
        stored_sources = tl.load(slot_sources + offsets, mask, other=-1)
        is_flipped = tl.zeros((COLUMNS, SLOTS), tl.float32)
        flip = 0
        while flip < flip_count:
            flipped = tl.load(sources + columns * flip_count + flip, column_mask, other=0).to(tl.int32)
            is_flipped = tl.where(stored_sources == flipped[:, None], 1.0, is_flipped)
            flip += 1
        logit = tl.load(logits + offsets, mask, other=0.0)
        gradient = (tl.exp(logit - log_normalizer[:, None]) - is_flipped) * tl.load(reward)
        first = tl.load(first_moments + offsets, mask, other=0.0) * _BETA1 + gradient * (1 - _BETA1)
        second = tl.load(second_moments + offsets, mask, other=0.0) * _BETA2 + gradient * gradient * (
            1 - _BETA2
        )
        denominator = tl.sqrt(second) * tl.load(denominator_scale) + _EPSILON
        logit = logit * decay_factor - tl.load(step_size) * first / denominator
        tl.store(logits + offsets, logit, mask)
        tl.store(first_moments + offsets, first, mask)
        tl.store(second_moments + offsets, second, mask)
        weights = tl.exp(logit - log_normalizer[:, None]) * tl.where(slots == 0, default_counts[:, None], 1.0)
        masses += tl.where(mask, weights, 0.0)
        max_logits = tl.where(mask, tl.maximum(max_logits, logit), max_logits)
        block += 1
    log_normalizer += tl.log(tl.where(column_mask, tl.sum(masses, 1), 1.0))
    tl.debug_barrier()  # Every thread must have loaded the previous normalizer.
    tl.store(log_normalizers + columns, log_normalizer, column_mask)
    tl.store(column_bounds + columns, tl.max(max_logits, 1) - log_normalizer, column_mask)


@triton.jit
def _sample_bits(
    seed: tl.tensor,
    rows: tl.tensor,
    flip: tl.tensor,
    trials: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Return 32 random bits and a uniform sample from (0, 1), each [ROWS, TRIALS]."""
    zeros = tl.zeros((rows.shape[0], trials.shape[0]), tl.int32)
    bits, fraction, _, _ = tl.philox(
        seed, zeros + rows[:, None], zeros + trials[None, :], zeros + flip, zeros
    )
    return bits, ((fraction >> 9).to(tl.float32) + 0.5) * 2.0**-23


@triton.jit
def _load_log_probabilities(
    tables: tl.tensor, slot_sources: tl.tensor, logits: tl.tensor, log_normalizers: tl.tensor,
    rows: tl.tensor, nodes: tl.tensor, mask: tl.tensor, drawn: tl.tensor, flip: tl.tensor,
    node_count: tl.tensor, slot_count: tl.tensor, table_size: tl.tensor,
) -> tl.tensor:  # fmt: skip
    """Return log P at `rows` [ROWS] and `nodes` [ROWS, TRIALS]: −∞ if masked or in `drawn[:, :flip]`."""
    flips = tl.arange(0, drawn.shape[1])[None, :]
    previous_flip = 0
    while previous_flip < flip:
        mask = mask & (nodes != tl.sum(tl.where(flips == previous_flip, drawn, 0), 1)[:, None])
        previous_flip += 1
    sources = tl.zeros_like(nodes) + (rows % node_count)[:, None]
    columns = (rows[:, None] - sources + nodes).to(tl.int64)
    slots, _ = _find_slots(tables, slot_sources, columns, sources, mask, slot_count, table_size)
    logit = tl.load(logits + columns * slot_count + slots, mask, other=float("-inf"))
    return logit - tl.load(log_normalizers + columns, mask, other=0.0)


@define_kernel
def draw_sources_kernel(
    tables: tl.tensor, slot_sources: tl.tensor, logits: tl.tensor, log_normalizers: tl.tensor,
    editor_bounds: tl.tensor, seed: tl.tensor, sources: tl.tensor, column_count: int, node_count: int,
    slot_count: int, flip_count: int, table_size: int, ROWS: tl.constexpr, TRIALS: tl.constexpr,
    FLIPS: tl.constexpr,
) -> None:  # fmt: skip
    """Sample by rejection: propose a uniform column, and accept it with probability P / max P.

    A flip takes n · max P proposals on average. After n rejections, a Gumbel-max scan of the row samples from
    the same distribution, which bounds the time when P is concentrated.
    """
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    row_mask = rows < column_count
    key = tl.load(seed)
    bounds = tl.load(editor_bounds + rows // node_count, row_mask, other=0.0)
    lanes, flips = tl.arange(0, TRIALS), tl.arange(0, FLIPS)[None, :]
    drawn = tl.zeros((ROWS, FLIPS), tl.int32)
    block_count = tl.cdiv(node_count, TRIALS)
    flip = 0
    while flip < flip_count:
        # The first `block_count` blocks are proposals, and the next `block_count` scan the row.
        is_pending = row_mask
        best_scores = tl.full((ROWS,), float("-inf"), tl.float32)
        best_nodes = tl.zeros((ROWS,), tl.int32)
        block = 0
        while (block < 2 * block_count) & (tl.max(is_pending.to(tl.int32)) > 0):
            is_scan = block >= block_count
            bits, uniform = _sample_bits(key, rows, flip, block * TRIALS + lanes)
            proposals = ((bits.to(tl.int64) * node_count) >> 32).to(tl.int32)
            nodes = tl.where(is_scan, ((block - block_count) * TRIALS + lanes)[None, :], proposals)
            log_probabilities = _load_log_probabilities(
                tables, slot_sources, logits, log_normalizers, rows, nodes,
                is_pending[:, None] & (nodes < node_count), drawn, flip, node_count, slot_count, table_size,
            )  # fmt: skip
            is_accepted = tl.log(uniform) < log_probabilities - bounds[:, None]
            # Accepted proposals tie at score 0, and the first of them is selected.
            scores = tl.where(is_accepted, 0.0, float("-inf"))
            scores = tl.where(is_scan, log_probabilities - tl.log(-tl.log(uniform)), scores)
            max_scores = tl.max(scores, 1)
            best_lanes = tl.min(tl.where(scores == max_scores[:, None], lanes[None, :], TRIALS), 1)
            selected = tl.sum(tl.where(lanes[None, :] == best_lanes[:, None], nodes, 0), 1)
            is_better = max_scores > best_scores
            best_nodes = tl.where(is_better, selected, best_nodes)
            best_scores = tl.where(is_better, max_scores, best_scores)
            is_pending = tl.where(is_scan, is_pending, is_pending & ~is_better)
            block += 1
        drawn = tl.where(flips == flip, best_nodes[:, None], drawn)
        flip += 1
    offsets = rows[:, None].to(tl.int64) * flip_count + flips
    tl.store(sources + offsets, drawn.to(tl.int64), row_mask[:, None] & (flips < flip_count))
