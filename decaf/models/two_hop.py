"""H2GCN's normalised matrix of the node pairs at distance exactly two."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from decaf import ops
from decaf.memory import estimate_two_hop_bytes
from decaf.ops.first_order import FirstOrderFunction
from decaf.ops.numba_kernels.structure import compute_two_hop_bits


def compute_inverse_sqrt(degrees: Tensor) -> Tensor:
    """Return degrees^(−1/2), and 0 for degree 0."""
    return degrees.clamp(min=1).rsqrt() * (degrees > 0)


def compute_two_hop_pairs(adjacency: sp.csr_array) -> sp.csr_array:
    """Return the boolean matrix [nodes, nodes] of the pairs at distance exactly two."""
    within_one_hop = adjacency + sp.eye_array(adjacency.shape[0], dtype=bool, format="csr")
    return (adjacency @ adjacency).sorted_indices() > within_one_hop


class _SymmetricBitProduct(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, h: Tensor, words: Tensor, rows: Tensor | None) -> Tensor:
        ctx.words, ctx.rows = words, rows
        return ops.bit_matmul(words, h, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.rows is not None:
            grad = grad.new_zeros(ctx.words.shape[1], grad.shape[1]).index_add_(0, ctx.rows, grad)
        return ops.bit_matmul(ctx.words, grad), None, None


class TwoHop:
    """N2 on a device: as CSR, or as one bit a pair if that is smaller (Tolokers has 46 million)."""

    def __init__(self, adjacency: sp.csr_array, device: torch.device) -> None:
        bit_bytes, csr_bytes = estimate_two_hop_bytes(adjacency)
        self.pairs: ops.CSRMatrix | Tensor
        if bit_bytes < csr_bytes:
            words = compute_two_hop_bits(
                adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32)
            )
            degrees = np.bitwise_count(words).sum(0, dtype=np.float32)
            self.pairs = torch.from_numpy(words.view(np.int32)).to(device)
        else:
            pairs = compute_two_hop_pairs(adjacency)
            degrees = np.diff(pairs.indptr).astype(np.float32)
            self.pairs = ops.CSRMatrix.from_scipy(pairs, device)
        self.scale = compute_inverse_sqrt(torch.from_numpy(degrees).to(device))

    def propagate(self, h: Tensor, rows: Tensor | None = None) -> Tensor:
        """Return (N2 h)[rows] for `h` [nodes, width]."""
        if isinstance(self.pairs, ops.CSRMatrix):
            return ops.spmm(self.pairs, h, rows, self.scale)
        scale = self.scale[:, None]
        return _SymmetricBitProduct.apply(h * scale, self.pairs, rows) * ops.select_rows(scale, rows)
