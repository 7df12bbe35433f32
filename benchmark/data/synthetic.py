"""The paper's three synthetic graphs (Appendix 10.4), and a small one for the demo."""

from dataclasses import dataclass

import numpy as np

from benchmark.data.generator import (
    CLASS_COUNT,
    LATENT_SIZE,
    draw_edges,
    draw_latents,
    draw_orthogonal_rows,
    solve_density,
)
from benchmark.data.single_graph import SingleGraph, create_class_names
from decaf.graph import Graph

SEED = 0


@dataclass(frozen=True)
class SyntheticConfig:
    """The parameters of one generated graph.

    Attributes:
        node_count: The number of nodes.
        directed_edge_count: The expected number of edges, counting both directions.
        feature_count: The number of leading latent dimensions that are observed.
        masked_dimension_count: The number of leading columns of M_y that are zero in M_s and M_o.
        labels_use_neighbours: Whether a label depends equally on a node's z and its neighbours' mean z.
    """

    node_count: int
    directed_edge_count: int
    feature_count: int
    masked_dimension_count: int = 0
    labels_use_neighbours: bool = False


SYNTHETIC_CONFIGS = {
    "h-feat": SyntheticConfig(8_000, 404_597, 8),
    "qtr-feat": SyntheticConfig(8_000, 1_487_637, 4, masked_dimension_count=4),
    "full-feat": SyntheticConfig(
        8_000, 35_850, LATENT_SIZE, masked_dimension_count=LATENT_SIZE, labels_use_neighbours=True
    ),
    "demo": SyntheticConfig(1_500, 15_000, 12),
}


def generate_graph(config: SyntheticConfig) -> SingleGraph:
    """Generate the graph of `config`, which is identical on every machine."""
    rng = np.random.RandomState(SEED)
    m_y = draw_orthogonal_rows(rng)[:CLASS_COUNT]
    z = draw_latents(rng, config.node_count)
    m_s = m_y * (np.arange(LATENT_SIZE) >= config.masked_dimension_count)
    edges = draw_edges(rng, z, m_s, m_s, solve_density(config.directed_edge_count, z, m_s, m_s))
    graph = Graph.from_edges(z[:, : config.feature_count], edges)
    if config.labels_use_neighbours:
        # Scaling z by the degree gives the argmax of z plus the neighbours' mean, with no inexact division.
        z = np.maximum(graph.adjacency.sum(1), 1)[:, None] * z + graph.adjacency @ z
    return SingleGraph(graph, (z @ m_y.T).argmax(1), create_class_names(CLASS_COUNT))
