"""Selection of the best epoch, and the stopping rule."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from decaf.validation import ValidationMetrics


class EarlyStopping:
    """Keep the state of `module` at its best validation score, with ties going to the lower loss.

    Training should stop once neither the score nor the loss has improved for `patience` epochs, but not
    while the loss is falling. The count restarts whenever the model has collapsed, to nearly one class or
    below half its best score: under label shift, a model first learns the training prior, and needs further
    epochs to beat its untrained score.

    Args:
        patience: in epochs; 0 disables stopping.

    Attributes:
        best_epoch: counts from 1.
    """

    def __init__(self, module: nn.Module, patience: int) -> None:
        self.best_epoch, self.should_stop = 0, False
        self._module, self._patience = module, patience
        self._best_metrics = ValidationMetrics(-math.inf, math.inf)
        self._best_state: dict[str, Tensor] = {}
        self._lowest_loss = self._previous_loss = math.inf
        self._last_improvement_epoch = 0

    def update(self, epoch_count: int, metrics: ValidationMetrics) -> None:
        """Accept the validation `metrics` of the module's present state, after `epoch_count` epochs."""
        best = self._best_metrics
        collapsed = metrics.predicts_one_class or metrics.score < best.score / 2
        if metrics.loss < self._lowest_loss or metrics.score > best.score or collapsed:
            self._lowest_loss, self._last_improvement_epoch = (
                min(self._lowest_loss, metrics.loss),
                epoch_count,
            )
        if (metrics.score, -metrics.loss) > (best.score, -best.loss):
            self._best_metrics, self.best_epoch = metrics, epoch_count
            self._best_state = {name: tensor.clone() for name, tensor in self._module.state_dict().items()}
        timed_out = 0 < self._patience <= epoch_count - self._last_improvement_epoch
        self.should_stop = timed_out and metrics.loss >= self._previous_loss
        self._previous_loss = metrics.loss

    @torch.no_grad()
    def restore_best_state(self) -> None:
        """Return the module to its best epoch."""
        for name, best_value in self._best_state.items():
            path, _, attribute = name.rpartition(".")
            owner = self._module.get_submodule(path)
            if isinstance(current := getattr(owner, attribute), nn.Parameter):
                current.copy_(best_value)
            else:  # A reassigned buffer may have another shape, or share memory with another tensor.
                setattr(owner, attribute, best_value)
