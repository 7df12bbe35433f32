"""A control: the score of guessing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from decaf import Method
from decaf.lazy import ops, torch

if TYPE_CHECKING:
    from torch import Tensor, nn

    from decaf.models import DeviceGraph
    from decaf.stage import Stage


class Chance(Method):
    """Give each node a class drawn uniformly. Macro-F1 of guessing depends on the test classes' sizes."""

    name = "chance"
    title = "Chance"
    revision = 2
    uses_backbone = False

    @classmethod
    def get_candidates(cls, search: str, backbone: str, fixed: Mapping[str, Any]) -> list[dict[str, Any]]:
        return super().get_candidates("none", backbone, fixed)

    def build(self) -> dict[str, nn.Module]:
        return {}

    def start(self) -> None:
        """There is nothing to optimise."""

    def create_stages(self) -> Iterator[Stage]:
        return iter(())

    def logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        return ops.select_rows(
            ops.sample_uniform(
                (view.num_nodes, self.num_classes), torch.tensor(self.seed, device=view.device)
            ),
            rows,
        )
