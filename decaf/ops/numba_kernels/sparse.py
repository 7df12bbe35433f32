"""Sparse matrix products. A kernel covers the columns [first_column, end_column), `lanes` at a time."""

import numpy as np
from numpy import ndarray

from decaf.ops.numba_kernels.compile import Kernel, specialize_task_kernel
from decaf.ops.numba_kernels.vectors import (
    CACHE_LINE_LANES,
    PREFETCH_DISTANCE,
    full,
    load,
    load_scalar,
    prefetch,
    reduce_sum,
    store,
)

ONE = np.float32(1)
# The rows of one task's lookup tables in `multiply_bits`: 256 subsets for each byte of a word.
TABLE_ROWS = 1024
# The rows of h in one tile of `gather_tiles`: 28 KiB at 64 lanes.
TILE_ROWS = 112


@specialize_task_kernel
def gather_rows(lanes: int) -> Kernel:
    """out = (R (A + loops · I) C h)[rows], with R and C the diagonals `row_scale` and `column_scale`."""

    def run(
        task: int, start: int, stop: int, indptr: ndarray, indices: ndarray, weights: ndarray,
        row_scale: ndarray, column_scale: ndarray, loops: bool, rows: ndarray,
        h: ndarray, out: ndarray, first_column: int, end_column: int,
    ) -> None:  # fmt: skip
        width, is_weighted, is_scaled = h.shape[1], len(weights) > 0, len(row_scale) > 0
        for column in range(first_column, end_column, lanes):
            for r in range(start, stop):
                i = load_scalar(rows, r) if len(rows) else r
                scale = load_scalar(row_scale, i) if is_scaled else ONE
                row = load(h, i * width + column, lanes) * scale if loops else full(0, lanes)
                end = load_scalar(indptr, i + 1)
                last_entry = (end if len(rows) else len(indices)) - 1
                for e in range(load_scalar(indptr, i), end):
                    if lanes >= CACHE_LINE_LANES:
                        ahead = load_scalar(indices, min(e + PREFETCH_DISTANCE, last_entry))
                        prefetch(h, ahead * width + column, lanes)
                    j = load_scalar(indices, e)
                    weight = load_scalar(weights, e) if is_weighted else ONE
                    factor = weight * (load_scalar(column_scale, j) if is_scaled else ONE)
                    row += load(h, j * width + column, lanes) * factor
                store(out, r * width + column, row * scale)

    return run


@specialize_task_kernel
def gather_tiles(lanes: int) -> Kernel:
    """out = A h for a matrix with many entries per row, in tiles of h that stay in the first-level cache.

    `cursors` is scratch memory with one element per row. Unsorted indices are slower, but still correct.
    """

    def run(
        task: int, start: int, stop: int, indptr: ndarray, indices: ndarray, weights: ndarray,
        cursors: ndarray, h: ndarray, out: ndarray, first_column: int, end_column: int,
    ) -> None:  # fmt: skip
        width, is_weighted = h.shape[1], len(weights) > 0
        for column in range(first_column, end_column, lanes):
            for i in range(start, stop):
                cursors[i] = indptr[i]
                store(out, i * width + column, full(0, lanes))
            for tile_end in range(TILE_ROWS, len(h) + TILE_ROWS, TILE_ROWS):
                for i in range(start, stop):
                    row = load(out, i * width + column, lanes)
                    e, end = load_scalar(cursors, i), load_scalar(indptr, i + 1)
                    while e < end and load_scalar(indices, e) < tile_end:
                        weight = load_scalar(weights, e) if is_weighted else ONE
                        row += load(h, load_scalar(indices, e) * width + column, lanes) * weight
                        e += 1
                    cursors[np.uint64(i)] = e
                    store(out, i * width + column, row)

    return run


