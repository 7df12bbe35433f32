"""Operators that gate, drop and flip edges."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy

from decaf.ops.csr import CSRMatrix
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.numba_backend.arrays import (
    allocate_array,
    get_structure_arrays,
    sum_partials,
    to_array,
    to_index_array,
)
from decaf.ops.numba_backend.transpose import mark_temporary
from decaf.ops.numba_kernels import gates as gate_kernels
from decaf.ops.numba_kernels import structure as structure_kernels
from decaf.ops.numba_kernels.compile import Kernel
from decaf.ops.numba_kernels.thread_pool import count_tasks, run_tasks
from decaf.ops.torch_backend import derive_key

# The cost of one gate, in multiply-adds of a dense product.
_GATE_COST = 64


class _EdgeGates(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, edges: CSRMatrix) -> Tensor:
        ctx.structure, ctx.node_count, gates = (
            get_structure_arrays(edges),
            edges.column_count,
            allocate_array(len(edges.indices)),
        )
        task_count = count_tasks(_GATE_COST * len(gates))
        run_tasks(
            gate_kernels.compute_gates, task_count, ctx.node_count, *ctx.structure, to_array(scores), gates
        )
        ctx.save_for_backward(result := from_numpy(gates))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        gates = to_array(ctx.saved_tensors[0])
        task_count = count_tasks(_GATE_COST * len(gates), len(gates) // (4 * ctx.node_count))
        partials = np.zeros((task_count, ctx.node_count, 2), np.float32)
        run_tasks(
            gate_kernels.backpropagate_gates,
            task_count,
            ctx.node_count,
            *ctx.structure,
            gates,
            to_array(grad),
            partials,
        )
        return from_numpy(sum_partials(partials)), None


def compute_edge_gates(edges: CSRMatrix, scores: Tensor) -> Tensor:
    return _EdgeGates.apply(scores, edges)


def _rebuild_structure(edges: CSRMatrix, kernel: Kernel, extra_capacity: int, *arguments: Any) -> CSRMatrix:
    indptr, indices = (
        torch.empty_like(edges.indptr),
        edges.indices.new_empty(len(edges.indices) + extra_capacity),
    )
    kernel(*get_structure_arrays(edges), *arguments, indptr.numpy(), indices.numpy())
    return mark_temporary(CSRMatrix(indptr, indices[: int(indptr[-1])], edges.column_count))


def drop_edges(edges: CSRMatrix, rate: float, seed: Tensor) -> CSRMatrix:
    return _rebuild_structure(edges, structure_kernels.drop_entries, 0, float(rate), int(derive_key(seed)))


def flip_edges(edges: CSRMatrix, sources: Tensor) -> CSRMatrix:
    return _rebuild_structure(edges, structure_kernels.flip_entries, sources.numel(), to_index_array(sources))
