"""The sparse matrix type of every backend."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from decaf.caching import get_or_compute

T = TypeVar("T")


class TransposedStructure(NamedTuple):
    """The sparsity structure of a transpose.

    Attributes:
        indptr: int64 [columns + 1].
        indices: int32 [entries], the original row of each entry.
        permutation: int64 [entries], the original index of each entry.
    """

    indptr: Tensor
    indices: Tensor
    permutation: Tensor


@dataclass(frozen=True, eq=False)
class CSRMatrix:
    """A constant CSR matrix. In an adjacency matrix, entry (i, j) is the edge j → i.

    Attributes:
        indptr: int64 [rows + 1].
        indices: int32 [entries].
        column_count: the number of columns.
        weights: float32 [entries], or None if every entry is 1. An edge of weight 0 is absent. The
            torch and Triton backends remove edges that way, so that no shape depends on device data.
        structure_cache: values derived from `indptr` and `indices`, shared by matrices that share those.
    """

    indptr: Tensor
    indices: Tensor
    column_count: int
    weights: Tensor | None = None
    structure_cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array, device: torch.device) -> CSRMatrix:
        """Copy `matrix` to `device`."""

        def copy_array(array: np.ndarray, dtype: torch.dtype) -> Tensor:
            return torch.tensor(array, dtype=dtype).to(device)

        indptr, indices = copy_array(matrix.indptr, torch.int64), copy_array(matrix.indices, torch.int32)
        weights = None if (matrix.data == 1).all() else copy_array(matrix.data, torch.float32)
        return cls(indptr, indices, matrix.shape[1], weights)

    @property
    def shape(self) -> tuple[int, int]:
        return self.indptr.shape[0] - 1, self.column_count

    def replace_weights(self, weights: Tensor | None) -> CSRMatrix:
        """Return a matrix with `weights` [entries] that shares this structure and its cached values."""
        return CSRMatrix(self.indptr, self.indices, self.column_count, weights, self.structure_cache)

    def get_structure_value(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the cached result of `compute`, which must depend on the structure and not on `weights`."""
        return get_or_compute(self.structure_cache, key, compute)

    @property
    def entry_rows(self) -> Tensor:
        """The row of each entry, int64 [entries]."""
        return self.get_structure_value(
            "entry_rows", lambda: torch.repeat_interleave(self.indptr.diff(), output_size=len(self.indices))
        )

    @property
    def transposed_structure(self) -> TransposedStructure:
        """The structure of the transpose, computed once and without host synchronisation."""
        return self.get_structure_value("transposed_structure", self._transpose_structure)

    def _transpose_structure(self) -> TransposedStructure:
        columns, permutation = self.indices.sort(stable=True)
        boundaries = torch.arange(self.column_count + 1, dtype=columns.dtype, device=columns.device)
        indptr = torch.searchsorted(columns, boundaries)
        return TransposedStructure(indptr, self.entry_rows.int()[permutation], permutation)

    @cached_property
    def transposed(self) -> CSRMatrix:
        """The transpose. Its structure is shared; its permuted weights are cached on this matrix only."""
        indptr, indices, permutation = self.transposed_structure
        structure = self.get_structure_value("transposed", lambda: CSRMatrix(indptr, indices, self.shape[0]))
        return structure if self.weights is None else structure.replace_weights(self.weights[permutation])

    def compute_row_sums(self) -> Tensor:
        """Return the sum of each row, float32 [rows]."""
        if self.weights is None:
            return self.indptr.diff().float()
        return self.weights.new_zeros(self.shape[0]).index_add_(0, self.entry_rows, self.weights)

    def __getitem__(self, rows: Tensor) -> CSRMatrix:
        """Return the submatrix of `rows`. Synchronises with the device, so a step must not call it."""
        lengths = self.indptr.diff()[rows]
        indptr = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        shifts = torch.repeat_interleave(self.indptr[rows] - indptr[:-1], lengths)
        entries = shifts + torch.arange(len(shifts), device=rows.device)
        weights = None if self.weights is None else self.weights[entries]
        return CSRMatrix(indptr, self.indices[entries], self.column_count, weights)

    def to_dense(self) -> Tensor:
        """Return the matrix as a dense float32 tensor."""
        dense = torch.zeros(self.shape, device=self.indices.device)
        dense[self.entry_rows, self.indices] = 1.0 if self.weights is None else self.weights
        return dense
