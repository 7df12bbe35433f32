"""The operators on Numba kernels, for float32 on a CPU. `decaf.ops.functional` validates their shapes."""

from decaf.ops.numba_backend.attention import graph_attention
from decaf.ops.numba_backend.dense import batched_matvec, compute_gram_matrix, matmul
from decaf.ops.numba_backend.edges import compute_edge_gates, drop_edges, flip_edges
from decaf.ops.numba_backend.optimizer import Adam
from decaf.ops.numba_backend.pointwise import (
    bias_relu_dropout,
    compute_confusion_matrix,
    cross_entropy,
    dropout,
    mean_cosine_similarity,
)
from decaf.ops.numba_backend.sparse import bit_matmul, spmm
from decaf.ops.torch_backend import sample_uniform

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
    "matmul",
    "mean_cosine_similarity",
    "sample_uniform",
    "spmm",
]
