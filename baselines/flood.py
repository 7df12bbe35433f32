"""FLOOD, reconstructed from its abstract."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

from decaf import Method, Needs, setting
from decaf.lazy import models, np, ops, torch
from decaf.randomness import SeedSequence
from decaf.stage import step_optimizer

if TYPE_CHECKING:
    from torch import Tensor, nn

    from decaf.graph import Task
    from decaf.models import DeviceGraph


class FLOOD(Method):
    """mean R_k + β Var R_k over augmented views, plus α times a bootstrapped self-supervised loss.

    Before it predicts on a graph, a copy of the encoder takes `refine_steps` steps on that loss alone.

    Args:
        momentum: how much of the target encoder each update keeps.
    """

    name = "flood"
    title = "FLOOD"
    revision = 2
    citation = "Liu et al., KDD 2023"
    caveat = "reconstructed from its abstract"
    needs = Needs(augmentation=True, test_inputs=True, test_time_training=True)
    capturable = True

    beta: float = setting(1.0, standard=(1.0, 0.1, 10.0), paper=(1.0, 0.1, 10.0))
    alpha: float = setting(1.0, paper=(1.0, 0.1))
    views: int = setting(3, low=1)
    edge_drop: float = setting(0.2, high=1)
    feature_drop: float = setting(0.2, high=1)
    momentum: float = setting(0.99, high=1)
    refine_steps: int = setting(10, paper=(10, 0, 5, 20))
    refine_lr: float = setting(1e-4)

    def build(self) -> dict[str, nn.Module]:
        model = self.make_backbone()
        target = deepcopy(model).requires_grad_(False)
        target.dropout = 0.0
        return {
            "model": model,
            "target": target,
            "predictor": models.Perceptron(model.width, self.hidden, model.width),
        }

    def _augment(self, view: DeviceGraph, seeds: SeedSequence) -> DeviceGraph:
        return view.augment(self.edge_drop, self.feature_drop, seeds.draw_seed())

    def compute_bootstrap_loss(self, nets: Any, view: DeviceGraph, seeds: SeedSequence) -> Tensor:
        """Return 2 − 2 cos between the prediction from one view and the target's embedding of another."""
        predicted = nets["predictor"](nets["model"].embed(self._augment(view, seeds)))
        with torch.no_grad():
            target = nets["target"].embed(self._augment(view, seeds))
        return 2 - 2 * ops.mean_cosine_similarity(predicted, target)

    def _update_target(self, nets: Any) -> None:
        with torch.no_grad():
            target, online = list(nets["target"].parameters()), list(nets["model"].parameters())
            torch._foreach_lerp_(target, online, 1 - self.momentum)

    def loss(self, epoch: int) -> Tensor:
        risks = torch.stack(
            [
                batch.risk(self.logits(self._augment(batch.view, self.seed_sequence), batch.rows))
                for batch in self.train
                for _ in range(self.views)
            ]
        )
        bootstrap = torch.stack(
            [self.compute_bootstrap_loss(self.nets, batch.view, self.seed_sequence) for batch in self.train]
        )
        return risks.mean() + self.beta * risks.var(correction=0) + self.alpha * bootstrap.mean()

    def step(self, epoch: int) -> None:
        super().step(epoch)
        self._update_target(self.nets)

    def final_logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        nets = deepcopy(self.nets).train()
        seeds = SeedSequence(np.random.default_rng([self.seed, 2]), view.device)
        # The loss never reaches the head, so the optimizer leaves it as it is.
        optimizer = self.adam(nets.parameters(), self.refine_lr)
        for _ in range(self.refine_steps):
            with torch.enable_grad():
                step_optimizer(optimizer, [self.compute_bootstrap_loss(nets, view, seeds)])
            self._update_target(nets)
        return nets.eval()["model"](view, rows)

    def working_bytes(self, task: Task) -> int:
        return (self.views + (14 if self.backbone == "h2gcn" else 2)) * super().working_bytes(task)
