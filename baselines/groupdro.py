"""Group distributionally robust optimisation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from decaf import Method, setting
from decaf.lazy import nn, torch

if TYPE_CHECKING:
    from torch import Tensor


class GroupDRO(Method):
    """Σ q_g R_g, where q_g grows by exp(η R_g) each step.

    Groups are environments, or classes if there is only one environment.
    """

    name = "groupdro"
    title = "GroupDRO"
    revision = 2
    citation = "Sagawa et al., ICLR 2020"
    capturable = True

    eta: float = setting(0.01, standard=(0.01, 0.001, 0.1), paper=(0.01, 0.001, 0.1))

    def start(self) -> None:
        super().start()
        is_present = torch.ones(len(self.train), device=self.torch_device)
        if len(self.train) == 1:
            (batch,) = self.train
            weights = nn.functional.one_hot(batch.labels, self.num_classes) * batch.weights[:, None]
            # [rows, classes]: averages the nodes' losses within each class.
            self.class_means = weights / weights.sum(0).clamp(min=1e-30)
            is_present = weights.any(0).float()
        self.log_q = is_present.log()

    def loss(self, epoch: int) -> Tensor:
        risks = self.risks() if len(self.train) > 1 else self._compute_class_risks()
        self.log_q.copy_((self.log_q + self.eta * risks.detach()).log_softmax(0))
        return self.log_q.exp() @ risks

    def _compute_class_risks(self) -> Tensor:
        (batch,) = self.train
        losses = nn.functional.cross_entropy(
            self.logits(batch.view, batch.rows), batch.labels, reduction="none"
        )
        return losses @ self.class_means
