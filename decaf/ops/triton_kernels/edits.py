"""Edge removal and edge flips, with shapes that do not depend on device data."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import triton.language as tl
from torch import Tensor

from decaf.ops.csr import CSRMatrix, TransposedStructure
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    define_kernel,
    get_block_indices,
    launch_kernel,
    round_up_to_power_of_two,
    to_pointer,
)
from decaf.ops.triton_kernels.sampling import hash_to_uniform, load_key
from decaf.ops.triton_kernels.traversal import assign_rows, get_traversal, share_schedules, sum_shared_slots

_SLOTS, _BLOCK = 128, 128


@dataclass(frozen=True, eq=False, kw_only=True)
class EditedMatrix(CSRMatrix):
    """An edited adjacency matrix, with the in-degrees [nodes] that the editing kernel counted."""

    degrees: Tensor

    def compute_row_sums(self) -> Tensor:
        return self.degrees


@define_kernel
def drop_edges_kernel(
    indptr: tl.tensor, indices: tl.tensor, permutation: tl.tensor, row_order: tl.tensor,
    long_row_count: int, row_count: int, positions: tl.tensor,
    seed: tl.tensor, weights: tl.tensor, degrees: tl.tensor, rate: float, SLOTS: tl.constexpr,
) -> None:  # fmt: skip
    rows, _output_rows, starts, ends, is_writer, stride = assign_rows(
        indptr, row_order, long_row_count, row_count, positions, SLOTS
    )
    key = load_key(seed)
    totals = tl.full([SLOTS], 0.0, tl.float32)
    offset, length = 0, tl.max(ends - starts, 0)
    while offset < length:
        entries = starts + offset
        entry_weights = ((hash_to_uniform(key, entries) >= rate) & (entries < ends)).to(tl.float32)
        tl.store(weights + entries, entry_weights, entries < ends)
        totals += entry_weights
        offset += stride
    tl.store(degrees + rows, sum_shared_slots(totals, stride), is_writer)


def drop_edges(edges: CSRMatrix, rate: float, seed: Tensor) -> CSRMatrix:
    traversal = get_traversal(edges)
    weights = seed.new_empty(edges.indices.shape, dtype=torch.float32)
    degrees = weights.new_empty(traversal.row_count)
    launch_kernel(
        drop_edges_kernel, (traversal.count_programs(_SLOTS),), *traversal, to_pointer(None, torch.int32),
        to_pointer(seed, torch.int64), weights, degrees, float(rate), SLOTS=_SLOTS,
    )  # fmt: skip
    return EditedMatrix(
        edges.indptr, edges.indices, edges.shape[1], weights, edges.structure_cache, degrees=degrees
    )


@define_kernel
def flip_edges_kernel(
    indptr: tl.tensor, indices: tl.tensor, permutation: tl.tensor, row_order: tl.tensor,
    long_row_count: int, row_count: int, positions: tl.tensor, sources: tl.tensor,
    new_indptr: tl.tensor, new_indices: tl.tensor, weights: tl.tensor, degrees: tl.tensor, flip_count: int,
    SLOTS: tl.constexpr, FLIPS: tl.constexpr,
) -> None:  # fmt: skip
    """Append each row's `sources` to it. A source that is already a neighbour gives both entries weight 0."""
    rows, _output_rows, starts, ends, is_writer, stride = assign_rows(
        indptr, row_order, long_row_count, row_count, positions, SLOTS
    )
    flips, shifts, degree = tl.arange(0, FLIPS)[None, :], rows * flip_count, ends - starts
    row_sources = tl.load(sources + shifts[:, None] + flips, flips < flip_count, -1).to(tl.int32)
    match_counts = tl.full([SLOTS, FLIPS], 0.0, tl.float32)
    offset, length = 0, tl.max(ends - starts, 0)
    while offset < length:
        entries = starts + offset
        neighbors = tl.load(indices + entries, entries < ends, -2)
        matches = (neighbors[:, None] == row_sources).to(tl.float32)
        tl.store(new_indices + entries + shifts, neighbors, entries < ends)
        tl.store(weights + entries + shifts, 1 - tl.sum(matches, 1), entries < ends)
        match_counts += matches
        offset += stride
    match_counts = sum_shared_slots(match_counts, stride)
    appended, mask = (ends + shifts)[:, None] + flips, is_writer[:, None] & (flips < flip_count)
    tl.store(new_indices + appended, row_sources, mask)
    tl.store(weights + appended, 1 - match_counts, mask)
    tl.store(degrees + rows, (degree + flip_count).to(tl.float32) - 2 * tl.sum(match_counts, 1), is_writer)
    tl.store(new_indptr + rows + 1, ends + shifts + flip_count, is_writer)
    tl.store(new_indptr, 0, tl.program_id(0) == 0)


