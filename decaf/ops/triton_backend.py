"""The operators on Triton kernels and cuBLAS, for float32 on CUDA. `decaf.ops.functional` documents them.

An operator synchronises with the host only on its first eager call for a sparsity structure or a `rows`
tensor, so later calls can be captured in a CUDA graph.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from decaf.ops import torch_backend
from decaf.ops.csr import CSRMatrix
from decaf.ops.torch_backend import compute_gram_matrix, matmul
from decaf.ops.triton_kernels.activation import BiasReluDropout, Dropout
from decaf.ops.triton_kernels.adam import Adam
from decaf.ops.triton_kernels.attention import GraphAttention
from decaf.ops.triton_kernels.dense import BatchedMatvec, bit_matmul
from decaf.ops.triton_kernels.edits import drop_edges, flip_edges
from decaf.ops.triton_kernels.gates import EdgeGates
from decaf.ops.triton_kernels.launch import to_pointer
from decaf.ops.triton_kernels.losses import (
    ScalarLoss,
    compute_confusion_matrix,
    cross_entropy_kernel,
    mean_cosine_kernel,
)
from decaf.ops.triton_kernels.sampling import sample_gumbel, sample_uniform
from decaf.ops.triton_kernels.spmm import SpMM
from decaf.ops.triton_kernels.traversal import get_row_positions

__all__ = [
    "Adam",
    "batched_matvec",
    "bias_relu_dropout",
    "bit_matmul",
    "compute_confusion_matrix",
    "compute_edge_gates",
    "compute_gram_matrix",
    "cross_entropy",
    "drop_edges",
    "dropout",
    "flip_edges",
    "graph_attention",
    "linear",
    "matmul",
    "mean_cosine_similarity",
    "sample_gumbel",
    "sample_uniform",
    "spmm",
]


def _compute_rows(
    compute: Callable[[Tensor | None, int], Tensor], rows: Tensor | None, row_count: int
) -> Tensor:
    """Call `compute(positions, output_row_count)` for `rows`, or for all rows if they may repeat."""
    if rows is None:
        return compute(None, row_count)
    positions = get_row_positions(rows, row_count)
    # The gradient of indexing sorts its indices, where that of index_select adds atomically.
    return compute(None, row_count)[rows] if positions is None else compute(positions, rows.shape[0])


def linear(x: CSRMatrix | Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if isinstance(x, CSRMatrix):
        return SpMM.apply(weight, None, bias, x, None, False, None, x.shape[0])
    return torch.addmm(bias, x, weight)


def spmm(
    matrix: CSRMatrix,
    h: Tensor,
    rows: Tensor | None = None,
    scale: Tensor | None = None,
    loops: bool = False,
    gates: Tensor | None = None,
) -> Tensor:
    return _compute_rows(partial(SpMM.apply, h, gates, None, matrix, scale, loops), rows, matrix.shape[0])


def batched_matvec(matrices: Tensor, vectors: Tensor) -> Tensor:
    return BatchedMatvec.apply(matrices, vectors.expand(matrices.shape[0], matrices.shape[2]))


def graph_attention(
    edges: CSRMatrix,
    h: Tensor,
    attention: Tensor,
    rows: Tensor | None = None,
    loops: bool = True,
    gates: Tensor | None = None,
) -> Tensor:
    _, channel_count, head_count = attention.shape
    if h.shape[1] != channel_count * head_count:
        h = h[:, :, None].expand(-1, -1, head_count).flatten(1)
    compute = partial(GraphAttention.apply, h, attention, gates, edges, loops, torch.is_grad_enabled())
    return _compute_rows(compute, rows, edges.shape[0])


def compute_edge_gates(edges: CSRMatrix, scores: Tensor) -> Tensor:
    return EdgeGates.apply(scores, edges)


def bias_relu_dropout(z: Tensor, bias: Tensor, rate: float = 0.0) -> Tensor:
    return BiasReluDropout.apply(z, bias, float(rate))


def dropout(h: Tensor, rate: float) -> Tensor:
    return Dropout.apply(h, float(rate)) if rate else h


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    if weights.requires_grad:
        return torch_backend.cross_entropy(logits, labels, weights)
    return ScalarLoss.apply(
        logits, cross_entropy_kernel, to_pointer(labels, torch.int64), to_pointer(weights)
    )


def mean_cosine_similarity(a: Tensor, target: Tensor) -> Tensor:
    return ScalarLoss.apply(a, mean_cosine_kernel, to_pointer(target.detach().expand_as(a)))
