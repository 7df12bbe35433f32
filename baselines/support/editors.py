"""EERM's graph editors, in an exact sparse form that stores no n × n matrix."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from baselines.support.editor_memory import compute_slot_count
from baselines.support.editor_torch import BETA1, BETA2, WEIGHT_DECAY, AdamWStep, TorchEditors
from decaf import ops
from decaf.models import DeviceGraph


def _get_backend_class(device: torch.device) -> type[TorchEditors]:
    backend_name = ops.get_backend_name(device)
    if backend_name == "numba":
        from baselines.support.editor_numba import NumbaEditors

        return NumbaEditors
    if backend_name == "triton":
        from baselines.support.editor_triton import TritonEditors

        return TritonEditors
    return TorchEditors


class Editors:
    """The editors of one graph. Editor k has logits B, initially 0, and P is the softmax of each column of B.

    On the torch and Triton backends, `draw` and `reinforce` can be captured in a CUDA graph: all state is in
    tensors that are updated in place, and no value is read on the host.

    Args:
        editor_count: the number of editors.
        view: the graph, which determines the number of nodes and the device.
        flip_count: the number of edges into each node that an editor flips, capped at the number of nodes.
        lr: the learning rate of AdamW.
        max_step_count: the number of steps after which `reinforce` has no effect. It determines the memory.

    Attributes:
        step_count: int64 [], the number of steps taken.
        backend: the logits and their optimizer state.
    """

    def __init__(
        self, editor_count: int, view: DeviceGraph, flip_count: int, lr: float, max_step_count: int
    ) -> None:
        self.lr, self.max_step_count = lr, max_step_count
        self.flip_count = min(flip_count, view.num_nodes)
        self.step_count = torch.zeros((), dtype=torch.int64, device=view.device)
        slot_count = compute_slot_count(view.num_nodes, flip_count, max_step_count)
        self.backend = _get_backend_class(view.device)(editor_count, view.num_nodes, slot_count, view.device)

    def draw(self, seed: Tensor) -> Tensor:
        """Sample, for each editor and node i, distinct sources without replacement, weighted by row i of P.

        Args:
            seed: int64 [], on the graph's device.

        Returns:
            int64 [editors, nodes, flips].
        """
        return self.backend.draw(self.flip_count, seed)

    def reinforce(self, sources: Tensor, reward: Tensor) -> None:
        """Take one AdamW step on −reward · Σ_i (Σ_j B[j, i] − log Σ_l exp B[l, i]), for j in sources[i].

        The step is skipped if `reward` is not finite, or if `max_step_count` steps have been taken.

        Args:
            sources: int64 [editors, nodes, flips], as `draw` returns.
            reward: float32 [].
        """
        is_enabled = (self.step_count < self.max_step_count) & reward.isfinite()
        step_number = self.step_count + 1
        step = AdamWStep(
            is_enabled=is_enabled,
            step_size=-self.lr / (step_number * math.log(BETA1)).expm1(),
            denominator_scale=(-(step_number * math.log(BETA2)).expm1()).rsqrt(),
            decay_factor=1 - self.lr * WEIGHT_DECAY,
        )
        self.backend.update(sources.contiguous(), reward.detach(), step)
        self.step_count += is_enabled
