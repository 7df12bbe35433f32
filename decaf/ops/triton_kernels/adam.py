"""Adam in one launch for up to 16 parameters."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import accumulate

import torch
import triton.language as tl
from torch import Tensor

from decaf.ops import constants
from decaf.ops.triton_kernels.launch import count_blocks, define_kernel, is_present, launch_kernel, to_pointer

_BETA1, _BETA2 = tl.constexpr(constants.ADAM_BETA1), tl.constexpr(constants.ADAM_BETA2)
_LOG_BETA1, _LOG_BETA2 = (tl.constexpr(math.log(beta.value)) for beta in (_BETA1, _BETA2))
_EPSILON = tl.constexpr(constants.ADAM_EPSILON)
_GROUP_SIZE, _BLOCK = 16, 1024


@define_kernel
def adam_kernel(
    layout: tl.tensor, first_moments: tl.tensor, second_moments: tl.tensor, step_counts: tl.tensor,
    parameters: tl.tuple, grads: tl.tuple, lr: float, weight_decay: float,
    GROUP_SIZE: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Update one block of one parameter, unless its gradient is null."""
    block = tl.program_id(0).to(tl.int64)
    index = tl.sum((tl.load(layout + tl.arange(0, GROUP_SIZE)) <= block).to(tl.int32), 0) - 1
    parameter, grad = parameters[0], grads[0]
    for candidate in tl.static_range(1, GROUP_SIZE):
        if index == candidate:
            parameter, grad = parameters[candidate], grads[candidate]
    if is_present(grad):
        offsets = (block - tl.load(layout + index)) * BLOCK + tl.arange(0, BLOCK)
        mask = offsets < tl.load(layout + GROUP_SIZE + index)
        state_offsets = block * BLOCK + tl.arange(0, BLOCK)
        step_count = tl.load(step_counts + block) + 1
        values = tl.load(parameter + offsets, mask, 0.0)
        grads_with_decay = tl.load(grad + offsets, mask, 0.0) + weight_decay * values
        first = _BETA1 * tl.load(first_moments + state_offsets) + (1 - _BETA1) * grads_with_decay
        second = _BETA2 * tl.load(second_moments + state_offsets)
        second += (1 - _BETA2) * grads_with_decay * grads_with_decay
        # 1 − β^t cancels for small t, so it is computed in float64.
        first_correction = (1 - tl.exp(step_count.to(tl.float64) * _LOG_BETA1)).to(tl.float32)
        second_correction = (1 - tl.exp(step_count.to(tl.float64) * _LOG_BETA2)).to(tl.float32)
        values -= lr / first_correction * first / (tl.sqrt(second / second_correction) + _EPSILON)
        # Every warp must read the step count before one of them overwrites it.
        tl.debug_barrier()
        tl.store(step_counts + block, step_count)
        tl.store(first_moments + state_offsets, first)
        tl.store(second_moments + state_offsets, second)
        tl.store(parameter + offsets, values, mask)


class _ParameterGroup:
    """The state of up to `_GROUP_SIZE` parameters, each padded to whole blocks.

    Attributes:
        layout: int64 [2, _GROUP_SIZE], the first block and the element count of each parameter.
        step_counts: int32 [blocks]. One count per block means that no program reads another's state.
    """

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters, device = parameters, parameters[0].device
        sizes = [parameter.numel() for parameter in parameters] + [0] * (_GROUP_SIZE - len(parameters))
        *first_blocks, block_count = accumulate((count_blocks(size, _BLOCK) for size in sizes), initial=0)
        self.layout = torch.tensor([first_blocks, sizes], device=device)
        self.first_moments = torch.zeros(block_count, _BLOCK, dtype=torch.float32, device=device)
        self.second_moments = torch.zeros_like(self.first_moments)
        self.step_counts = torch.zeros(block_count, dtype=torch.int32, device=device)

    def step(self, lr: float, weight_decay: float) -> None:
        updated = [parameter for parameter in self.parameters if parameter.grad is not None]
        if not updated:
            return
        padding = [None] * (_GROUP_SIZE - len(self.parameters))
        grads = [parameter.grad for parameter in self.parameters]
        launch_kernel(
            adam_kernel, (self.step_counts.shape[0],),
            self.layout, self.first_moments, self.second_moments, self.step_counts,
            tuple(map(to_pointer, [*self.parameters, *padding])), tuple(map(to_pointer, [*grads, *padding])),
            lr, weight_decay, GROUP_SIZE=_GROUP_SIZE, BLOCK=_BLOCK,
        )  # fmt: skip
        for parameter in updated:
            parameter.grad = None
        torch.autograd.graph.increment_version(updated)


class Adam:
    """Adam with L2 weight decay. All state is in device tensors that `step` updates in place."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        self.parameters, self.lr, self.weight_decay = list(parameters), lr, weight_decay
        for index, parameter in enumerate(self.parameters):
            if not parameter.is_contiguous():
                raise ValueError(f"parameters[{index}] must be contiguous, got strides {parameter.stride()}.")
        starts = range(0, len(self.parameters), _GROUP_SIZE)
        self.groups = [_ParameterGroup(self.parameters[start : start + _GROUP_SIZE]) for start in starts]

    def step(self) -> None:
        """Update the parameters that have a gradient, and set their gradients to None."""
        for group in self.groups:
            group.step(float(self.lr), float(self.weight_decay))
