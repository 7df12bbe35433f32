"""Invariant risk minimisation (IRMv1)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from decaf import Method, setting
from decaf.lazy import models, np
from decaf.stage import compute_mean

if TYPE_CHECKING:
    from torch import Tensor

    from decaf.batch import Batch


class IRM(Method):
    """mean R_e + λ mean (dR_e/dw)², for a scalar w = 1 that multiplies the logits.

    With one environment the penalty regularises calibration and tests no invariance.

    Args:
        warmup_epochs: for λ > 1, the initial epochs that use λ = 1 and cannot be selected.
        environments: `degree` splits each training graph into three by degree.
    """

    name = "irm"
    title = "IRM"
    revision = 2
    citation = "Arjovsky et al., 2019, arXiv:1907.02893"
    caveat = "on one graph it has a single environment, so it tests no invariance"
    capturable = True

    penalty: float = setting(1.0, standard=(1.0, 10.0, 1e5), paper=[10.0**power for power in range(9)])
    warmup_epochs: int = setting(100)
    environments: str = setting("given", choices=("given", "degree"))

    def start(self) -> None:
        super().start()
        if self.environments == "degree":
            self.train = [third for batch in self.train for third in _split_by_degree(batch)]

    def warmup(self) -> int:
        return self.warmup_epochs if self.penalty > 1 else 0

    def get_capture_key(self, epoch: int) -> bool:
        return epoch < self.warmup()

    def loss(self, epoch: int) -> Tensor:
        weight = 1.0 if epoch < self.warmup() else self.penalty
        self.optimiser.weight_decay = self.weight_decay / max(1, weight)
        terms = []
        with models.share_first_layer(self.nets):
            for batch in self.train:
                logits = self.logits(batch.view, batch.rows)
                terms.append(batch.risk(logits) + weight * compute_scale_gradient(logits, batch) ** 2)
        return compute_mean(terms) / max(1, weight)


def compute_scale_gradient(logits: Tensor, batch: Batch) -> Tensor:
    """Return dR/dw at w = 1 in closed form, for `logits` [rows, classes] of `batch`."""
    transposed = logits.T.contiguous()  # A softmax along a short last axis is slow.
    return batch.weights @ (
        (transposed.softmax(0) * transposed).sum(0) - transposed.gather(0, batch.labels[None])[0]
    )


def _split_by_degree(batch: Batch) -> list[Batch]:
    degrees = np.diff(batch.nodes.graph.adjacency.indptr)[batch.nodes.index]
    thirds = np.searchsorted(np.quantile(degrees, [1 / 3, 2 / 3]), degrees)
    return [batch.select_nodes(thirds == third) for third in np.unique(thirds)]
