"""The paper's generative model (Assumption 1): features, labels and edges from one latent vector per node.

Every factor is quantised to multiples of 2⁻¹⁰, so sums of products are exact in float64 and the graphs do not
depend on the BLAS library or the processor. RandomState's stream is fixed across NumPy versions.
"""

from collections.abc import Iterator

import numpy as np

LATENT_SIZE = 16
CLASS_COUNT = 4
# The norm of M_y's rows. With 4, qtr-feat's edge count would need a density above 1.
ROW_NORM = 3
_BLOCK_ROW_COUNT = 32


def quantise_values(values: np.ndarray) -> np.ndarray:
    """Round `values` to multiples of 2⁻¹⁰."""
    return np.rint(values * 1024) / 1024 + 0.0  # Adding 0.0 normalises -0.0, which would change the digest.


def draw_orthogonal_rows(rng: np.random.RandomState) -> np.ndarray:
    """Return orthogonal rows [LATENT_SIZE, LATENT_SIZE] of norm `ROW_NORM`, which start with M_y."""
    q, r = np.linalg.qr(rng.standard_normal((LATENT_SIZE, LATENT_SIZE)))
    return quantise_values(ROW_NORM * (q * np.sign(r.diagonal())).T)


def draw_latents(rng: np.random.RandomState, node_count: int) -> np.ndarray:
    """Return standard normal latent vectors [node_count, LATENT_SIZE]."""
    return quantise_values(rng.standard_normal((node_count, LATENT_SIZE)))


def _compute_affinities(z: np.ndarray, m_s: np.ndarray, m_o: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield `start` and a block of 1 / (‖M_s z_i − M_o z_j‖² + 1) for i < j, both offset by `start`.

    Edges are undirected, so if `m_s` and `m_o` differ, a pair gets the mean of its two directions.
    """
    s, o = quantise_values(z @ m_s.T), quantise_values(z @ m_o.T)
    ones = np.ones(len(z))
    # With these extra columns, one matrix product gives the denominator.
    left = np.column_stack([-2 * s, (s * s).sum(1) + 1, ones])
    right = np.column_stack([o, ones, (o * o).sum(1)])
    for start in range(0, len(z), _BLOCK_ROW_COUNT):
        rows = slice(start, start + _BLOCK_ROW_COUNT)
        block = 1 / (left[rows] @ right[start:].T)
        if not np.array_equal(m_s, m_o):
            block = (block + 1 / (right[rows] @ left[start:].T)) / 2
        block[np.tril_indices(len(block))] = 0
        yield start, block


def solve_density(directed_edge_count: float, z: np.ndarray, m_s: np.ndarray, m_o: np.ndarray) -> float:
    """Return the constant c of Equation 3, rounded so that it does not depend on summation order.

    Args:
        directed_edge_count: The expected number of edges, counting both directions.
        z: The latent vectors [nodes, LATENT_SIZE].
        m_s: The projection of an edge's first node, of shape [outputs, LATENT_SIZE].
        m_o: The projection of its second node, of the same shape.
    """
    total = sum(block.sum() for _, block in _compute_affinities(z, m_s, m_o))
    return float(f"{directed_edge_count / (2 * total):.5g}")


def draw_edges(
    rng: np.random.RandomState, z: np.ndarray, m_s: np.ndarray, m_o: np.ndarray, density: float
) -> np.ndarray:
    """Return edges [2, edges], each pair once, drawn with the probabilities of Equation 3.

    Args:
        rng: The random number generator.
        z, m_s, m_o: As in `solve_density`.
        density: The constant c.
    """
    edge_blocks = []
    for start, block in _compute_affinities(z, m_s, m_o):
        flat_indices = np.flatnonzero(rng.random_sample(block.shape) < density * block)
        edge_blocks.append(start + np.stack(np.divmod(flat_indices, block.shape[1])))
    return np.concatenate(edge_blocks, axis=1)
