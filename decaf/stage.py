"""The description of one training stage."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from decaf.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor, nn

    from decaf.batch import Batch
    from decaf.ops import Optimizer


@dataclass(frozen=True, eq=False)
class Stage:
    """A module and how to train it. `Run` provides the control flow.

    Attributes:
        name: the key in the method's `choices` that receives the selected epoch.
        module: left in evaluation mode, with the state of its best validation epoch.
        step: makes one epoch's updates, given the epoch index from 0.
        compute_logits: returns the logits [rows, classes] of a validation batch. With None, the stage
            runs `epoch_limit` epochs and keeps the last.
        epoch_limit: the most epochs to run.
        warmup_epochs: the number of initial epochs that cannot be selected.
        get_capture_key: see `Method.get_capture_key`.
    """

    name: str
    module: nn.Module
    step: Callable[[int], None]
    compute_logits: Callable[[Batch], Tensor] | None
    epoch_limit: int
    warmup_epochs: int = 0
    get_capture_key: Callable[[int], Hashable | None] = lambda epoch: "step"


def compute_mean(losses: Sequence[Tensor]) -> Tensor:
    """Return the mean of scalar `losses`, with no operator call for a single one."""
    return losses[0] if len(losses) == 1 else torch.stack(list(losses)).mean()


def step_optimizer(optimizer: Optimizer, losses: Sequence[Tensor]) -> None:
    """Take one step of `optimizer` on the mean of the scalar `losses`."""
    compute_mean(losses).backward()
    optimizer.step()
