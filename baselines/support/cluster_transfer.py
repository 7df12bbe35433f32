"""CIT's soft clusters: their statistics, and the move from one to another."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from decaf import ops

_EPSILON = 1e-10


def compute_cluster_statistics(z: Tensor, assignment: Tensor, mean: bool) -> tuple[Tensor, Tensor]:
    """Return each cluster's centre and standard deviation, both [clusters, width].

    Args:
        z: [nodes, width].
        assignment: [nodes, clusters].
        mean: average over each cluster's nodes, instead of summing.
    """
    # The variance is a difference of large sums, so it needs double precision.
    z, weights = z.double(), assignment.double().T
    if mean:
        weights = weights / (weights.sum(1, keepdim=True) + _EPSILON)
    centres = weights @ z
    variances = weights @ z.square() + (weights.sum(1, keepdim=True) - 2) * centres.square()
    return centres.float(), (variances.clamp(min=0) + _EPSILON).sqrt().float()


class Moves(NamedTuple):
    """The random draws of one transfer.

    Attributes:
        nodes: int64 [moves], distinct.
        offsets: int64 [moves], added to each node's cluster index: from 1 to the cluster count, exclusive.
        noise: standard normal [2, moves, 1].
    """

    nodes: Tensor
    offsets: Tensor
    noise: Tensor


def draw_moves(seed: Tensor, node_count: int, move_count: int, cluster_count: int) -> Moves:
    """Draw `move_count` moves on the device of `seed`."""
    nodes = ops.sample_uniform((node_count,), seed).argsort(stable=True)[:move_count]
    uniform = ops.sample_uniform((3, move_count), seed + 1)
    offsets = 1 + (uniform[0].double() * (cluster_count - 1)).long()
    noise = 2**0.5 * (2 * uniform[1:, :, None] - 1).clamp(min=2**-24 - 1).erfinv()
    return Moves(nodes, offsets, noise)


def transfer_nodes(
    z: Tensor, assignment: Tensor, centres: Tensor, deviations: Tensor, moves: Moves
) -> Tensor:
    """Return `z` with each moving node standardised in its cluster and restored in a perturbed other one.

    The shapes are those of `compute_cluster_statistics`.
    """
    source = assignment[moves.nodes].argmax(1)
    clusters = torch.arange(len(centres), device=z.device)
    # Unlike a product's, the gradient of indexing would add colliding rows in a varying order on CUDA.
    in_source, in_target = (
        (index[:, None] == clusters).float() for index in (source, (source + moves.offsets) % len(centres))
    )
    deviation_noise = moves.noise[0] * (deviations.var(0) + _EPSILON).sqrt()
    centre_noise = moves.noise[1] * centres.mean(1).std()
    standardised = ops.select_rows(z, moves.nodes) - ops.matmul(in_source, centres)
    standardised = standardised / (ops.matmul(in_source, deviations) + _EPSILON)
    restored = standardised * (ops.matmul(in_target, deviations) + deviation_noise)
    return z.index_copy(0, moves.nodes, restored + ops.matmul(in_target, centres) + centre_noise)
