"""Features for a graph whose nodes have none: the local degree profile of Cai and Wang (2018)."""

import numpy as np
import scipy.sparse as sp

STRUCTURAL_FEATURE_NAMES = (
    "log_degree",
    *(f"neighbour_log_degree_{s}" for s in ("min", "max", "mean", "std")),
)


def compute_structural_features(adjacency: sp.csr_array) -> np.ndarray:
    """Return the `STRUCTURAL_FEATURE_NAMES` [nodes, 5] of `adjacency` [nodes, nodes]; 0 if isolated."""
    degrees = np.diff(adjacency.indptr)
    features = np.zeros((len(degrees), len(STRUCTURAL_FEATURE_NAMES)))
    features[:, 0] = np.log1p(degrees)
    if adjacency.nnz:
        rows = np.flatnonzero(degrees)
        values, starts, counts = features[adjacency.indices, 0], adjacency.indptr[rows], degrees[rows]
        means = np.add.reduceat(values, starts) / counts
        variances = np.add.reduceat((values - np.repeat(means, counts)) ** 2, starts) / counts
        extremes = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        features[rows, 1:] = np.column_stack([*extremes, means, np.sqrt(variances)])
    return features.round(9)  # Standardising would amplify the rounding errors of a constant feature.
