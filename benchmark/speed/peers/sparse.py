"""Sparse products in plain torch, with the transpose for the backward pass computed once."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional

from benchmark.speed.peers.model import create_csr_tensor

# On the CPU, `embedding_bag` is a faster CSR product than `torch.mm`. CUDA uses cuSPARSE.
EMBEDDING_BAG_DEVICE_TYPES = ("cpu",)


class SparsityPattern:
    """The 32-bit CSR indices of `matrix` on `device`."""

    def __init__(self, matrix: sp.csr_array, device: torch.device) -> None:
        self.shape = matrix.shape
        self.indptr, self.indices = (
            torch.tensor(array, dtype=torch.int32, device=device) for array in (matrix.indptr, matrix.indices)
        )

    def to_tensor(self, values: Tensor) -> Tensor:
        """Return the CSR tensor with `values` [entries]."""
        return create_csr_tensor(self.indptr, self.indices, values, self.shape)

    def multiply(self, values: Tensor, h: Tensor) -> Tensor:
        """Multiply the matrix with `values` [entries] by `h` [columns, width]."""
        if h.device.type not in EMBEDDING_BAG_DEVICE_TYPES:
            return self.to_tensor(values) @ h.contiguous()
        return functional.embedding_bag(
            self.indices, h.detach().contiguous(), self.indptr,
            mode="sum", per_sample_weights=values.detach(), include_last_offset=True,
        )  # fmt: skip


class SparseOperator:
    """The multiplication by `matrix`, or by a matrix with its pattern and differentiable values."""

    def __init__(self, matrix: sp.csr_array, device: torch.device) -> None:
        entry_numbers = np.arange(matrix.nnz, dtype=np.int32)
        transpose = sp.csr_array((entry_numbers, matrix.indices, matrix.indptr), matrix.shape).T.tocsr()
        self.pattern, self.transposed_pattern = (
            SparsityPattern(matrix, device),
            SparsityPattern(transpose, device),
        )
        self.permutation = torch.tensor(transpose.data, device=device)
        self.values = torch.tensor(matrix.data, dtype=torch.float32, device=device)
        self.transposed_values = self.values.index_select(0, self.permutation)

    def __call__(self, h: Tensor, values: Tensor | None = None) -> Tensor:
        """Return the product [rows, width] with `h` [columns, width], using `values` [entries] if given."""
        return _SparseProduct.apply(self, h, values)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: SparseOperator, h: Tensor, values: Tensor | None) -> Tensor:
        ctx.operator = operator
        ctx.save_for_backward(h, values)
        return operator.pattern.multiply(operator.values if values is None else values, h)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor | None]:
        operator, (h, values), gradient = ctx.operator, ctx.saved_tensors, gradient.contiguous()
        if values is None:
            return None, operator.transposed_pattern.multiply(operator.transposed_values, gradient), None
        h_gradient = operator.transposed_pattern.multiply(
            values.index_select(0, operator.permutation), gradient
        )
        sampled = torch.sparse.sampled_addmm(
            operator.pattern.to_tensor(operator.values), gradient, h.T, beta=0
        )
        return None, h_gradient, sampled.values()
