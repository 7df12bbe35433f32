"""The losses of MinCutPool (Bianchi et al., ICML 2020).

S [nodes, clusters] is the soft assignment, Â the normalised adjacency, and Δ the diagonal of Â's row sums.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy

from baselines.support import mincut_kernels as kernels
from decaf import ops
from decaf.models import DeviceGraph
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.numba_backend.arrays import allocate_array, sum_partials, to_array
from decaf.ops.numba_backend.dense import multiply_arrays
from decaf.ops.numba_kernels.thread_pool import MEMORY_COST, count_tasks, run_tasks


class _QuadraticForms(FirstOrderFunction):
    """tr(SᵀÂS), tr(SᵀΔS) and SᵀS. Â is symmetric, so the gradient needs no second propagation."""

    @staticmethod
    def forward(ctx: Any, s: Tensor, view: DeviceGraph) -> tuple[Tensor, ...]:
        propagated, weighted = view.propagate(s), s * view.normalised_degrees[:, None]
        ctx.save_for_backward(s, propagated, weighted)
        return (s * propagated).sum(), (s * weighted).sum(), ops.compute_gram_matrix(s)

    @staticmethod
    def backward(
        ctx: Any, association_grad: Tensor, volume_grad: Tensor, gram_grad: Tensor
    ) -> tuple[Tensor, None]:
        s, propagated, weighted = ctx.saved_tensors
        grad = ops.matmul(s, gram_grad + gram_grad.T)
        return grad.addcmul_(propagated, 2 * association_grad).addcmul_(weighted, 2 * volume_grad), None


class _FusedQuadraticForms(FirstOrderFunction):
    """`_QuadraticForms` on Numba kernels, together with the linear map and the softmaxes before it."""

    @staticmethod
    def forward(
        ctx: Any, z: Tensor, weight: Tensor, bias: Tensor, view: DeviceGraph, double_softmax: bool
    ) -> tuple[Tensor, ...]:
        probabilities = multiply_arrays(to_array(z), to_array(weight))
        node_count, cluster_count = probabilities.shape
        s = allocate_array(node_count, cluster_count) if double_softmax else probabilities
        ctx.tasks = count_tasks(4 * MEMORY_COST * s.size), node_count
        run_tasks(
            kernels.compute_assignment(cluster_count),
            *ctx.tasks,
            probabilities,
            to_array(bias),
            double_softmax,
            s,
        )
        operands = s, to_array(view.propagate(from_numpy(s))), to_array(view.normalised_degrees)
        traces = np.empty((ctx.tasks[0], 2))
        run_tasks(kernels.compute_traces(cluster_count), *ctx.tasks, *operands, traces)
        ctx.save_for_backward(z, weight)
        ctx.s, ctx.operands = s, (probabilities, double_softmax, *operands)
        return *(z.new_full((), trace) for trace in traces.sum(0).tolist()), ops.compute_gram_matrix(
            from_numpy(s)
        )

    @staticmethod
    def backward(
        ctx: Any, association_grad: Tensor, volume_grad: Tensor, gram_grad: Tensor
    ) -> tuple[Tensor | None, ...]:
        z, weight = ctx.saved_tensors
        grad = multiply_arrays(ctx.s, to_array(gram_grad + gram_grad.T))
        bias_grads = allocate_array(ctx.tasks[0], cluster_count := grad.shape[1])
        arguments = *ctx.operands, float(association_grad), float(volume_grad), grad, bias_grads
        run_tasks(kernels.backpropagate_assignment(cluster_count), *ctx.tasks, *arguments)
        z_grad, weight_grad = (
            multiply_arrays(grad, to_array(weight.T)),
            multiply_arrays(to_array(z), grad, transpose_a=True),
        )
        return *map(from_numpy, (z_grad, weight_grad, sum_partials(bias_grads))), None, None


def compute_mincut_losses(
    view: DeviceGraph, z: Tensor, weight: Tensor, bias: Tensor, double_softmax: bool
) -> tuple[Tensor, Tensor]:
    """Return the cut loss −tr(SᵀÂS) / tr(SᵀΔS) and the orthogonality loss ‖SᵀS / ‖SᵀS‖ − I / √clusters‖.

    Args:
        view: a graph without edits or gates.
        z: [nodes, width]. S is softmax(z weight + bias).
        weight: [width, clusters].
        bias: [clusters].
        double_softmax: whether to apply softmax a second time.
    """
    if weight.shape != (expected_shape := (z.shape[1], *bias.shape)):
        raise ValueError(f"weight must have shape {list(expected_shape)}, not {list(weight.shape)}.")
    cluster_count = weight.shape[1]
    if ops.get_backend_name(z.device) == "numba" and cluster_count <= kernels.MAX_CLUSTER_COUNT:
        association, volume, gram = _FusedQuadraticForms.apply(z, weight, bias, view, bool(double_softmax))
    else:
        s = ops.linear(z, weight, bias).softmax(1)
        association, volume, gram = _QuadraticForms.apply(s.softmax(1) if double_softmax else s, view)
    balanced_gram = torch.eye(cluster_count, device=z.device) / cluster_count**0.5
    return -association / volume, torch.linalg.norm(gram / torch.linalg.norm(gram) - balanced_gram)
