"""Activations, losses and the confusion matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, from_numpy

from decaf.ops import torch_backend
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.numba_backend.arrays import (
    allocate_array,
    sum_partials,
    to_array,
    to_index_array,
)
from decaf.ops.numba_kernels import pointwise as kernels
from decaf.ops.numba_kernels.compile import MAX_LANES, Kernel, split_columns
from decaf.ops.numba_kernels.thread_pool import MEMORY_COST, count_tasks, run_tasks

# The cost of a row's logarithm or square root, in multiply-adds of a dense product.
_LOSS_ROW_COST = 512


def _draw_seed() -> int:
    return int(torch.randint(2**62, ()))


class _BiasReluDropout(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, z: Tensor, bias: Tensor, rate: float) -> Tensor:
        out, seed = allocate_array(*z.shape), _draw_seed() if rate else 0
        ctx.rate, ctx.task_count = rate, count_tasks(3 * MEMORY_COST * out.size)
        arguments = to_array(z), to_array(bias), rate, seed, out
        for lanes, *columns in split_columns(out.shape[1]):
            run_tasks(kernels.apply_activation(lanes), ctx.task_count, len(out), *arguments, *columns)
        ctx.save_for_backward(result := from_numpy(out))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out = to_array(ctx.saved_tensors[0])
        z_grad, bias_grads = allocate_array(*out.shape), allocate_array(ctx.task_count, out.shape[1])
        arguments = out, to_array(grad), ctx.rate, z_grad, bias_grads
        for lanes, *columns in split_columns(out.shape[1]):
            run_tasks(kernels.backpropagate_activation(lanes), ctx.task_count, len(out), *arguments, *columns)
        return from_numpy(z_grad), from_numpy(sum_partials(bias_grads)), None


def bias_relu_dropout(z: Tensor, bias: Tensor, rate: float = 0.0) -> Tensor:
    return _BiasReluDropout.apply(z, bias, float(rate))


def _apply_dropout(h: Tensor, rate: float, seed: int) -> Tensor:
    out = allocate_array(*h.shape)
    arguments = count_tasks(3 * MEMORY_COST * out.size), len(out), to_array(h), rate, seed, out
    for lanes, *columns in split_columns(out.shape[1]):
        run_tasks(kernels.apply_dropout(lanes), *arguments, *columns)
    return from_numpy(out)


class _Dropout(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, h: Tensor, rate: float) -> Tensor:
        ctx.rate, ctx.seed = rate, _draw_seed()
        return _apply_dropout(h, rate, ctx.seed)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _apply_dropout(grad, ctx.rate, ctx.seed), None


def dropout(h: Tensor, rate: float) -> Tensor:
    return _Dropout.apply(h, float(rate)) if rate else h


class _FusedLoss(FirstOrderFunction):
    """A scalar whose kernel also computes the gradient of its first argument."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, kernel: Kernel, *constants: ndarray) -> Tensor:
        ctx.values_grad = values_grad = allocate_array(*values.shape)
        losses = np.empty(count_tasks(_LOSS_ROW_COST * len(values_grad) + 4 * MEMORY_COST * values_grad.size))
        run_tasks(kernel, len(losses), len(values_grad), to_array(values), *constants, losses, values_grad)
        return values.new_full((), sum(losses.tolist()))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return from_numpy(ctx.values_grad) * grad, *[None] * (len(ctx.needs_input_grad) - 1)


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    if logits.shape[1] > MAX_LANES or weights.requires_grad:
        return torch_backend.cross_entropy(logits, labels, weights)
    kernel = kernels.compute_cross_entropy(logits.shape[1])
    return _FusedLoss.apply(logits, kernel, to_index_array(labels), to_array(weights))


def mean_cosine_similarity(a: Tensor, target: Tensor) -> Tensor:
    return _FusedLoss.apply(a, kernels.compute_mean_cosine, to_array(target.expand_as(a)))


def compute_confusion_matrix(logits: Tensor, labels: Tensor) -> Tensor:
    counts = labels.new_zeros(logits.shape[1], logits.shape[1])
    kernels.count_predictions(to_array(logits), to_index_array(labels), counts.numpy())
    return counts
