"""Conversion and allocation of the arrays that the kernels take."""

from __future__ import annotations

import math
from ctypes import addressof, c_char

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from decaf.ops.csr import CSRMatrix
from decaf.ops.numba_kernels import pointwise
from decaf.ops.numba_kernels.thread_pool import MEMORY_COST, count_tasks, run_tasks
from decaf.ops.numba_kernels.vectors import CACHE_LINE_LANES

_FLOAT32 = np.dtype(np.float32)
NO_FLOATS, NO_INDICES = np.empty(0, np.float32), np.empty(0, np.int64)

# Freeing a block of nearly 32 MiB raises glibc's mmap and trim thresholds to their maximum. Otherwise it can
# return the temporaries of each step to the operating system, and the page faults cost a fifth of the step.
np.empty(31 * 2**20, np.uint8)


def to_array(tensor: Tensor | None) -> ndarray:
    """Return a float32 tensor as a C-contiguous array, and None as an empty one."""
    if tensor is None:
        return NO_FLOATS
    if tensor.dtype is not torch.float32:
        raise TypeError(f"The Numba backend expects dtype torch.float32, not {tensor.dtype}.")
    return tensor.contiguous().numpy(force=True)


def to_index_array(tensor: Tensor | None) -> ndarray:
    """Return an integer tensor as a C-contiguous int64 array, and None as an empty one."""
    if tensor is None:
        return NO_INDICES
    if tensor.dtype not in (torch.int64, torch.int32):
        raise TypeError(f"Indices must have dtype torch.int64 or torch.int32, not {tensor.dtype}.")
    return np.ascontiguousarray(tensor.numpy(), np.int64)


def get_structure_arrays(matrix: CSRMatrix) -> tuple[ndarray, ndarray]:
    """Return `indptr` and `indices`."""
    return matrix.indptr.numpy(), matrix.indices.numpy()


def allocate_array(*shape: int) -> ndarray:
    """Return an uninitialised float32 array that starts on a cache line."""
    buffer = np.empty(
        math.prod(shape) + CACHE_LINE_LANES, _FLOAT32
    )  # NumPy requests huge pages; torch does not.
    return ndarray(shape, _FLOAT32, buffer, -addressof(c_char.from_buffer(buffer)) % (4 * CACHE_LINE_LANES))


def sum_partials(partials: ndarray) -> ndarray:
    """Return the sum over the first axis, which holds one partial result per task, in a fixed order."""
    if len(partials) == 1:
        return partials[0]
    out = allocate_array(*partials.shape[1:])
    task_count = count_tasks(MEMORY_COST * partials.size)
    run_tasks(pointwise.sum_partials, task_count, out.size, partials.reshape(len(partials), -1), out.ravel())
    return out
