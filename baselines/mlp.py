"""A control: how far do the features go without the graph?"""

from __future__ import annotations

from typing import TYPE_CHECKING

from decaf import Method
from decaf.lazy import models

if TYPE_CHECKING:
    from torch import Tensor, nn

    from decaf.models import DeviceGraph


class MLP(Method):
    """One hidden layer on a node's own features."""

    name = "mlp"
    title = "MLP"
    revision = 2
    uses_backbone = False
    capturable = True

    def build(self) -> dict[str, nn.Module]:
        return {"model": models.Perceptron(self.num_features, self.hidden, self.num_classes, self.dropout)}

    def logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        return self.model(view.select_features(rows))
