"""Memory estimates from a graph's shape alone, so that a run that cannot fit is refused before it starts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from decaf.lazy import np

if TYPE_CHECKING:
    import scipy.sparse as sp

    from decaf.graph import Graph


def estimate_two_hop_bytes(adjacency: sp.csr_array) -> tuple[int, int]:
    """Return the peak bytes of building the two-hop pairs as bits, and an upper bound for CSR."""
    degrees = np.diff(adjacency.indptr).astype(np.int64)
    return len(degrees) ** 2 // 4, 8 * int(degrees @ degrees)


def estimate_graph_bytes(graph: Graph, backbone: str) -> int:
    """Return the bytes of `graph` on a device, with the operators that `backbone` derives from it."""
    feature_bytes = graph.x.nbytes if isinstance(graph.x, np.ndarray) else 8 * graph.x.nnz
    two_hop_bytes = min(estimate_two_hop_bytes(graph.adjacency)) if backbone == "h2gcn" else 0
    return 3 * feature_bytes + 12 * graph.adjacency.nnz + two_hop_bytes


def estimate_pass_bytes(graph: Graph, hidden: int) -> int:
    """Return the bytes of the activations and gradients of one training pass at width `hidden`."""
    return 8 * 4 * graph.num_nodes * hidden
