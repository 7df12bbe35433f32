"""The backbones in PyG's layers, with their caches enabled."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmark.speed.peers.model import (
    Layer,
    LibraryModel,
    UnsupportedCaseError,
    add_self_loops,
    bind_parameters,
    create_csr_tensor,
    to_dense_tensor,
)
from decaf.lazy import LazyModule

pyg_nn = LazyModule("torch_geometric.nn")

# With `edge_index`, PyG materialises one message per edge. This many floats take 4 GB.
_MAX_MESSAGE_FLOAT_COUNT = 2**30


class PyGEdgeIndexModel(LibraryModel):
    """Dense features and an `edge_index` tensor."""

    def create_structure(self, matrix: sp.csr_array, message_width: int) -> Tensor:
        """Return the graph argument of a layer that propagates `message_width` columns over `matrix`."""
        if matrix.nnz * message_width > _MAX_MESSAGE_FLOAT_COUNT:
            raise UnsupportedCaseError("messages over 4 GB")
        targets, sources = matrix.tocoo().coords
        return torch.tensor(np.stack([sources, targets]), dtype=torch.int64, device=self.device)

    def _bind_structure(self, layer: nn.Module, matrix: sp.csr_array, message_width: int) -> Layer:
        layer, structure = layer.to(self.device), self.create_structure(matrix, message_width)
        return lambda h: layer(h, structure)

    def create_sgc_layer(self, weight: Tensor, bias: Tensor) -> Layer:
        layer = pyg_nn.SGConv(weight.shape[1], len(weight), K=2, cached=True)
        bind_parameters(layer, {"lin.weight": weight, "lin.bias": bias})
        return self._bind_structure(layer, self.graph.adjacency, weight.shape[1])

    def create_gcn_layer(self, weight: Tensor, bias: Tensor) -> Layer:
        layer = pyg_nn.GCNConv(weight.shape[1], len(weight), cached=True)
        bind_parameters(layer, {"lin.weight": weight, "bias": bias})
        return self._bind_structure(layer, self.graph.adjacency, len(weight))

    def create_gat_layer(self, weight: Tensor, bias: Tensor, target: Tensor, source: Tensor) -> Layer:
        _, head_count, channel_count = target.shape
        # The self-loops are added once, not in every call.
        layer = pyg_nn.GATConv(weight.shape[1], channel_count, head_count, add_self_loops=False)
        bind_parameters(layer, {"lin.weight": weight, "bias": bias, "att_dst": target, "att_src": source})
        return self._bind_structure(layer, add_self_loops(self.graph.adjacency), len(weight))

    def create_sum_layer(self, matrix: sp.csr_array) -> Layer:
        return self._bind_structure(pyg_nn.SimpleConv(), matrix, 2 * len(self.parameters["first.weight"]))


class PyGCSRModel(PyGEdgeIndexModel):
    """Dense features and a CSR adjacency tensor."""

    def create_structure(self, matrix: sp.csr_array, message_width: int = 0) -> Tensor:
        indptr, indices = (
            torch.tensor(array, device=self.device).long() for array in (matrix.indptr, matrix.indices)
        )
        return create_csr_tensor(indptr, indices, to_dense_tensor(matrix.data, self.device), matrix.shape)


class PyGSparseFeatureModel(PyGCSRModel):
    """CSR features and a CSR adjacency tensor."""

    def create_features(self) -> Tensor:
        if not sp.issparse(self.graph.x):
            raise UnsupportedCaseError("dense features")
        return self.create_structure(self.graph.x)

    def create_sgc_layer(self, weight: Tensor, bias: Tensor) -> Layer:
        # `SGConv` needs dense features, so this projects first and propagates in every call.
        propagate = self.create_propagation_layer(add_self_loops(self.graph.adjacency))
        return lambda x: propagate(propagate(functional.linear(x, weight))) + bias
