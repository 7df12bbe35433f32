"""Cluster information transfer."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, cast

from decaf import Method, setting
from decaf.lazy import LazyModule, models, torch

if TYPE_CHECKING:
    from torch import Tensor, nn

    from baselines.support import cluster_transfer, mincut
    from decaf.graph import Task
    from decaf.models import DeviceGraph
else:
    cluster_transfer = LazyModule("baselines.support.cluster_transfer")
    mincut = LazyModule("baselines.support.mincut")

_VARIANTS = ("released", "normalised")


class CIT(Method):
    """Cluster the first layer's output, and every `period` epochs move some nodes to another cluster.

    Args:
        share: the share of nodes that move.
        variant: `released` applies softmax twice and sums over a cluster, as the authors' code does;
            `normalised` applies it once and averages.
    """

    name = "cit"
    title = "CIT"
    revision = 2
    citation = "Xia et al., NeurIPS 2023"
    capturable = True

    clusters: int = setting(100, paper=(100, 10, 20), low=2, high=4096)
    share: float = setting(0.02, standard=(0.02, 0.1), paper=(0.02, 0.1, 0.2), high=1)
    period: int = setting(20, paper=(20, 5), low=1)
    risk_weight: float = setting(0.5)
    cut_weight: float = setting(0.3)
    orthogonality_weight: float = setting(0.2)
    variant: str = setting("released", standard=_VARIANTS, choices=_VARIANTS)

    def build(self) -> dict[str, nn.Module]:
        model = self.make_backbone()
        return {"model": model, "assign": models.Linear(model.first_width, self.clusters)}

    def get_capture_key(self, epoch: int) -> bool:
        return epoch % self.period == 0

    def loss(self, epoch: int) -> Tensor:
        terms: list[Tensor] = []
        with models.share_first_layer(self.nets):
            for batch in self.train:
                transform = partial(self._cluster_nodes, batch.view, epoch % self.period == 0, terms)
                terms.append(self.risk_weight * batch.risk(self.model(batch.view, batch.rows, transform)))
        return torch.stack(terms).sum() / len(self.train)

    def _cluster_nodes(self, view: DeviceGraph, transfer: bool, terms: list[Tensor], z: Tensor) -> Tensor:
        """Add the clustering losses of `z` to `terms`, and return `z` with some nodes moved."""
        released, assign = self.variant == "released", cast("models.Linear", self.nets["assign"])
        cut, orthogonality = mincut.compute_mincut_losses(view, z, assign.weight, assign.bias, released)
        terms.append(self.cut_weight * cut + self.orthogonality_weight * orthogonality)
        move_count = int(self.share * len(z))
        if not (transfer and move_count):
            return z
        assignment = assign(z).softmax(1)
        centres, deviations = cluster_transfer.compute_cluster_statistics(z, assignment, mean=not released)
        moves = cluster_transfer.draw_moves(self.seed_sequence.draw_seed(), len(z), move_count, self.clusters)
        return cluster_transfer.transfer_nodes(z, assignment, centres, deviations, moves)

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 32 * self.clusters * sum(
            part.graph.num_nodes for part in task.train
        )
