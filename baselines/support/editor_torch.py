"""The state of EERM's editors, and the torch definition of sampling and updating that the kernels match."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from decaf import ops

# The defaults of `torch.optim.AdamW`.
BETA1, BETA2, EPSILON, WEIGHT_DECAY = 0.9, 0.999, 1e-8, 0.01
# The number of entries of P that `draw` materialises at once.
_MAX_DENSE_ENTRY_COUNT = 2**24


class AdamWStep(NamedTuple):
    """The scalars of one step: B ← decay_factor · B − step_size · m / (denominator_scale · √v + ε).

    If `is_enabled` is false, the step changes nothing.
    """

    is_enabled: Tensor
    step_size: Tensor
    denominator_scale: Tensor
    decay_factor: float


class TorchEditors:
    """The logits B of all editors, stored by column.

    B starts at 0, so the entries of a column that were never flipped always share one logit and one pair of
    moments. Slot 0, the default slot, stores these. An entry gets its own slot, a copy of the default slot,
    when it is first flipped.

    Attributes:
        logits, first_moments, second_moments: float32 [editors, columns, slots].
        slot_sources: int32 [editors, columns, slots], the row of each slot; −1 if default or unused.
        used_slot_counts: int32 [editors, columns], including the default slot.
        log_normalizers: float32 [editors, columns], the logarithm of each column's softmax denominator.
    """

    def __init__(self, editor_count: int, node_count: int, slot_count: int, device: torch.device) -> None:
        self.node_count = node_count
        shape = (editor_count, node_count, slot_count)
        self.logits, self.first_moments, self.second_moments = (
            torch.zeros(shape, device=device) for _ in range(3)
        )
        self.slot_sources = torch.full(shape, -1, dtype=torch.int32, device=device)
        self.used_slot_counts = torch.ones(shape[:2], dtype=torch.int32, device=device)
        self.log_normalizers = torch.full(shape[:2], math.log(node_count), device=device)

    def compute_log_probabilities(self, start: int, stop: int) -> Tensor:
        """Return the rows of log P from `start` up to `stop`, float32 [editors, rows, columns]."""
        row_count, rows = stop - start, self.slot_sources.long() - start
        # An additional row receives the slots that are outside the range.
        dense = self.logits[..., :1].repeat(1, 1, row_count + 1)
        dense.scatter_(2, torch.where((rows >= 0) & (rows < row_count), rows, row_count), self.logits)
        return (dense[..., :row_count] - self.log_normalizers[..., None]).transpose(1, 2)

    def draw(self, flip_count: int, seed: Tensor) -> Tensor:
        """Implement `Editors.draw`. This definition takes the top Gumbel-perturbed entries of every row."""
        chunk_size, chunks = max(1, _MAX_DENSE_ENTRY_COUNT // self.log_normalizers.numel()), []
        for start in range(0, self.node_count, chunk_size):
            rows = self.compute_log_probabilities(start, min(start + chunk_size, self.node_count))
            chunks.append((rows + ops.sample_gumbel(rows.shape, seed + start)).topk(flip_count).indices)
        return torch.cat(chunks, 1)

    def update(self, sources: Tensor, reward: Tensor, step: AdamWStep) -> None:
        """Implement `Editors.reinforce`. This definition keeps unused slots equal to the default slot."""
        slots = torch.arange(self.logits.shape[2], device=sources.device)
        is_flipped = torch.zeros_like(self.slot_sources, dtype=torch.bool)
        for source in sources.int()[..., None].unbind(2):
            is_new = (self.slot_sources != source).all(2) & step.is_enabled
            is_allocated = (slots == self.used_slot_counts[..., None]) & is_new[..., None]
            self.slot_sources.copy_(torch.where(is_allocated, source, self.slot_sources))
            self.used_slot_counts += is_new
            is_flipped |= self.slot_sources == source

        gradients = ((self.logits - self.log_normalizers[..., None]).exp() - is_flipped.float()) * reward
        first_moments = BETA1 * self.first_moments + (1 - BETA1) * gradients
        second_moments = BETA2 * self.second_moments + (1 - BETA2) * gradients.square()
        denominators = second_moments.sqrt() * step.denominator_scale + EPSILON
        logits = self.logits * step.decay_factor - step.step_size * first_moments / denominators
        weights = (logits - self.log_normalizers[..., None]).exp()
        default_mass = (self.node_count + 1 - self.used_slot_counts) * weights[..., 0]
        mass = default_mass + (weights * (self.slot_sources >= 0)).sum(2)
        for state, updated in (
            (self.logits, logits),
            (self.first_moments, first_moments),
            (self.second_moments, second_moments),
            (self.log_normalizers, self.log_normalizers + mass.log()),
        ):
            state.copy_(torch.where(step.is_enabled, updated, state))
