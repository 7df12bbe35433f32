"""A control: correct for the training prior after the fact."""

from __future__ import annotations

from typing import TYPE_CHECKING

from decaf import Method, setting
from decaf.batch import compute_class_shares
from decaf.lazy import models, nn, torch
from decaf.stage import compute_mean

if TYPE_CHECKING:
    from torch import Tensor

    from decaf.models import DeviceGraph


class LogitAdjusted(Method):
    """Train as ERM; select and predict with z_c − τ log(share of class c in the training loss)."""

    name = "logit-adjusted"
    title = "Logit-adjusted"
    revision = 2
    citation = "Menon et al., ICLR 2021"
    capturable = True

    tau: float = setting(1.0, standard=(1.0, 0.5, 2.0), paper=(1.0, 0.5, 2.0))

    def build(self) -> dict[str, nn.Module]:
        prior = nn.Module()
        prior.register_buffer("log", torch.zeros(self.num_classes))
        return {**super().build(), "prior": prior}

    def start(self) -> None:
        super().start()
        shares = compute_class_shares(self.train, self.num_classes)
        # A class that never occurs in training gets the smallest adjustment.
        self.nets["prior"].get_buffer("log").copy_(torch.where(shares > 0, shares, shares.max()).log())

    def loss(self, epoch: int) -> Tensor:
        with models.share_first_layer(self.nets):
            return compute_mean([batch.risk(self.model(batch.view, batch.rows)) for batch in self.train])

    def logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        return self.model(view, rows) - self.tau * self.nets["prior"].get_buffer("log")
