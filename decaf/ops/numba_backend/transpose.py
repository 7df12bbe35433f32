"""The transposes with which a backward pass gathers its gradients, so that no two tasks write to one row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from decaf.ops.csr import CSRMatrix
from decaf.ops.numba_backend.arrays import NO_FLOATS, get_structure_arrays
from decaf.ops.numba_kernels.structure import transpose_entries

# The transposes that are cached for a matrix hold at most this many times its own entries and rows.
_CACHE_SIZE_FACTOR = 6


class Transpose(NamedTuple):
    """The structure of (matrix + loops · I)[rows]ᵀ, with self-loops as ordinary entries.

    Attributes:
        indptr: int64 [columns + 1].
        indices: int32 [entries], each an index into `rows`.
        permutation: int64 [entries], each entry's index in the matrix, or the matrix's entry count for a
            self-loop. Empty unless it was requested.
    """

    indptr: ndarray
    indices: ndarray
    permutation: ndarray

    def permute_weights(self, weights: ndarray) -> ndarray:
        """Return the matrix's `weights` in the order of the transpose, with 1 for a self-loop."""
        return np.append(weights, np.float32(1)).take(self.permutation) if len(weights) else NO_FLOATS


def get_transpose(matrix: CSRMatrix, rows: ndarray, loops: bool, is_weighted: bool) -> Transpose:
    """Return the transpose of the `rows` of `matrix` (empty: all), cached by the values of `rows`."""
    cache: list[tuple[object, Transpose]] = matrix.get_structure_value("numba_transposes", list)
    key = loops, is_weighted, rows.tobytes()
    for cached_key, transpose in tuple(cache):
        if cached_key == key:
            return transpose
    indptr, indices = get_structure_arrays(matrix)
    rows = rows if len(rows) else np.arange(matrix.shape[0])
    entry_count = int(np.diff(indptr)[rows].sum()) + loops * len(rows)
    arrays = np.empty(entry_count, np.int32), np.empty(entry_count * is_weighted, np.int64)
    new_indptr = np.zeros(matrix.column_count + 2, np.int64)
    transpose_entries(indptr, indices, rows, loops, new_indptr, *arrays)
    transpose = Transpose(new_indptr[:-1], *arrays)
    items = [(key, transpose), *cache]
    sizes = np.cumsum([len(item.indices) + len(item.indptr) for _, item in items])
    cache[:] = items[: np.searchsorted(sizes, _CACHE_SIZE_FACTOR * (len(indices) + len(new_indptr)))]
    return transpose


def mark_temporary(matrix: CSRMatrix) -> CSRMatrix:
    """Record that the new `matrix` serves one step only, so that a transpose would not pay. Return it."""
    matrix.get_structure_value("is_temporary", lambda: True)
    return matrix


def is_temporary(matrix: CSRMatrix) -> bool:
    """Return whether `mark_temporary` was called on `matrix`."""
    return matrix.get_structure_value("is_temporary", lambda: False)


def has_duplicates(rows: ndarray) -> bool:
    """Return whether a row index occurs twice."""
    return bool((rows[1:] <= rows[:-1]).any() and np.bincount(rows).max() > 1)
