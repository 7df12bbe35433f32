"""Kernels that build one sparsity structure from another."""

import numpy as np
from numpy import ndarray

from decaf.ops.numba_kernels.compile import compile_kernel
from decaf.ops.numba_kernels.vectors import load_scalar, sample_uniform, store


@compile_kernel
def drop_entries(
    indptr: ndarray, indices: ndarray, rate: float, seed: int, new_indptr: ndarray, new_indices: ndarray
) -> None:
    """Keep each entry with probability 1 − rate."""
    samples, entry_count = np.empty(1024, np.float32), 0
    new_indptr[0], sample_count = 0, 0
    for i in range(len(indptr) - 1):
        e = indptr[i]
        while e < indptr[i + 1]:
            if e == sample_count:
                for offset in range(0, 1024, 64):
                    store(samples, offset, sample_uniform(seed, sample_count + offset, 64))
                sample_count += 1024
            end = min(sample_count, indptr[i + 1])
            for entry in range(e, end):
                # Writing first and advancing only if kept avoids an unpredictable branch.
                new_indices[np.uint64(entry_count)] = load_scalar(indices, entry)
                entry_count += load_scalar(samples, entry & 1023) >= np.float32(rate)
            e = end
        new_indptr[i + 1] = entry_count


@compile_kernel
def flip_entries(
    indptr: ndarray, indices: ndarray, sources: ndarray, new_indptr: ndarray, new_indices: ndarray
) -> None:
    """Toggle the entries (i, j) for the distinct j in sources[i]."""
    is_flipped, entry_count = np.zeros(len(sources), np.uint8), 0
    new_indptr[0] = 0
    for i in range(len(sources)):
        for j in sources[i]:
            is_flipped[j] = 1
        for e in range(indptr[i], indptr[i + 1]):
            j = np.uint32(load_scalar(indices, e))
            if is_flipped[j]:
                is_flipped[j] = 0
            else:
                new_indices[np.uint64(entry_count)] = j
                entry_count += 1
        for j in sources[i]:
            if is_flipped[j]:
                is_flipped[j], new_indices[entry_count] = 0, j
                entry_count += 1
        new_indptr[i + 1] = entry_count


@compile_kernel
def compute_two_hop_bits(indptr: ndarray, indices: ndarray) -> ndarray:
    """Return the pairs at distance exactly two: (i, 32g + b) is bit b of result[g, i]."""
    node_count = len(indptr) - 1
    group_count = (node_count + 31) // 32
    one_hop = np.zeros((node_count, group_count), np.uint32)
    for i in range(node_count):
        for j in indices[indptr[i] : indptr[i + 1]]:
            one_hop[i, j >> 5] |= np.uint32(1 << (j & 31))
    words, reached = np.empty((group_count, node_count), np.uint32), np.empty(group_count, np.uint32)
    for i in range(node_count):
        reached[:] = 0
        for j in indices[indptr[i] : indptr[i + 1]]:
            neighbor_words = one_hop[j]
            for group in range(group_count):
                reached[group] |= neighbor_words[group]
        reached[i >> 5] &= ~np.uint32(1 << (i & 31))
        for group in range(group_count):
            words[group, i] = reached[group] & ~one_hop[i, group]
    return words


@compile_kernel
def transpose_entries(
    indptr: ndarray, indices: ndarray, rows: ndarray, loops: bool,
    new_indptr: ndarray, new_indices: ndarray, permutation: ndarray,
) -> None:  # fmt: skip
    """Write the structure of (A + loops · I)[rows]ᵀ, by a counting sort.

    `new_indptr` must be zero, with one extra element at its end. Unless `permutation` is empty, it receives
    each entry's index in A, or len(indices) for a self-loop.
    """
    for i in rows:
        if loops:
            new_indptr[i + 2] += 1
        for e in range(indptr[i], indptr[i + 1]):
            new_indptr[np.uint64(load_scalar(indices, e) + 2)] += 1
    for j in range(2, len(new_indptr)):
        new_indptr[j] += new_indptr[j - 1]
    for r in range(len(rows)):
        i = rows[r]
        first = indptr[i]
        for e in range(first - loops, indptr[i + 1]):
            cursor = np.uint64((i if e < first else load_scalar(indices, e)) + 1)
            new_entry = np.uint64(new_indptr[cursor])
            new_indptr[cursor] += 1
            new_indices[new_entry] = r
            if len(permutation):
                permutation[new_entry] = len(indices) if e < first else e
