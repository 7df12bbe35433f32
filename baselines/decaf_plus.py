"""Our own method, which is not in the paper: DeCaf's outcome models, pooled and calibrated."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from decaf import Method, setting
from decaf.lazy import models, nn, torch
from decaf.stage import Stage, step_optimizer

if TYPE_CHECKING:
    from torch import Tensor

    from decaf.models import DeviceGraph

_MEMBERS = ("features", "neighbourhood", "model")
_POOLING_STEPS, _POOLING_LR, _WEIGHT_RIDGE = 150, 0.05, 1e-3


class DeCafPlus(Method):
    """Σ w_m z_m + b over three classifiers: of the features, of the neighbourhood, and of both.

    The weights w ≥ 0 and the class offsets b minimise the validation loss. It estimates no causal effect.
    A node without edges is predicted by the classifier of the features alone.

    Args:
        offset_ridge: on the squared offsets.
    """

    name = "decaf-plus"
    title = "DeCaf+ (ours)"
    revision = 2
    caveat = "not in the paper; it fits three weights and an offset for each class to the validation labels"
    capturable = True

    balance: bool = True
    offset_ridge: float = setting(0.03)

    def build(self) -> dict[str, nn.Module]:
        return {
            "model": self.make_backbone(),
            "neighbourhood": self.make_backbone(include_self=False),
            "features": models.Perceptron(self.num_features, self.hidden, self.num_classes, self.dropout),
            "pool": nn.ParameterList([torch.full((3,), 1 / 3), torch.zeros(self.num_classes)]),
        }

    def start(self) -> None:
        """Each stage creates its own optimizer."""

    def _compute_member_logits(self, name: str, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        return (
            self.nets[name](view.select_features(rows)) if name == "features" else self.nets[name](view, rows)
        )

    def _stack_member_logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        return torch.stack([self._compute_member_logits(name, view, rows) for name in _MEMBERS])

    def _pool_logits(self, view: DeviceGraph, rows: Tensor | None, members: Tensor) -> Tensor:
        weights, offsets = self.nets["pool"].parameters()
        pooled = torch.tensordot(weights, members, 1) + offsets
        return view.replace_isolated_rows(pooled, members[_MEMBERS.index("features")], rows)

    def create_stages(self) -> Iterator[Stage]:
        for name in _MEMBERS:
            yield self._create_member_stage(name)
        with torch.no_grad():
            members = {batch: self._stack_member_logits(batch.view, batch.rows) for batch in self.valid}
        weights, offsets = self.nets["pool"].parameters()
        optimizer = self.adam([weights, offsets], _POOLING_LR)

        def step(epoch: int) -> None:
            ridge = _WEIGHT_RIDGE * weights @ weights + self.offset_ridge * offsets @ offsets
            step_optimizer(
                optimizer,
                [
                    batch.risk(self._pool_logits(batch.view, batch.rows, z)) + ridge
                    for batch, z in members.items()
                ],
            )
            weights.detach().clamp_(min=0)

        yield Stage("pool", self.nets["pool"], step, None, _POOLING_STEPS)

    def _create_member_stage(self, name: str) -> Stage:
        return self.create_classifier_stage(
            name, lambda batch: self._compute_member_logits(name, batch.view, batch.rows)
        )

    def logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        return self._pool_logits(view, rows, self._stack_member_logits(view, rows))
