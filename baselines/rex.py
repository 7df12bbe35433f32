"""Risk extrapolation (V-REx)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from decaf import Method, Needs, setting

if TYPE_CHECKING:
    from torch import Tensor


class REX(Method):
    """mean R_e + λ Var R_e, after `warmup_epochs` at a weight of at most 1, which cannot be selected."""

    name = "rex"
    title = "REX"
    revision = 2
    citation = "Krueger et al., ICML 2021"
    needs = Needs(environments=True)
    capturable = True

    penalty: float = setting(10.0, standard=(10.0, 1.0, 100.0), paper=(10.0, 1.0, 1e2, 1e3, 1e4))
    warmup_epochs: int = setting(50)

    def warmup(self) -> int:
        return self.warmup_epochs if self.penalty else 0

    def get_capture_key(self, epoch: int) -> bool | None:
        return None if epoch == self.warmup() else epoch < self.warmup()

    def step(self, epoch: int) -> None:
        if epoch == self.warmup():
            # Adam's moments belong to the warm-up's much smaller gradients.
            self.optimiser = self.adam(self.nets.parameters())
        super().step(epoch)

    def loss(self, epoch: int) -> Tensor:
        weight = min(1.0, self.penalty) if epoch < self.warmup() else self.penalty
        risks = self.risks()
        return risks.mean() + weight * risks.var(correction=0)
