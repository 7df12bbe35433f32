"""Task kernels for the row-wise steps of `mincut.py`, with one lane per cluster."""

from numpy import ndarray

from decaf.ops.numba_kernels.compile import Kernel, specialize_task_kernel
from decaf.ops.numba_kernels.vectors import exp, full, load, load_scalar, reduce_max, reduce_sum, store

# The kernels hold a whole row in one vector, so their code grows with the cluster count.
MAX_CLUSTER_COUNT = 128


@specialize_task_kernel
def compute_assignment(lanes: int) -> Kernel:
    """Replace `scores` by softmax(scores + bias), and with `double_softmax` write its softmax to `s`."""

    def run(
        task: int, start: int, stop: int, scores: ndarray, bias: ndarray, double_softmax: bool, s: ndarray
    ) -> None:
        for offset in range(start * lanes, stop * lanes, lanes):
            logits = load(scores, offset, lanes) + load(bias, 0, lanes)
            row = exp(logits - reduce_max(logits))
            store(scores, offset, row * (1 / reduce_sum(row)))
        if double_softmax:
            for offset in range(start * lanes, stop * lanes, lanes):
                row = exp(load(scores, offset, lanes))
                store(s, offset, row * (1 / reduce_sum(row)))

    return run


@specialize_task_kernel
def compute_traces(lanes: int) -> Kernel:
    """Write the rows' parts of tr(SᵀÂS) and tr(SᵀΔS) to traces[task]. `propagated` is ÂS."""

    def run(
        task: int, start: int, stop: int, s: ndarray, propagated: ndarray, degrees: ndarray, traces: ndarray
    ) -> None:
        association, volume = 0.0, 0.0
        for i in range(start, stop):
            row = load(s, i * lanes, lanes)
            association += reduce_sum(row * load(propagated, i * lanes, lanes))
            volume += reduce_sum(row * row) * load_scalar(degrees, i)
        traces[task, 0], traces[task, 1] = association, volume

    return run


@specialize_task_kernel
def backpropagate_assignment(lanes: int) -> Kernel:
    """Replace `grad`, the gradient of S through SᵀS, by the total gradient of the logits.

    bias_grads[task] receives the sum of its rows. `probabilities` is the output of the first softmax.
    """

    def run(
        task: int, start: int, stop: int, probabilities: ndarray, double_softmax: bool, s: ndarray,
        propagated: ndarray, degrees: ndarray, association_grad: float, volume_grad: float,
        grad: ndarray, bias_grads: ndarray,
    ) -> None:  # fmt: skip
        bias_grad = full(0, lanes)
        for i in range(start, stop):
            row = load(s, i * lanes, lanes)
            row_grad = load(grad, i * lanes, lanes) + load(propagated, i * lanes, lanes) * (
                2 * association_grad
            )
            row_grad += row * (2 * volume_grad * load_scalar(degrees, i))
            row_grad = row * (row_grad - reduce_sum(row * row_grad))
            if double_softmax:
                row = load(probabilities, i * lanes, lanes)
                row_grad = row * (row_grad - reduce_sum(row * row_grad))
            store(grad, i * lanes, row_grad)
            bias_grad += row_grad
        store(bias_grads, task * lanes, bias_grad)

    return run