@define_kernel
def merge_transposes_kernel(
    base_indptr: tl.tensor, base_indices: tl.tensor, base_permutation: tl.tensor,
    flip_indptr: tl.tensor, flip_order: tl.tensor, flipped_indptr: tl.tensor, flipped_indices: tl.tensor,
    indptr: tl.tensor, indices: tl.tensor, permutation: tl.tensor,
    node_count: int, base_entry_count: int, flip_count: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Concatenate each row of the unedited transpose with the same row of the transposed flips."""
    offsets = get_block_indices(0, BLOCK)
    mask = offsets <= node_count
    tl.store(
        indptr + offsets, tl.load(base_indptr + offsets, mask) + tl.load(flip_indptr + offsets, mask), mask
    )

    mask = offsets < base_entry_count
    targets = tl.load(base_indices + offsets, mask, 0).to(tl.int64)
    entries = tl.load(base_permutation + offsets, mask, 0) + targets * flip_count
    destinations = offsets + tl.load(flip_indptr + tl.load(flipped_indices + entries, mask, 0), mask, 0)
    tl.store(indices + destinations, targets.to(tl.int32), mask)
    tl.store(permutation + destinations, entries, mask)

    mask = offsets < tl.cast(node_count, tl.int64) * flip_count
    flips = tl.load(flip_order + offsets, mask, 0)
    targets = flips // flip_count
    entries = tl.load(flipped_indptr + targets + 1, mask, 0) - flip_count + flips % flip_count
    destinations = offsets + tl.load(base_indptr + tl.load(flipped_indices + entries, mask, 0) + 1, mask, 0)
    tl.store(indices + destinations, targets.to(tl.int32), mask)
    tl.store(permutation + destinations, entries, mask)


@dataclass(frozen=True, eq=False, kw_only=True)
class FlippedMatrix(EditedMatrix):
    """The matrix `base` with `sources` [nodes, flips] appended to its rows."""

    base: CSRMatrix
    sources: Tensor

    def _transpose_structure(self) -> TransposedStructure:
        """Sort only the appended entries, which follow the entries of `base` in each row of the result."""
        node_count, flip_count = self.sources.shape
        sorted_sources, flip_order = self.sources.flatten().sort(stable=True)
        boundaries = self.base.get_structure_value(
            "node_range",
            lambda: torch.arange(node_count + 1, dtype=self.sources.dtype, device=flip_order.device),
        )
        structure = TransposedStructure(
            torch.empty_like(self.indptr),
            torch.empty_like(self.indices),
            flip_order.new_empty(self.indices.shape),
        )
        launch_kernel(
            merge_transposes_kernel, (count_blocks(self.indices.shape[0] + 1, _BLOCK),),
            *self.base.transposed_structure, torch.searchsorted(sorted_sources, boundaries), flip_order,
            self.indptr, self.indices, *structure, node_count, self.base.indices.shape[0], flip_count,
            BLOCK=_BLOCK,
        )  # fmt: skip
        return structure


def flip_edges(edges: CSRMatrix, sources: Tensor) -> CSRMatrix:
    traversal, (node_count, flip_count) = get_traversal(edges), sources.shape
    if not flip_count:
        return edges
    indptr = torch.empty_like(traversal.indptr)
    indices = edges.indices.new_empty(edges.indices.shape[0] + sources.numel())
    weights = indices.new_empty(indices.shape, dtype=torch.float32)
    degrees = weights.new_empty(node_count)
    launch_kernel(
        flip_edges_kernel, (traversal.count_programs(_SLOTS),), *traversal, to_pointer(None, torch.int32),
        to_pointer(sources, torch.int64), indptr, indices, weights, degrees, flip_count,
        SLOTS=_SLOTS, FLIPS=round_up_to_power_of_two(flip_count),
    )  # fmt: skip
    # Radix sort makes one pass per byte of its keys.
    sort_keys = sources.to(torch.int16 if node_count < 2**15 - 1 else torch.int32)
    flipped = FlippedMatrix(
        indptr, indices, node_count, weights, degrees=degrees, base=edges, sources=sort_keys
    )
    share_schedules(edges, flipped)
    return flipped
