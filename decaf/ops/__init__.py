"""Typed graph operators over three backends: torch (the definition), Numba (CPU) and Triton (CUDA)."""

from decaf.ops.backends import BackendName, Optimizer, get_backend_name, use_backend
from decaf.ops.csr import CSRMatrix
from decaf.ops.functional import (
    batched_matvec,
    bias_relu_dropout,
    bit_matmul,
    compute_confusion_matrix,
    compute_edge_gates,
    compute_gram_matrix,
    create_adam,
    cross_entropy,
    drop_edges,
    dropout,
    flip_edges,
    graph_attention,
    linear,
    matmul,
    mean_cosine_similarity,
    sample_gumbel,
    sample_uniform,
    spmm,
)
from decaf.ops.torch_backend import select_rows

__all__ = [
    "BackendName",
    "CSRMatrix",
    "Optimizer",
    "batched_matvec",
    "bias_relu_dropout",
    "bit_matmul",
    "compute_confusion_matrix",
    "compute_edge_gates",
    "compute_gram_matrix",
    "create_adam",
    "cross_entropy",
    "drop_edges",
    "dropout",
    "flip_edges",
    "get_backend_name",
    "graph_attention",
    "linear",
    "matmul",
    "mean_cosine_similarity",
    "sample_gumbel",
    "sample_uniform",
    "select_rows",
    "spmm",
    "use_backend",
]
