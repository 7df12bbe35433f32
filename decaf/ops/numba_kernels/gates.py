"""The edge gates 2 sigmoid(scores[i, 0] + scores[j, 1])."""

import numpy as np
from numpy import ndarray

from decaf.ops.numba_kernels.compile import compile_task_kernel
from decaf.ops.numba_kernels.vectors import exp, full, load, load_scalar, store, where_positive


@compile_task_kernel
def compute_gates(
    task: int, start: int, stop: int, indptr: ndarray, indices: ndarray, scores: ndarray, gates: ndarray
) -> None:
    """Write the gates of the rows [start, stop)."""
    for i in range(start, stop):
        target_score = scores[i, 0]
        for e in range(indptr[i], indptr[i + 1]):
            gates[np.uint64(e)] = -target_score - load_scalar(scores, 2 * load_scalar(indices, e) + 1)
    first, end = indptr[start], indptr[stop]
    boundary = end - (end - first) % 16
    for e in range(first, boundary, 16):
        exponent = load(gates, e, 16)
        store(gates, e, full(2, 16) / (exp(where_positive(exponent - 80, 80, exponent)) + 1))
    for e in range(boundary, end):
        gates[e] = 2 / (np.exp(min(gates[e], 80)) + 1)


@compile_task_kernel
def backpropagate_gates(
    task: int, start: int, stop: int,
    indptr: ndarray, indices: ndarray, gates: ndarray, grad: ndarray, scores_grads: ndarray,
) -> None:  # fmt: skip
    """Add each task's part of the gradient to scores_grads[task]."""
    scores_grad = scores_grads[task]
    for i in range(start, stop):
        target_grad = np.float32(0)
        for e in range(indptr[i], indptr[i + 1]):
            gate = load_scalar(gates, e)
            logit_grad = load_scalar(grad, e) * gate * (np.float32(1) - np.float32(0.5) * gate)
            target_grad += logit_grad
            scores_grad[np.uint32(load_scalar(indices, e)), 1] += logit_grad
        scores_grad[i, 0] = target_grad
