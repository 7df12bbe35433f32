"""Inputs and comparisons for the operator tests."""

import numpy as np
import scipy.sparse as sp
import torch

from decaf import ops
from tests.fixtures import assert_all_close, compute_with_gradients


def create_parameter(*shape, scale=1.0, device="cpu"):
    return (scale * torch.randn(shape)).to(device).requires_grad_()


def create_skewed_matrix(row_count, column_count, device="cpu", weighted=False):
    """A directed pattern with power-law row and column lengths, some of them 0, and no diagonal."""
    rng = np.random.default_rng(0)
    rows, columns = (
        rng.permutation(size)[(0.9 * size * rng.random(12 * row_count) ** 3).astype(int)]
        for size in (row_count, column_count)
    )
    rows, columns = rows[rows != columns], columns[rows != columns]
    matrix = sp.csr_array((np.ones(len(rows)), (rows, columns)), shape=(row_count, column_count))
    matrix.data = rng.standard_normal(matrix.nnz) if weighted else np.ones(matrix.nnz)
    return ops.CSRMatrix.from_scipy(matrix, torch.device(device))


def create_edgeless_matrix(node_count, device="cpu"):
    return ops.CSRMatrix.from_scipy(sp.csr_array((node_count, node_count)), torch.device(device))


def assert_matches_torch(backend_name, function, *inputs, tolerance=2e-5):
    """Compare the output of `function()` and its gradients for `inputs` with the torch backend's."""
    with ops.use_backend("torch"):
        expected = compute_with_gradients(function, inputs)
    with ops.use_backend(backend_name):
        actual = compute_with_gradients(function, inputs)
    assert_all_close(actual, expected, tolerance)
    return actual
