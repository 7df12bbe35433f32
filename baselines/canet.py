"""Causal intervention for network data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from decaf import Method, setting
from decaf.stage import compute_mean

if TYPE_CHECKING:
    from torch import Tensor, nn

    from decaf.models import DeviceGraph


class CaNet(Method):
    """A mixture of graph convolutions, chosen for each node by an inferred environment.

    The penalty, Σ_k e_k log π_k for a Gumbel-softmax sample e of π, keeps the choice near uniform.
    """

    name = "canet"
    title = "CaNet"
    revision = 2
    citation = "Wu et al., WWW 2024"
    uses_backbone = False
    capturable = True

    penalty: float = setting(1.0, standard=(1.0, 0.1, 10.0), paper=(1.0, 0.1, 10.0))
    experts: int = setting(3, low=1, high=64)
    temperature: float = setting(1.0, low=0.01)

    def build(self) -> dict[str, nn.Module]:
        from baselines.support.experts import ExpertNetwork

        sizes = self.num_features, self.hidden, self.num_classes
        return {"model": ExpertNetwork(*sizes, self.experts, self.temperature, self.dropout)}

    def loss(self, epoch: int) -> Tensor:
        terms = []
        for batch in self.train:
            logits, penalty = self.model(batch.view, batch.rows, self.seed_sequence.draw_seed())
            terms.append(batch.risk(logits) + self.penalty * penalty)
        return compute_mean(terms)

    def logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        return self.model(view, rows)[0]
