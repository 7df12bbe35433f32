"""The paper's three shifts (Definitions 2–4) in isolation: graphs that differ only in P(z), M_x or M_s."""

import numpy as np

from benchmark.data.catalog import SHIFT_TEST_POSITIONS, SHIFT_TRAIN_POSITIONS, SHIFT_VALID_POSITIONS
from benchmark.data.dataset import Dataset, create_multi_graph_dataset, select_labelled_nodes
from benchmark.data.generator import (
    CLASS_COUNT,
    LATENT_SIZE,
    ROW_NORM,
    draw_edges,
    draw_latents,
    draw_orthogonal_rows,
    quantise_values,
    solve_density,
)
from benchmark.data.single_graph import create_class_names
from decaf.graph import Graph, LabelledNodes

SEED = 0
NODE_COUNT = 2_000
MEAN_DEGREE = 20


def _rotate_rows(rows: np.ndarray, target_rows: np.ndarray, quarter_turns: float) -> np.ndarray:
    """Rotate `rows` towards the orthogonal `target_rows`. Their products with z keep their distribution."""
    angle = quarter_turns * np.pi / 2
    return quantise_values(np.cos(angle) * rows + np.sin(angle) * target_rows)


def generate_shift_dataset(name: str, strength: float) -> Dataset:
    """Generate graphs from h-feat's model at increasing positions along one shift.

    Args:
        name: "scm-covariate", "scm-concept-x" or "scm-concept-a".
        strength: The factor on every graph's position. 0 gives no shift.
    """
    rng = np.random.RandomState(SEED)
    m_y, unrelated_rows = np.split(draw_orthogonal_rows(rng)[: 2 * CLASS_COUNT], 2)
    observed_rows, unobserved_rows = np.split(np.eye(LATENT_SIZE), 2)
    density = solve_density(NODE_COUNT * MEAN_DEGREE, draw_latents(rng, NODE_COUNT), m_y, m_y)

    def draw_graph(position: float) -> LabelledNodes:
        magnitudes = {name: strength * position}
        # The mean moves equally along the first class's direction and one that no label depends on.
        mean = quantise_values(magnitudes.get("scm-covariate", 0) * (m_y[0] + unrelated_rows[0]) / ROW_NORM)
        m_x = _rotate_rows(observed_rows, unobserved_rows, magnitudes.get("scm-concept-x", 0))
        m_s = _rotate_rows(m_y, unrelated_rows, magnitudes.get("scm-concept-a", 0))
        z = draw_latents(rng, NODE_COUNT) + mean
        edges = draw_edges(rng, z, m_s, m_y, density)
        graph = Graph.from_edges(quantise_values(z @ m_x.T), edges, f"at {position:g}")
        return select_labelled_nodes(graph, (z @ m_y.T).argmax(1))

    train = [draw_graph(position) for position in SHIFT_TRAIN_POSITIONS]
    valid = [draw_graph(position) for position in SHIFT_VALID_POSITIONS]
    test = {test_name: draw_graph(position) for test_name, position in SHIFT_TEST_POSITIONS.items()}
    return create_multi_graph_dataset(name, train, valid, test, create_class_names(CLASS_COUNT))
