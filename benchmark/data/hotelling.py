"""Figure 4's statistics: the distribution shift of class 0 between every two graphs."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, eigsh

from benchmark.data.readers.elliptic import load_snapshots
from benchmark.data.readers.facebook import build_vocabularies, load_available_schools
from benchmark.data.sources import SCHOOL_COUNTS
from decaf.errors import resolve_name
from decaf.graph import LabelledNodes

COMPONENT_COUNT = 16
RIDGE = 1e-3


def compute_t_squared(first: np.ndarray, second: np.ndarray, ridge: float = RIDGE) -> float:
    """Return Hotelling's two-sample T².

    Args:
        first: A sample [n, dimensions].
        second: A sample [m, dimensions].
        ridge: The fraction of the mean variance that is added to the diagonal of the pooled covariance.
    """
    n, m = len(first), len(second)
    centred = np.concatenate([first - first.mean(0), second - second.mean(0)])
    covariance = centred.T @ centred / (n + m - 2)
    covariance += ridge * covariance.diagonal().mean() * np.eye(len(covariance))
    difference = first.mean(0) - second.mean(0)
    return float(n * m / (n + m) * difference @ np.linalg.solve(covariance, difference))


def compute_principal_axes(blocks: Sequence[np.ndarray | sp.csr_array], component_count: int) -> np.ndarray:
    """Return the leading principal axes [features, component_count], without densifying the input.

    Args:
        blocks: Matrices [rows, features], whose rows are pooled.
        component_count: The number of axes. With no more features than this, the identity is returned.
    """
    x = sp.vstack([sp.csr_array(block) for block in blocks]).astype(np.float64)
    mean, width = x.mean(0), x.shape[1]
    if width <= component_count:
        return np.eye(width)
    covariance = LinearOperator((width, width), lambda v: x.T @ (x @ v) / x.shape[0] - mean * (mean @ v))
    return eigsh(covariance, component_count, v0=np.random.RandomState(0).standard_normal(width))[1]


def compute_pairwise_shifts(parts: Sequence[LabelledNodes]) -> tuple[np.ndarray, np.ndarray]:
    """Return T² [graphs, graphs] of class 0's projected features, and of their means over neighbours.

    Args:
        parts: The labelled nodes of each graph. Isolated nodes are excluded from the second statistic.
    """
    axes = compute_principal_axes([part.graph.x for part in parts], COMPONENT_COUNT)
    node_samples, neighbourhood_samples = [], []
    for part in parts:
        embedding, index = part.graph.x @ axes, part.index[part.labels == 0]
        rows = part.graph.adjacency[index]
        degree = rows.sum(1)
        node_samples.append(embedding[index])
        neighbourhood_samples.append((rows @ embedding)[degree > 0] / degree[degree > 0, None])
    shifts = np.zeros((2, len(parts), len(parts)))
    for matrix, samples in zip(shifts, (node_samples, neighbourhood_samples), strict=True):
        for i, j in combinations(range(len(parts)), 2):
            matrix[i, j] = matrix[j, i] = compute_t_squared(samples[i], samples[j])
    return shifts[0], shifts[1]


def compute_graph_shifts(collection: str, data_dir: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the names of the available graphs, and their two `compute_pairwise_shifts` matrices.

    Args:
        collection: "facebook" or "elliptic".
        data_dir: The data directory.
    """
    if resolve_name(collection, ("facebook", "elliptic"), "collection of graphs") == "elliptic":
        parts = {str(step): part for step, part in load_snapshots(data_dir).items()}
    else:
        schools = load_available_schools(list(SCHOOL_COUNTS), data_dir, min_count=2)
        vocabularies = build_vocabularies(list(schools.values()))
        parts = {name: school.encode_nodes(vocabularies) for name, school in schools.items()}
    return list(parts), *compute_pairwise_shifts(list(parts.values()))
