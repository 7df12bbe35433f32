"""Load-balanced traversal of the rows of a CSR matrix or of its transpose.

A program has `SLOTS` slots, each of which reads one entry per step. Rows are scheduled by decreasing
length. A long row has a program to itself, whose slots share its entries; each other row has one slot.
No row spans two programs, so no atomic addition is needed.

A loop over entries must carry a scalar offset, not a tensor of entries: Triton converts the layout of a
loop-carried index tensor through shared memory, with barriers in every step.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from decaf.ops.csr import CSRMatrix
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    get_alignment,
    get_column_block,
    is_present,
    load_optional,
    to_pointer,
)

# A row is long if it has more than this many entries, and more than this share of all entries.
SHORT_ROW_LENGTH, SHORT_ROW_SHARE = 32, 2**-14

_positions_by_rows = WeakTensorKeyDictionary()


class Tile(NamedTuple):
    """The slots of a program, and the number of steps whose loads are issued together."""

    slot_count: int
    unroll_factor: int

    def get_constants(self, width: int) -> dict[str, int]:
        """Return the constants for dense rows of `width`, which give each thread one access per step."""
        column_block = get_column_block(width)
        warp_count = max(1, self.slot_count * column_block // get_alignment(width) // 32)
        return {
            "SLOTS": self.slot_count,
            "UNROLL": self.unroll_factor,
            "COLUMNS": column_block,
            "num_warps": warp_count,
        }


class RowSchedule(NamedTuple):
    """An assignment of rows to programs. It is valid for any matrix with this number of rows.

    Attributes:
        row_order: int32 [rows], by decreasing length.
        long_row_count: the number of leading rows that have a program each.
    """

    row_order: Tensor
    long_row_count: int


class Traversal(NamedTuple):
    """The leading arguments of a kernel that calls `assign_rows`. `permutation` is null unless transposed."""

    indptr: Tensor
    indices: Tensor
    permutation: Tensor
    row_order: Tensor
    long_row_count: int
    row_count: int

    def count_programs(self, slot_count: int) -> int:
        return self.long_row_count + count_blocks(self.row_count - self.long_row_count, slot_count)


def _is_capturing(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def get_schedule(matrix: CSRMatrix, transpose: bool) -> RowSchedule:
    """Return the cached schedule of `matrix` or its transpose. An eager first call synchronises."""

    def compute_schedule() -> RowSchedule:
        lengths = (matrix.transposed_structure if transpose else matrix).indptr.diff()
        threshold = max(SHORT_ROW_LENGTH, int(SHORT_ROW_SHARE * len(matrix.indices)))
        if _is_capturing(lengths):  # The count cannot be read, so use its upper bound.
            long_row_count = min(len(lengths), len(matrix.indices) // threshold)
        else:
            long_row_count = int((lengths > threshold).sum())
        return RowSchedule(lengths.argsort(descending=True, stable=True).int(), long_row_count)

    return matrix.get_structure_value((RowSchedule, transpose), compute_schedule)


def share_schedules(source: CSRMatrix, target: CSRMatrix) -> None:
    """Make `target`, whose row and column lengths are close to those of `source`, use its schedules."""
    target.get_structure_value((RowSchedule, False), lambda: get_schedule(source, False))
    target.get_structure_value((RowSchedule, True), lambda: get_schedule(source, True))


def get_traversal(matrix: CSRMatrix, transpose: bool = False) -> Traversal:
    """Return the kernel arguments that traverse the rows of `matrix`, or its columns with `transpose`."""
    indptr, indices, permutation = (
        matrix.transposed_structure if transpose else (matrix.indptr, matrix.indices, None)
    )
    return Traversal(
        to_pointer(indptr, torch.int64),
        to_pointer(indices, torch.int32),
        to_pointer(permutation, torch.int64),
        *get_schedule(matrix, transpose),
        matrix.shape[transpose],
    )


def get_row_positions(rows: Tensor, row_count: int) -> Tensor | None:
    """Return the index in `rows` of each of `row_count` rows, or −1, as int32 [row_count].

    The result is cached for the lifetime of `rows`; the first call synchronises. It is None if `rows`
    repeats an index, or is first seen during a capture, when uniqueness cannot be checked.
    """
    cache = _positions_by_rows.setdefault(rows, {})
    if row_count not in cache:
        if _is_capturing(rows):
            return None
        positions = rows.new_full((row_count,), -1, dtype=torch.int32)
        positions.scatter_(0, rows.long(), torch.arange(len(rows), dtype=torch.int32, device=rows.device))
        cache[row_count] = positions if int((positions >= 0).sum()) == len(rows) else None
    return cache[row_count]


@triton.jit
def assign_rows(
    indptr: tl.tensor, row_order: tl.tensor, long_row_count: int, row_count: int, positions: tl.tensor,
    SLOTS: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Assign a row to each slot, omitting rows with a negative value in the optional `positions`.

    Returns:
        The rows, their positions, each slot's first entry, the end of its row (−1 for an idle slot),
        and whether it writes the row's result, all [SLOTS]; then the scalar stride between a slot's
        entries, which exceeds 1 if the slots share a row.
    """
    program, slots = tl.program_id(0), tl.arange(0, SLOTS)
    is_long = program < long_row_count
    ranks = tl.where(is_long, program, long_row_count + (program - long_row_count) * SLOTS + slots)
    rows = tl.load(row_order + ranks, ranks < row_count, 0)
    row_positions = load_optional(positions, rows, ranks < row_count, rows)
    is_active = (ranks < row_count) & (row_positions >= 0)
    shifts = tl.where(is_long, slots, 0)
    entries = tl.load(indptr + rows, is_active, 0) + shifts
    ends = tl.load(indptr + rows + 1, is_active, -1)
    is_writer = is_active & (shifts == 0)
    return (
        rows.to(tl.int64),
        row_positions.to(tl.int64),
        entries,
        ends,
        is_writer,
        tl.where(is_long, SLOTS, 1),
    )


@triton.jit
def load_entries(
    indices: tl.tensor, permutation: tl.tensor, weights: tl.tensor, gates: tl.tensor, positions: tl.tensor,
    rows: tl.tensor, entries: tl.tensor, ends: tl.tensor, loops: int,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Load one entry per slot. If `loops` is 1, the entry after a row's last is its self-loop.

    Returns:
        The entries' columns, the columns' values in the optional `positions`, the weights, the gates,
        and a mask that omits entries past the end, of weight 0 or of negative position, all [SLOTS].
    """
    is_stored, mask = entries < ends, entries < ends + loops
    neighbors = tl.load(indices + entries, is_stored, rows.to(tl.int32))
    has_weights, has_gates = is_present(weights), is_present(gates)
    is_permuted = is_present(permutation) & (has_weights | has_gates)
    original_entries = tl.load(permutation + entries, is_stored & is_permuted, entries)
    entry_weights = tl.load(weights + original_entries, is_stored & has_weights, 1.0)
    entry_gates = tl.load(gates + original_entries, is_stored & has_gates, 1.0)
    neighbor_positions = tl.load(positions + neighbors, mask & is_present(positions), neighbors)
    mask = mask & (entry_weights != 0) & (neighbor_positions >= 0)
    return neighbors.to(tl.int64), neighbor_positions.to(tl.int64), entry_weights, entry_gates, mask


@triton.jit
def sum_shared_slots(values: tl.tensor, stride: tl.tensor) -> tl.tensor:
    """Sum `values` [SLOTS, ...] over the slots if they share a row, keeping the shape."""
    if stride > 1:
        values = tl.broadcast_to(tl.sum(values, 0, keep_dims=True), values.shape)
    return values
