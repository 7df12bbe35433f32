"""The backbones in DGL's layers."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from benchmark.speed.peers.model import Layer, LibraryModel, UnsupportedCaseError, bind_parameters
from decaf.lazy import LazyModule

dgl, dgl_nn = LazyModule("dgl"), LazyModule("dgl.nn")


class DGLModel(LibraryModel):
    """Dense features and a `DGLGraph` with 32-bit indices."""

    def _create_graph(self, matrix: sp.csr_array) -> Any:
        os.environ.setdefault("DGLBACKEND", "pytorch")
        indptr, indices = (
            torch.tensor(array, dtype=torch.int32) for array in (matrix.indptr, matrix.indices)
        )
        try:
            return dgl.graph(("csr", (indptr, indices, indices[:0])), num_nodes=len(indptr) - 1).to(
                self.device
            )
        except Exception as error:  # A DGL that was built for another torch or device fails in many ways.
            raise UnsupportedCaseError(f"DGL raises {type(error).__name__}") from error

    @cached_property
    def _graph_with_loops(self) -> Any:
        return self._create_graph(self.graph.adjacency).add_self_loop()

    def create_sgc_layer(self, weight: Tensor, bias: Tensor) -> Layer:
        graph, layer = self._graph_with_loops, dgl_nn.SGConv(weight.shape[1], len(weight), k=2, cached=True)
        bind_parameters(layer, {"fc.weight": weight, "fc.bias": bias})
        return lambda h: layer(graph, h)

    def create_gcn_layer(self, weight: Tensor, bias: Tensor) -> Layer:
        graph, layer = self._graph_with_loops, dgl_nn.GraphConv(weight.shape[1], len(weight), weight=False)
        bind_parameters(layer, {"bias": bias})
        return lambda h: layer(graph, h, weight=weight.T)

    def create_gat_layer(self, weight: Tensor, bias: Tensor, target: Tensor, source: Tensor) -> Layer:
        _, head_count, channel_count = target.shape
        graph, layer = self._graph_with_loops, dgl_nn.GATConv(weight.shape[1], channel_count, head_count)
        bind_parameters(layer, {"fc.weight": weight, "bias": bias, "attn_r": target, "attn_l": source})
        return lambda h: layer(graph, h).flatten(1)

    def create_sum_layer(self, matrix: sp.csr_array) -> Layer:
        graph = self._create_graph(matrix)
        return lambda h: dgl.ops.copy_u_sum(graph, h)
