"""Activations, losses and the optimizer's update, each in one pass over memory."""

import math

import numpy as np
from numpy import ndarray

from decaf.ops.constants import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, COSINE_EPSILON
from decaf.ops.numba_kernels.compile import (
    Kernel,
    compile_kernel,
    compile_task_kernel,
    specialize_task_kernel,
)
from decaf.ops.numba_kernels.vectors import (
    exp,
    full,
    load,
    load_scalar,
    maximum,
    reduce_max,
    reduce_sum,
    sample_uniform,
    store,
    where_positive,
)


@specialize_task_kernel
def apply_activation(lanes: int) -> Kernel:
    """out = dropout(relu(z + bias)), in the columns [first_column, end_column)."""

    def run(
        task: int, start: int, stop: int,
        z: ndarray, bias: ndarray, rate: float, seed: int, out: ndarray, first_column: int, end_column: int,
    ) -> None:  # fmt: skip
        width, scale = z.shape[1], 1 / (1 - rate)
        for column in range(first_column, end_column, lanes):
            shift = load(bias, column, lanes)
            for offset in range(start * width + column, stop * width, width):
                row = maximum(load(z, offset, lanes) + shift, 0)
                if rate:
                    row = where_positive(sample_uniform(seed, offset, lanes) - rate, row * scale, 0)
                store(out, offset, row)

    return run


@specialize_task_kernel
def backpropagate_activation(lanes: int) -> Kernel:
    """Write `z_grad` and bias_grads[task]. `out` is positive exactly where the gradient is not masked."""

    def run(
        task: int, start: int, stop: int, out: ndarray, grad: ndarray, rate: float,
        z_grad: ndarray, bias_grads: ndarray, first_column: int, end_column: int,
    ) -> None:  # fmt: skip
        width, scale = out.shape[1], 1 / (1 - rate)
        for column in range(first_column, end_column, lanes):
            bias_grad = full(0, lanes)
            for offset in range(start * width + column, stop * width, width):
                row = where_positive(load(out, offset, lanes), load(grad, offset, lanes) * scale, 0)
                store(z_grad, offset, row)
                bias_grad += row
            store(bias_grads, task * width + column, bias_grad)

    return run


@specialize_task_kernel
def apply_dropout(lanes: int) -> Kernel:
    """out = dropout(h), with the mask that `apply_activation` derives from `seed`."""

    def run(
        task: int, start: int, stop: int,
        h: ndarray, rate: float, seed: int, out: ndarray, first_column: int, end_column: int,
    ) -> None:  # fmt: skip
        width, scale = h.shape[1], 1 / (1 - rate)
        for column in range(first_column, end_column, lanes):
            for offset in range(start * width + column, stop * width, width):
                mask = where_positive(sample_uniform(seed, offset, lanes) - rate, scale, 0)
                store(out, offset, load(h, offset, lanes) * mask)

    return run


@specialize_task_kernel
def compute_cross_entropy(class_count: int) -> Kernel:
    """Write the weighted sum of the rows' losses to losses[task], and its gradient to `grad`."""

    def run(
        task: int, start: int, stop: int,
        logits: ndarray, labels: ndarray, weights: ndarray, losses: ndarray, grad: ndarray,
    ) -> None:  # fmt: skip
        loss = 0.0
        for i in range(start, stop):
            row = load(logits, i * class_count, class_count)
            max_logit = reduce_max(row)
            exponentials = exp(row - max_logit)
            denominator = reduce_sum(exponentials)
            label_logit = load_scalar(logits, i * class_count + labels[i])
            loss += weights[i] * (math.log(denominator) + (max_logit - label_logit))
            store(grad, i * class_count, exponentials * (weights[i] / denominator))
        for i in range(start, stop):
            grad[i, labels[i]] -= weights[i]
        losses[task] = loss

    return run


@compile_task_kernel
def compute_mean_cosine(
    task: int, start: int, stop: int, a: ndarray, target: ndarray, losses: ndarray, grad: ndarray
) -> None:
    """Write the rows' part of the mean cosine to losses[task], and its gradient for `a` to `grad`."""
    loss, row_weight = 0.0, np.float32(1 / len(a))
    for i in range(start, stop):
        product, a_square, target_square = (
            np.float32(0),
            np.float32(COSINE_EPSILON),
            np.float32(COSINE_EPSILON),
        )
        for c in range(a.shape[1]):
            product += a[i, c] * target[i, c]
            a_square += a[i, c] * a[i, c]
            target_square += target[i, c] * target[i, c]
        scale, projection = row_weight / np.sqrt(a_square * target_square), product / a_square
        loss += product * scale
        for c in range(a.shape[1]):
            grad[i, c] = scale * (target[i, c] - projection * a[i, c])
    losses[task] = loss


@compile_kernel
def count_predictions(logits: ndarray, labels: ndarray, counts: ndarray) -> None:
    """Add each row to counts[label, predicted class]."""
    for i in range(len(logits)):
        prediction, max_logit = 0, logits[i, 0]
        for c in range(1, logits.shape[1]):
            prediction = c if logits[i, c] > max_logit else prediction
            max_logit = max(max_logit, logits[i, c])
        counts[labels[i], prediction] += 1


@compile_task_kernel
def step_adam(
    task: int, start: int, stop: int, parameter: ndarray, grad: ndarray,
    first_moment: ndarray, second_moment: ndarray, lr: float, weight_decay: float, step_count: int,
) -> None:  # fmt: skip
    """Apply step number `step_count` of Adam with L2 weight decay, to flat arrays."""
    step_size, decay = np.float32(lr / (1 - ADAM_BETA1**step_count)), np.float32(weight_decay)
    bias_correction = np.float32((1 - ADAM_BETA2**step_count) ** -0.5)
    for index in range(start, stop):
        i = np.uint64(index)  # An unsigned index needs no wraparound test, so the loop vectorises.
        gradient = grad[i] + decay * parameter[i]
        first = np.float32(ADAM_BETA1) * first_moment[i] + np.float32(1 - ADAM_BETA1) * gradient
        second = np.float32(ADAM_BETA2) * second_moment[i] + np.float32(1 - ADAM_BETA2) * gradient * gradient
        first_moment[i], second_moment[i] = first, second
        parameter[i] -= step_size * first / (np.sqrt(second) * bias_correction + np.float32(ADAM_EPSILON))


@compile_task_kernel
def sum_partials(task: int, start: int, stop: int, partials: ndarray, out: ndarray) -> None:
    """out = the sum of partials [parts, elements], in the order of the parts."""
    for index in range(start, stop):
        out[np.uint64(index)] = partials[0, np.uint64(index)]
    for part in range(1, len(partials)):
        for index in range(start, stop):
            out[np.uint64(index)] += partials[part, np.uint64(index)]
