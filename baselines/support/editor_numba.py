"""Numba kernels that sample from and update EERM's editors on the CPU."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from baselines.support.editor_memory import SLOT_BLOCK_SIZE as LANES
from baselines.support.editor_torch import BETA1, BETA2, EPSILON, AdamWStep, TorchEditors
from decaf.ops.numba_kernels.compile import compile_kernel
from decaf.ops.numba_kernels.vectors import exp, full, load, maximum, reduce_max, reduce_sum, sqrt, store

# After this many rejections, a scan of the whole row samples the same distribution in less time.
_MAX_TRIAL_COUNT = 256


class NumbaEditors(TorchEditors):
    """Adds an index of the used slots by row, which grows on demand, and bounds for rejection sampling.

    Attributes:
        row_columns, row_slots: int32 [editors, rows, capacity], the column and slot of each flipped entry.
        row_lengths: int64 [editors, rows], the number of such entries.
        bounds: float32 [editors, columns, 3]: the default, minimum and maximum P of each column.
    """

    def __init__(self, editor_count: int, node_count: int, slot_count: int, device: torch.device) -> None:
        super().__init__(editor_count, node_count, slot_count, device)
        self.row_columns, self.row_slots = np.empty((2, editor_count, node_count, 0), np.int32)
        self.row_lengths = np.zeros((editor_count, node_count), np.int64)
        self.bounds = np.full((editor_count, node_count, 3), 1 / node_count, np.float32)

    def draw(self, flip_count: int, seed: Tensor) -> Tensor:
        sources = np.empty((*self.row_lengths.shape, flip_count), np.int64)
        _draw_sources(*self._get_arrays(), int(seed) % 2**32, sources)
        return torch.from_numpy(sources)

    def update(self, sources: Tensor, reward: Tensor, step: AdamWStep) -> None:
        if not step.is_enabled:
            return
        self._reserve_row_capacity(sources.numpy())
        _update_columns(
            *self._get_arrays(), self.first_moments.numpy(), self.second_moments.numpy(), sources.numpy(),
            float(reward), float(step.step_size), float(step.denominator_scale), step.decay_factor,
        )  # fmt: skip

    def _get_arrays(self) -> tuple[ndarray, ...]:
        """Return the leading arguments of both kernels."""
        tensors = self.logits, self.slot_sources, self.used_slot_counts, self.log_normalizers
        index = self.row_columns, self.row_slots, self.row_lengths, self.bounds
        return *(tensor.numpy() for tensor in tensors), *index

    def _reserve_row_capacity(self, sources: ndarray) -> None:
        capacity = self.row_columns.shape[2]
        flip_counts = np.stack([np.bincount(rows.ravel(), minlength=self.node_count) for rows in sources])
        if (required := int((self.row_lengths + flip_counts).max())) > capacity:
            padding = ((0, 0), (0, 0), (0, required - capacity + max(8, capacity // 4)))
            self.row_columns, self.row_slots = (
                np.pad(self.row_columns, padding),
                np.pad(self.row_slots, padding),
            )


@compile_kernel
def _update_columns(
    logits: ndarray, slot_sources: ndarray, used_slot_counts: ndarray, log_normalizers: ndarray,
    row_columns: ndarray, row_slots: ndarray, row_lengths: ndarray, bounds: ndarray,
    first_moments: ndarray, second_moments: ndarray, sources: ndarray,
    reward: float, step_size: float, denominator_scale: float, decay_factor: float,
) -> None:  # fmt: skip
    """Update the blocks that contain a used slot. The unused slots of such a block equal the default slot."""
    editor_count, node_count, slot_count = logits.shape
    is_flipped = np.zeros(slot_count, np.float32)
    for k in range(editor_count):
        for i in range(node_count):
            start, log_normalizer = (k * node_count + i) * slot_count, log_normalizers[k, i]
            for j in sources[k, i]:
                slot, source = np.int32(0), np.int32(j)
                for candidate in range(used_slot_counts[k, i]):
                    is_match = slot_sources[k, i, candidate] == source
                    slot = max(slot, np.int32(candidate) if is_match else np.int32(0))
                if slot == 0:
                    slot = used_slot_counts[k, i]
                    used_slot_counts[k, i] += 1
                    slot_sources[k, i, slot] = j
                    row_columns[k, j, row_lengths[k, j]], row_slots[k, j, row_lengths[k, j]] = i, slot
                    row_lengths[k, j] += 1
                    if slot % LANES == 0:
                        store(logits, start + slot, full(logits[k, i, 0], LANES))
                        store(first_moments, start + slot, full(first_moments[k, i, 0], LANES))
                        store(second_moments, start + slot, full(second_moments[k, i, 0], LANES))
                is_flipped[slot] = 1
            updated_count = (used_slot_counts[k, i] + LANES - 1) // LANES * LANES
            masses = max_weights = full(0, LANES)
            negated_min_weights = full(-1e30, LANES)
            for block in range(0, updated_count, LANES):
                logit = load(logits, start + block, LANES)
                gradient = (exp(logit - log_normalizer) - load(is_flipped, block, LANES)) * reward
                first = load(first_moments, start + block, LANES) * BETA1 + gradient * (1 - BETA1)
                second = load(second_moments, start + block, LANES) * BETA2 + gradient * gradient * (
                    1 - BETA2
                )
                logit = logit * decay_factor - first * step_size / (
                    sqrt(second) * denominator_scale + EPSILON
                )
                store(logits, start + block, logit)
                store(first_moments, start + block, first)
                store(second_moments, start + block, second)
                store(is_flipped, block, full(0, LANES))
                weight = exp(logit - log_normalizer)
                masses, max_weights = masses + weight, maximum(max_weights, weight)
                negated_min_weights = maximum(negated_min_weights, weight * -1)
            # The vector `exp` makes this weight compare equal to the default slot's lane in the loop.
            default_weight = reduce_max(exp(full(logits[k, i, 0] - log_normalizer, LANES)))
            mass = reduce_sum(masses) + (node_count - updated_count) * default_weight
            log_normalizers[k, i] += math.log(mass)
            bounds[k, i, 0] = default_weight / mass
            bounds[k, i, 1] = -reduce_max(negated_min_weights) / mass
            bounds[k, i, 2] = reduce_max(max_weights) / mass


@compile_kernel
def _draw_sources(
    logits: ndarray, slot_sources: ndarray, used_slot_counts: ndarray, log_normalizers: ndarray,
    row_columns: ndarray, row_slots: ndarray, row_lengths: ndarray, bounds: ndarray,
    seed: int, sources: ndarray,
) -> None:  # fmt: skip
    """Sample by rejection from P[i, j] = (the default of column j) + (the excess of a flipped entry)."""
    np.random.seed(seed)
    editor_count, node_count, flip_count = sources.shape
    scores = np.empty(node_count)
    for k in range(editor_count):
        defaults = bounds[k, :, 0]
        max_default, max_excess = defaults.max(), (bounds[k, :, 2] - defaults).max()
        default_mass = node_count * max_default
        for i in range(node_count):
            row_length = row_lengths[k, i]
            for flip in range(flip_count):
                for _ in range(_MAX_TRIAL_COUNT):
                    proposal = np.random.random() * (default_mass + row_length * max_excess)
                    threshold = np.random.random()
                    if proposal < default_mass:
                        j = min(int(proposal / max_default), node_count - 1)
                        weight, threshold = defaults[j], threshold * max_default
                        if bounds[k, j, 1] < weight:  # Rare: a flipped entry weighs less than the default.
                            for slot in range(used_slot_counts[k, j]):
                                if slot_sources[k, j, slot] == i:
                                    weight = min(weight, math.exp(logits[k, j, slot] - log_normalizers[k, j]))
                    else:
                        entry = min(int((proposal - default_mass) / max_excess), row_length - 1)
                        j, slot = row_columns[k, i, entry], row_slots[k, i, entry]
                        weight = math.exp(logits[k, j, slot] - log_normalizers[k, j]) - defaults[j]
                        threshold *= max_excess
                    for previous_flip in range(flip):
                        weight = -1 if sources[k, i, previous_flip] == j else weight
                    if threshold < weight:
                        break
                else:
                    for j in range(node_count):
                        scores[j] = logits[k, j, 0] - log_normalizers[k, j]
                    for entry in range(row_length):
                        j = row_columns[k, i, entry]
                        scores[j] = logits[k, j, row_slots[k, i, entry]] - log_normalizers[k, j]
                    for previous_flip in range(flip):
                        scores[sources[k, i, previous_flip]] = -np.inf
                    for j in range(node_count):
                        scores[j] += np.random.gumbel(0.0, 1.0)
                    j = scores.argmax()
                sources[k, i, flip] = j
