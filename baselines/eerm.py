"""Explore-to-extrapolate risk minimisation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from baselines.support.editor_memory import estimate_editor_bytes
from decaf import Method, Needs, setting
from decaf.lazy import models, torch
from decaf.stage import step_optimizer

if TYPE_CHECKING:
    from torch import Tensor

    from decaf.batch import Batch
    from decaf.graph import Task


class EERM(Method):
    """Var R_k + β mean R_k over graphs edited by K learned editors, which maximise the variance.

    Args:
        flips, flips_several: edges flipped into each node, with one training graph and with several.
        editor_steps: steps of the editors before each step of the network.
        editor_epochs: the initial epochs in which the editors learn. Their memory grows with this number.
        editor: `random` flips uniformly and learns nothing.
    """

    name = "eerm"
    title = "EERM"
    revision = 2
    citation = "Wu et al., ICLR 2022"
    needs = Needs(augmentation=True)
    capturable = True

    beta: float = setting(1.0, standard=(1.0, 0.1, 10.0), paper=(1.0, 0.1, 0.5, 3.0, 10.0))
    views: int = setting(3, low=2)
    flips: int = setting(1)
    flips_several: int = setting(5)
    editor_steps: int = setting(1, low=1)
    editor_epochs: int = setting(200)
    editor_lr: float = setting(0.005, high=1)
    editor: str = setting("learned", choices=("learned", "random"))

    def _get_flip_count(self, graph_count: int) -> int:
        return self.flips if graph_count == 1 else self.flips_several

    def _count_learning_epochs(self) -> int:
        return min(self.epochs, self.editor_epochs) if self.editor == "learned" else 0

    def start(self) -> None:
        from baselines.support.editors import Editors

        super().start()
        flip_count = self._get_flip_count(len(self.train))
        step_count = self._count_learning_epochs() * self.editor_steps
        self.editors = [
            Editors(self.views, batch.view, flip_count, self.editor_lr, step_count) for batch in self.train
        ]

    def get_capture_key(self, epoch: int) -> bool:
        return epoch < self._count_learning_epochs()

    def step(self, epoch: int) -> None:
        is_learning = epoch < self._count_learning_epochs()
        for batch, editors in zip(self.train, self.editors, strict=True):
            with models.share_first_layer(self.nets):
                for remaining_steps in reversed(range(self.editor_steps if is_learning else 1)):
                    sources = editors.draw(self.seed_sequence.draw_seed())
                    with torch.set_grad_enabled(not remaining_steps):
                        risks = self.compute_edited_risks(batch, sources)
                    if is_learning:
                        editors.reinforce(sources, risks.detach().var())
            step_optimizer(self.optimiser, [risks.var() + self.beta * risks.mean()])

    def compute_edited_risks(self, batch: Batch, sources: Tensor) -> Tensor:
        """Return the risk [editors] of `batch` under the flips `sources` [editors, nodes, flips]."""
        return torch.stack(
            [batch.risk(self.logits(batch.view.flip_edges(each), batch.rows)) for each in sources]
        )

    def working_bytes(self, task: Task) -> int:
        sizes = self._get_flip_count(len(task.train)), self._count_learning_epochs() * self.editor_steps
        editor_bytes = sum(
            estimate_editor_bytes(self.views, part.graph.num_nodes, *sizes) for part in task.train
        )
        return self.views * super().working_bytes(task) + editor_bytes
