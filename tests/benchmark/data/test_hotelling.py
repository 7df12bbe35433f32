import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import ttest_ind
from sklearn.decomposition import PCA

from benchmark.data.catalog import MissingData
from benchmark.data.dataset import select_labelled_nodes
from benchmark.data.hotelling import (
    compute_graph_shifts,
    compute_pairwise_shifts,
    compute_principal_axes,
    compute_t_squared,
)
from decaf.graph import Graph
from tests.benchmark.data.files import write_small_elliptic, write_small_facebook


def test_t_squared_is_the_largest_squared_t_over_directions():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(30, 2)) @ [[1, 2], [0, 1]], rng.normal(0.5, size=(45, 2))
    angles = np.linspace(0, np.pi, 5000)
    directions = np.stack([np.cos(angles), np.sin(angles)])
    largest = (ttest_ind(first @ directions, second @ directions).statistic ** 2).max()
    assert compute_t_squared(first, second, ridge=0) == pytest.approx(largest, rel=1e-5)


def test_principal_axes_match_sklearn_pca():
    x = np.random.default_rng(0).binomial(1, np.linspace(0.05, 0.5, 12), (200, 12)).astype(float)
    actual, expected = compute_principal_axes([x[:80], sp.csr_array(x[80:])], 3), PCA(3).fit(x).components_
    np.testing.assert_allclose(actual @ actual.T, expected.T @ expected, atol=1e-8)


def test_rewiring_shifts_neighbourhoods_but_not_features():
    labels = np.arange(400) % 2
    x = np.random.default_rng(0).normal(size=(400, 3)) + 2 * labels[:, None]
    start = np.arange(390)  # The last nodes have no neighbour.
    graphs = (Graph.from_edges(x, [start, start + gap]) for gap in (2, 4, 1))
    features, neighbourhoods = compute_pairwise_shifts(
        [select_labelled_nodes(graph, labels) for graph in graphs]
    )
    assert not features.any()
    assert neighbourhoods[0, 1] < 10 and neighbourhoods[0, 2] == neighbourhoods[2, 0] > 1000


def test_graph_shifts_cover_available_graphs(tmp_path, monkeypatch):
    with pytest.raises(MissingData, match="Caltech36"):
        compute_graph_shifts("facebook", tmp_path)
    write_small_facebook(tmp_path, monkeypatch)
    write_small_elliptic(tmp_path, monkeypatch)
    (tmp_path / "facebook100/Penn94.mat").unlink()
    for collection, count in (("facebook", 13), ("elliptic", 43)):
        names, *statistics = compute_graph_shifts(collection, tmp_path)
        assert len(names) == count and "Penn94" not in names
        assert all(np.array_equal(t2 > 0, ~np.eye(count, dtype=bool)) for t2 in statistics)
