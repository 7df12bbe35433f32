"""A graph with node features, and the labelled nodes that make a task of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from decaf.errors import InputError

# Below this share of non-zero features, a sparse product beats a dense one.
SPARSE_DENSITY_THRESHOLD = 0.25
# Every validation copies a confusion matrix of this many rows and columns.
MAX_CLASS_COUNT = 4096


@dataclass(frozen=True, eq=False)
class Graph:
    """An undirected graph without self-loops or repeated edges. Build one with `from_edges`.

    Attributes:
        x: float32 features [nodes, features], an array or, where mostly zero, a CSR array.
        adjacency: symmetric boolean CSR array [nodes, nodes] with sorted indices.
        name: what reports call this graph.
    """

    x: np.ndarray | sp.csr_array
    adjacency: sp.csr_array
    name: str = ""

    @classmethod
    def from_edges(cls, x: Any, edge_index: ArrayLike, name: str = "") -> Graph:
        """Build a graph, dropping self-loops and repeated edges.

        Args:
            x: dense or sparse features [nodes, features].
            edge_index: integers [2, edges], each edge in either or both directions.
        """
        x = _convert_features(x)
        node_count = x.shape[0]
        edges = np.asarray(edge_index)
        if edges.ndim != 2 or len(edges) != 2:
            raise InputError(f"Edges must have shape [2, edges], not {list(edges.shape)}.")
        if edges.size and edges.dtype.kind not in "iu":
            raise InputError(f"Edges must be integer node indices, not {edges.dtype}.")
        if edges.size and not 0 <= edges.min() <= edges.max() < node_count:
            invalid_index = edges.min() if edges.min() < 0 else edges.max()
            raise InputError(f"An edge names node {invalid_index}, but nodes run from 0 to {node_count - 1}.")
        source, target = edges[:, edges[0] != edges[1]].astype(np.int32)
        directed = sp.csr_array(
            (np.ones(len(source), bool), (target, source)), shape=(node_count, node_count)
        )
        adjacency = directed + directed.T
        adjacency.sort_indices()
        return cls(x, adjacency, name)

    @property
    def num_nodes(self) -> int:
        return self.x.shape[0]

    @property
    def num_features(self) -> int:
        return self.x.shape[1]

    @property
    def num_edges(self) -> int:
        """The number of undirected edges."""
        return self.adjacency.nnz // 2

    def subgraph(self, index: np.ndarray) -> Graph:
        """The graph induced by these nodes, numbered in the order given."""
        return Graph(self.x[index], self.adjacency[index][:, index].sorted_indices(), self.name)


def _convert_features(x: Any) -> np.ndarray | sp.csr_array:
    sparse = sp.issparse(x)
    x = x if sparse else np.ascontiguousarray(x, dtype=np.float32)
    if x.ndim != 2 or 0 in x.shape:
        raise InputError(f"Features must have shape [nodes, features], not {list(x.shape)}.")
    if sparse:
        x = sp.csr_array(x, dtype=np.float32, copy=True)
        x.sum_duplicates()
        x.eliminate_zeros()
    values = x.data if sparse else x
    if not np.isfinite(values).all():
        raise InputError("Features hold NaN or infinite values.")
    if np.count_nonzero(values) < SPARSE_DENSITY_THRESHOLD * x.shape[0] * x.shape[1]:
        return sp.csr_array(x)
    return x.toarray() if sparse else x


@dataclass(frozen=True, eq=False)
class Nodes:
    """Some nodes of one graph. `index` holds distinct node indices."""

    graph: Graph
    index: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelledNodes(Nodes):
    """Nodes with one class number each, in the order of `index`."""

    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class Task:
    """All that a method may see. It has no field for test labels.

    Attributes:
        train: one entry for each training environment. Environments may share a graph.
        valid: one entry for each validation graph.
        num_classes: labels run from 0 to this, exclusive.
    """

    train: tuple[LabelledNodes, ...]
    valid: tuple[LabelledNodes, ...]
    num_classes: int

    def __post_init__(self) -> None:
        if self.num_classes < 2:
            raise InputError(f"A task needs at least two classes, not {self.num_classes}.")
        if self.num_classes > MAX_CLASS_COUNT:
            raise InputError(
                f"The largest class id is {self.num_classes - 1}, and the limit is {MAX_CLASS_COUNT - 1}. "
                "Number the classes from 0, without gaps."
            )
        for role, parts in (("training", self.train), ("validation", self.valid)):
            if not parts or not all(len(part.index) for part in parts):
                raise InputError(f"The {role} part has no nodes.")
            for part in parts:
                self._validate_part(part, role)

    def _validate_part(self, part: LabelledNodes, role: str) -> None:
        if part.labels.shape != part.index.shape:
            raise InputError(f"{len(part.index)} {role} nodes have labels of shape {part.labels.shape}.")
        if not 0 <= part.index.min() <= part.index.max() < part.graph.num_nodes:
            raise InputError(f"A {role} node lies outside its graph of {part.graph.num_nodes} nodes.")
        if not 0 <= part.labels.min() <= part.labels.max() < self.num_classes:
            raise InputError(f"A {role} label lies outside 0 to {self.num_classes - 1}.")
        if part.graph.num_features != self.num_features:
            raise InputError(
                f"A {role} graph has {part.graph.num_features} features; the first has {self.num_features}."
            )

    @property
    def num_features(self) -> int:
        return self.train[0].graph.num_features
