"""The optimizer."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor

from decaf.ops.numba_backend.arrays import to_array
from decaf.ops.numba_kernels.pointwise import step_adam
from decaf.ops.numba_kernels.thread_pool import MEMORY_COST, count_tasks, run_tasks


class Adam:
    """Adam with L2 weight decay. `lr` and `weight_decay` may be reassigned between steps."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        self.parameters, self.lr, self.weight_decay = list(parameters), lr, weight_decay
        self._step_counts = [0] * len(self.parameters)
        self._arrays = [
            (
                parameter.detach().view(-1).numpy(),
                *torch.zeros(2, parameter.numel(), dtype=torch.float32).numpy(),
            )
            for parameter in self.parameters
        ]

    def step(self) -> None:
        """Update the parameters that have a gradient, and set their gradients to None."""
        rates = float(self.lr), float(self.weight_decay)
        for index, parameter in enumerate(self.parameters):
            if (grad := parameter.grad) is not None:
                self._step_counts[index] += 1
                values, *moments = self._arrays[index]
                arguments = values, to_array(grad).ravel(), *moments, *rates, self._step_counts[index]
                run_tasks(step_adam, count_tasks(4 * MEMORY_COST * len(values)), len(values), *arguments)
                parameter.grad = None
        # Autograd then rejects a backward pass through a graph that saved the previous values.
        torch.autograd.graph.increment_version(self.parameters)