@specialize_task_kernel
def scatter_rows(lanes: int) -> Kernel:
    """Write each task's part of the gradient of `gather_rows` with respect to `h`, to h_grads[task]."""

    def run(
        task: int, start: int, stop: int, indptr: ndarray, indices: ndarray, weights: ndarray,
        scale: ndarray, loops: bool, rows: ndarray,
        grad: ndarray, h_grads: ndarray, first_column: int, end_column: int,
    ) -> None:  # fmt: skip
        (_, source_count, width), is_weighted, is_scaled = h_grads.shape, len(weights) > 0, len(scale) > 0
        for column in range(first_column, end_column, lanes):
            base = task * source_count * width + column
            for j in range(source_count):
                store(h_grads, base + j * width, full(0, lanes))
            for r in range(start, stop):
                i = load_scalar(rows, r) if len(rows) else r
                row_scale = load_scalar(scale, i) if is_scaled else ONE
                row = load(grad, r * width + column, lanes) * row_scale
                if loops:
                    store(h_grads, base + i * width, load(h_grads, base + i * width, lanes) + row * row_scale)
                end = load_scalar(indptr, i + 1)
                last_entry = (end if len(rows) else len(indices)) - 1
                for e in range(load_scalar(indptr, i), end):
                    if lanes >= CACHE_LINE_LANES:
                        ahead = load_scalar(indices, min(e + PREFETCH_DISTANCE, last_entry))
                        prefetch(h_grads, base + ahead * width, lanes)
                    j = load_scalar(indices, e)
                    weight = load_scalar(weights, e) if is_weighted else ONE
                    factor = weight * (load_scalar(scale, j) if is_scaled else ONE)
                    store(h_grads, base + j * width, load(h_grads, base + j * width, lanes) + row * factor)

    return run


@specialize_task_kernel
def backpropagate_weights(lanes: int) -> Kernel:
    """Add the gradient of `gather_rows` with respect to its weights. Tasks must not share a row."""

    def run(
        task: int, start: int, stop: int, indptr: ndarray, indices: ndarray, scale: ndarray, rows: ndarray,
        h: ndarray, grad: ndarray, weights_grad: ndarray, first_column: int, end_column: int,
    ) -> None:  # fmt: skip
        width, is_scaled = h.shape[1], len(scale) > 0
        for column in range(first_column, end_column, lanes):
            for r in range(start, stop):
                i = load_scalar(rows, r) if len(rows) else r
                row = load(grad, r * width + column, lanes) * (load_scalar(scale, i) if is_scaled else ONE)
                for e in range(load_scalar(indptr, i), load_scalar(indptr, i + 1)):
                    j = load_scalar(indices, e)
                    product = reduce_sum(load(h, j * width + column, lanes) * row)
                    weights_grad[e] += product * (load_scalar(scale, j) if is_scaled else ONE)

    return run


@specialize_task_kernel
def multiply_bits(lanes: int) -> Kernel:
    """Write each task's part of (B h)[rows] to out[task], where B[i, 32g + b] is bit b of words[g, i].

    The Method of Four Russians: with a table of all 256 sums of eight rows of h, each byte of B costs
    one addition. An item is one g. h has 32 rows per item and `lanes` columns.
    """

    def run(
        task: int, start: int, stop: int,
        words: ndarray, rows: ndarray, h: ndarray, tables: ndarray, out: ndarray
    ) -> None:  # fmt: skip
        sums, partial_out = tables[task], out[task]
        for r in range(len(partial_out)):
            store(partial_out, r * lanes, full(0, lanes))
        for group in range(start, stop):
            for byte in range(4):
                table = 256 * byte
                store(sums, table * lanes, full(0, lanes))
                for bit in range(8):
                    row = load(h, (32 * group + 8 * byte + bit) * lanes, lanes)
                    for subset in range(table, table + (1 << bit)):
                        store(sums, (subset + (1 << bit)) * lanes, load(sums, subset * lanes, lanes) + row)
            for r in range(len(partial_out)):
                word = load_scalar(words, group * words.shape[1] + (load_scalar(rows, r) if len(rows) else r))
                low = load(sums, (word & 255) * lanes, lanes)
                low += load(sums, (256 + (word >> 8 & 255)) * lanes, lanes)
                high = load(sums, (512 + (word >> 16 & 255)) * lanes, lanes)
                high += load(sums, (768 + (word >> 24 & 255)) * lanes, lanes)
                store(partial_out, r * lanes, load(partial_out, r * lanes, lanes) + (low + high))

    return run
