"""A graph on a device, unchanged or with edited edges, gated edges or masked features."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from decaf import ops
from decaf.caching import get_or_compute
from decaf.graph import Graph
from decaf.models.two_hop import TwoHop, compute_inverse_sqrt

# The cost of one stored entry in a sparse product, counted in entries of a dense one.
_SPARSE_COST = 3
# The same for features of at least this density and width, which the CPU multiplies in cache-sized tiles.
_TILED_COST, _TILED_DENSITY, _TILED_WIDTH = 1.4, 0.15, 256


def _is_faster_as_csr(x: np.ndarray) -> bool:
    """Return whether the CPU multiplies the dense features `x` faster in CSR form."""
    return x.shape[1] >= _TILED_WIDTH and int(np.count_nonzero(x)) < 0.5 * x.size


@dataclass(frozen=True, eq=False)
class DeviceGraph:
    """What a backbone runs on. Operators derived from the graph are cached here, never in a layer.

    In the methods, `rows` is int64 [rows] and selects distinct nodes; None selects all.

    Attributes:
        features: [nodes, features].
        edges: the adjacency without self-loops. After an edit it may be directed.
        adjacency: the unedited graph, on the host. H2GCN's two-hop pairs always come from it.
        gates: [entries of `edges`], differentiable factors that are applied after normalisation.
        feature_mask: [features], a factor for each column.
        edited: whether `edges` differ from `adjacency`.
    """

    features: ops.CSRMatrix | Tensor
    edges: ops.CSRMatrix
    adjacency: sp.csr_array
    gates: Tensor | None = None
    feature_mask: Tensor | None = None
    edited: bool = False
    _cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)  # Shared with edited copies.

    @classmethod
    def from_graph(cls, graph: Graph, device: torch.device) -> DeviceGraph:
        """Copy `graph` to `device`."""
        x = graph.x
        if device.type == "cpu" and not sp.issparse(x) and _is_faster_as_csr(x):
            x = sp.csr_array(x)
        features = ops.CSRMatrix.from_scipy(x, device) if sp.issparse(x) else torch.tensor(x, device=device)
        return cls(features, ops.CSRMatrix.from_scipy(graph.adjacency, device), graph.adjacency)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}  # It holds weak references, which cannot be pickled.

    @property
    def num_nodes(self) -> int:
        return self.edges.shape[0]

    @property
    def device(self) -> torch.device:
        return self.edges.indices.device

    def flip_edges(self, sources: Tensor) -> DeviceGraph:
        """Return a copy with the edges j → i toggled, for the distinct j in row i of `sources` [nodes, k]."""
        return replace(self, edges=ops.flip_edges(self._get_unedited_edges(), sources), edited=True)

    def augment(self, edge_rate: float, feature_rate: float, seed: Tensor) -> DeviceGraph:
        """Return a copy without random directed edges and feature columns, each dropped at its rate."""
        edges = ops.drop_edges(self._get_unedited_edges(), edge_rate, seed)
        feature_mask = ops.sample_uniform((self.features.shape[1],), seed + 1) >= feature_rate
        return replace(self, edges=edges, feature_mask=feature_mask.float(), edited=True)

    def gate_edges(self, gates: Tensor) -> DeviceGraph:
        """Return a copy whose edges are multiplied by `gates` [entries of `edges`]."""
        if gates.shape != self.edges.indices.shape:
            raise ValueError(f"`gates` must have shape [{len(self.edges.indices)}], not {list(gates.shape)}.")
        gated = replace(self, gates=gates)
        # Gates do not enter the normalisation.
        vars(gated).update(scale=self.scale, loopless_scale=self.loopless_scale)
        return gated

    def _get_unedited_edges(self) -> ops.CSRMatrix:
        if self.edited or self.gates is not None:
            raise ValueError("Cannot edit a DeviceGraph that is already edited or gated.")
        return self.edges

    @property
    def two_hop(self) -> TwoHop:
        """The normalised matrix of the pairs at distance two in the unedited graph."""
        return get_or_compute(self._cache, "two_hop", lambda: TwoHop(self.adjacency, self.device))

    @cached_property
    def scale(self) -> Tensor:
        """D^(−1/2) [nodes], from in-degrees that count a self-loop."""
        return (self.edges.compute_row_sums() + 1).rsqrt()

    @cached_property
    def loopless_scale(self) -> Tensor:
        """D^(−1/2) [nodes] without self-loops, and 0 for a node without edges."""
        return compute_inverse_sqrt(self.edges.compute_row_sums())

    @cached_property
    def normalised_degrees(self) -> Tensor:
        """The row sums [nodes] of Â."""
        return self.propagate(torch.ones(self.num_nodes, 1, device=self.device))[:, 0]

    def replace_isolated_rows(self, values: Tensor, replacements: Tensor, rows: Tensor | None) -> Tensor:
        """Return `values` [rows, width], with the rows of nodes without edges taken from `replacements`."""
        return torch.where(ops.select_rows(self.loopless_scale, rows)[:, None] > 0, values, replacements)

    def propagate(self, h: Tensor, rows: Tensor | None = None, loops: bool = True) -> Tensor:
        """Return (Â h)[rows] for `h` [nodes, width], with Â symmetrically normalised, with `loops` or not."""
        scale = self.scale if loops else self.loopless_scale
        return ops.spmm(self.edges, h, rows, scale, loops, self.gates)

    def select_features(self, rows: Tensor | None) -> ops.CSRMatrix | Tensor:
        """Return X[rows], which is cached for as long as `rows` lives."""
        return self._select_cached_rows("features", self.features, rows)

    def _select_cached_rows(self, name: Hashable, matrix: Any, rows: Tensor | None) -> Any:
        if rows is None:
            return matrix
        selections = get_or_compute(self._cache, (name, "rows"), WeakTensorKeyDictionary)
        if rows not in selections:
            selections[rows] = matrix[rows]
        return selections[rows]

    def project(self, weight: Tensor) -> Tensor:
        """Return X W [nodes, width] for `weight` [features, width]."""
        return ops.matmul(self.features, self.mask_weight(weight))

    def mask_weight(self, weight: Tensor) -> Tensor:
        """Apply `feature_mask` to the rows of `weight`, which is equivalent to masking the features."""
        return weight if self.feature_mask is None else weight * self.feature_mask[:, None]

    def convolve(
        self, weight: Tensor, hops: tuple[bool, ...], rows: Tensor | None, project: Callable[[], Tensor]
    ) -> Tensor:
        """Return (Â … Â X W)[rows], multiplied in the cheapest order.

        Args:
            weight: W [features, width].
            hops: for each propagation in turn, whether it has self-loops.
            project: returns X W, which several views may share.
        """
        if not self.edited and self.gates is None:
            if self._should_precompute_propagation(
                len(hops), self.num_nodes if rows is None else rows.shape[0]
            ):
                return ops.matmul(self._get_propagated_features(hops, rows), self.mask_weight(weight))
        elif isinstance(self.features, Tensor) and weight.shape[0] <= weight.shape[1]:
            return ops.matmul(self._propagate_hops(self.features, hops, rows), self.mask_weight(weight))
        return self._propagate_hops(project(), hops, rows)

    def _propagate_hops(self, h: Tensor, hops: tuple[bool, ...], rows: Tensor | None) -> Tensor:
        for loops in hops[:-1]:
            h = self.propagate(h, None, loops)
        return self.propagate(h, rows, hops[-1])

    def _should_precompute_propagation(self, hop_count: int, row_count: int) -> bool:
        """Return whether a dense, propagated copy of X is cheaper than propagating X W in every pass."""
        x, (node_count, width) = self.features, self.features.shape
        projection: float = node_count * width
        if isinstance(x, ops.CSRMatrix):
            is_tiled = x.indices.is_cpu and width >= _TILED_WIDTH
            is_tiled &= len(x.indices) >= _TILED_DENSITY * projection
            projection = (_TILED_COST if is_tiled else _SPARSE_COST) * len(x.indices)
        passes = hop_count - 1 + row_count / node_count
        cost = projection + _SPARSE_COST * (len(self.edges.indices) + node_count) * passes
        return row_count * width <= cost and node_count * width <= 4 * cost

    def _get_propagated_features(self, hops: tuple[bool, ...], rows: Tensor | None) -> Tensor:
        def propagate_features() -> Tensor:
            x = self.features
            return self._propagate_hops(x.to_dense() if isinstance(x, ops.CSRMatrix) else x, hops, None)

        return self._select_cached_rows(hops, get_or_compute(self._cache, hops, propagate_features), rows)
