"""How a node's log-odds change when some of its inputs are replaced. It needs only a method's logits."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp

from decaf.graph import Graph
from decaf.method import Method
from decaf.training import Trainer

# Each input costs one forward pass. A longer list is first narrowed in groups.
MAX_SINGLE_INPUTS = 256
_GROUP_COUNT, _KEPT_GROUP_COUNT = 128, 32
# H2GCN reads four hops, and the degrees of two more.
_MAX_HOP_COUNT = 6


class Occlusion:
    """Forward passes of `method` for one node, on the smallest neighbourhood that reproduces its logits.

    Args:
        node: The node's index in `graph`.

    Attributes:
        logits: The node's logits [classes] on the whole graph.
        neighbours: The indices in `graph` of the node's neighbours.
    """

    def __init__(self, method: Method, graph: Graph, node: int) -> None:
        self._method, self._trainer = method, Trainer(method.torch_device)
        self.neighbours = graph.adjacency[[node]].indices
        # A method that adapts to the nodes that it scores keeps this state: the whole graph, and all rows.
        self._graph, self._node, self._index, self._is_local = graph, node, np.arange(graph.num_nodes), False
        self.logits = self._compute_logits(graph)
        for index in _list_neighbourhoods(graph, node):
            subgraph, row = graph.subgraph(index), int(np.searchsorted(index, node))
            if np.allclose(self._compute_row_logits(subgraph, row), self.logits, rtol=1e-5, atol=1e-5):
                self._graph, self._node, self._index, self._is_local = subgraph, row, index, True
                break

    def replace_features(self, nodes: np.ndarray, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the logits [classes] after the `features` of `nodes` are set to `values[features]`.

        Args:
            nodes: Indices in the whole graph, of the node or its neighbours.
            features: Feature indices.
            values: [all features].
        """
        x, rows = self._graph.x, np.searchsorted(self._index, nodes)
        if not isinstance(x, np.ndarray):
            changes = sp.coo_array(values[features] - x[rows][:, features].toarray())
            x = x + sp.csr_array((changes.data, (rows[changes.row], features[changes.col])), x.shape)
        else:
            x = x.copy()
            x[np.ix_(rows, features)] = values[features]
        return self._compute_logits(Graph(x, self._graph.adjacency))

    def _compute_logits(self, graph: Graph) -> np.ndarray:
        if self._is_local:
            return self._compute_row_logits(graph, self._node)
        return (
            self._trainer.evaluate(self._method, self._method.final_logits, graph)[self._node]
            .cpu()
            .numpy()
            .copy()
        )

    def _compute_row_logits(self, graph: Graph, row: int) -> np.ndarray:
        return self._trainer.evaluate(self._method, self._method.final_logits, graph, [row])[0].cpu().numpy()


def _list_neighbourhoods(graph: Graph, node: int) -> Iterator[np.ndarray]:
    """Yield the sorted indices of the nodes within 1, 2, ... hops of `node`, while they grow."""
    index = np.array([node])
    for hop in range(_MAX_HOP_COUNT):
        grown_index = np.union1d(index, graph.adjacency[index].indices)
        if hop and len(grown_index) == len(index):
            return
        yield (index := grown_index)


def rank_inputs(input_count: int, measure: Callable[[list[int]], float]) -> list[tuple[int, float]]:
    """Return input indices with their contributions, the largest magnitude first.

    Beyond `MAX_SINGLE_INPUTS`, only the members of the groups that contribute most are measured singly.

    Args:
        measure: Returns the joint contribution of some inputs.
    """
    candidates = np.arange(input_count)
    while len(candidates) > MAX_SINGLE_INPUTS:
        groups = sorted(
            np.array_split(candidates, _GROUP_COUNT), key=lambda group: -abs(measure(group.tolist()))
        )
        candidates = np.concatenate(groups[:_KEPT_GROUP_COUNT])
    return sorted(
        ((index, measure([index])) for index in candidates.tolist()), key=lambda item: -abs(item[1])
    )
