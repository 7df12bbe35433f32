import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from benchmark.data import generator, load
from benchmark.data.synthetic import SYNTHETIC_CONFIGS, generate_graph


def test_edges_follow_equation_3():
    rng = np.random.RandomState(0)
    m_s, m_o = np.split(generator.draw_orthogonal_rows(rng)[:8] / 4, 2)
    z = generator.draw_latents(rng, 70)
    directed = 1 / (cdist(z @ m_s.T, z @ m_o.T, "sqeuclidean") + 1)
    expected = np.triu(directed + directed.T, 1) / 2
    c = generator.solve_density(500, z, m_s, m_o)
    assert 2 * c * expected.sum() == pytest.approx(500, rel=1e-3)
    edge_counts = np.zeros_like(expected)
    for _ in range(1000):
        edge_counts[tuple(generator.draw_edges(rng, z, m_s, m_o, c))] += 1
    assert not np.tril(edge_counts).any()
    assert np.all(np.abs(edge_counts - 1000 * c * expected) <= 5 * np.sqrt(1000 * c * expected))


@pytest.mark.parametrize(
    ("name", "edges", "features", "confounded"),
    [("h-feat", 404_597, 8, True), ("qtr-feat", 1_487_637, 4, False), ("full-feat", 35_850, 16, False)],
)
def test_synthetic_graphs_have_the_sizes_of_table_10(name, edges, features, confounded):
    generated = generate_graph(SYNTHETIC_CONFIGS[name])
    assert generated.graph.x.shape == (8000, features)
    assert abs(generated.graph.adjacency.nnz - edges) < 4 * np.sqrt(2 * edges)
    assert np.bincount(generated.labels) / 8000 == pytest.approx([0.25] * 4, abs=0.02)
    source, target = generated.graph.adjacency.nonzero()
    assert (generated.labels[source] == generated.labels[target]).mean() > 0.3
    assert ((generated.graph.x[source] * generated.graph.x[target]).mean() > 0.02) == confounded


def test_full_feat_labels_depend_on_neighbours():
    generated = generate_graph(SYNTHETIC_CONFIGS["full-feat"])
    x, adjacency = generated.graph.x, generated.graph.adjacency
    mixed = x + adjacency @ x / np.maximum(adjacency.sum(1), 1)[:, None]
    features_accuracy, mixed_accuracy = (
        LogisticRegression().fit(z, generated.labels).score(z, generated.labels) for z in (x, mixed)
    )
    assert features_accuracy < 0.8 < 0.98 < mixed_accuracy


def test_digests_match_published_records_with_other_blas_kernel():
    published = {
        "h-feat": "af7e1c13544951c1",
        "qtr-feat": "3088a25edd201bcb",
        "full-feat": "ccb3f20ccbbcf6e6",
        "scm-covariate": "0f9250a8ec955075",
        "scm-concept-x": "9acce17582e84aef",
        "scm-concept-a": "98b967048e739b53",
    }
    script = f"from benchmark.data import load; print(*(load(name).digest for name in {list(published)}))"
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == list(published.values())


def detect_changes(name, strength=1):
    """Return whether P(y), P(y | x) and homophily differ between the first and the last graph."""
    split = load(name, settings={"strength": strength}).split(0)
    assert (len(split.task.train), len(split.task.valid), len(split.test)) == (3, 2, 3)

    def compute_statistics(part):
        assert part.graph.adjacency.nnz / part.graph.num_nodes == pytest.approx(20, rel=0.1)
        weights = LogisticRegression().fit(part.graph.x, part.labels).coef_
        source, target = part.graph.adjacency.nonzero()
        class_fractions = np.bincount(part.labels) / len(part.labels)
        return (
            class_fractions,
            weights.ravel(),
            (part.labels[source] == part.labels[target]).mean() - class_fractions @ class_fractions,
        )

    before, after = compute_statistics(split.task.train[0]), compute_statistics(split.test["far"])
    return [
        np.abs(before[0] - after[0]).max() > 0.1,
        np.corrcoef(before[1], after[1])[0, 1] < 0.8,
        after[2] < before[2] / 2,
    ]


@pytest.mark.parametrize(("position", "name"), list(enumerate(["covariate", "concept-x", "concept-a"])))
def test_shift_changes_one_mechanism_and_none_at_strength_zero(position, name):
    assert detect_changes(f"scm-{name}") == [mechanism == position for mechanism in range(3)]
    assert not any(detect_changes(f"scm-{name}", strength=0))
