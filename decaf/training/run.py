"""One method on one task, as a resumable state machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from decaf.batch import create_batches
from decaf.errors import InputError
from decaf.graph import Graph, Task
from decaf.models import DeviceGraph
from decaf.randomness import SeedSequence, seed_default_generators
from decaf.stage import Stage
from decaf.trainable import Trainable
from decaf.training.early_stopping import EarlyStopping
from decaf.training.executors import EagerExecutor
from decaf.validation import compute_statistics, summarize_statistics


class Run:
    """The training of `method` on `task`. A `Trainer` calls `start`, then `advance` until `finished`.

    Attributes:
        error: the exception that ended the run, if any. The method is then not fitted.
        fallback_reason: why the run executed eagerly on the torch backend, if it had to.
    """

    def __init__(self, method: Trainable, task: Task) -> None:
        self.method, self.task, self.finished = method, task, False
        self.error: BaseException | None = None
        self.fallback_reason: str | None = None
        self._initial_attributes = {name: value for name, value in vars(method).items() if name != "nets"}
        self._stages: Iterator[Stage] = iter(())
        self._progress: _StageProgress | None = None

    def start(self, device: torch.device, get_view: Callable[[Graph], DeviceGraph]) -> None:
        """Create the method's modules, batches and optimizers, drawing from torch's default generators.

        Args:
            get_view: returns the copy of a graph on `device`.
        """
        method, task = self.method, self.task
        if reason := method.get_unsupported_reason(len(task.train)):
            raise InputError(reason)
        method.initialize_modules(task.num_features, task.num_classes, device)
        method.train = create_batches(task.train, get_view, method.balance)
        method.valid = create_batches(task.valid, get_view, method.balance)
        method.rng = np.random.default_rng([method.seed, 1])
        method.seed_sequence = SeedSequence(np.random.default_rng([method.seed, 3]), device)
        method.start()
        # Additional modules have drawn from the generator. Reseeding gives every method ERM's dropout.
        seed_default_generators(method.seed + 2**31, device)
        self._stages = method.create_stages()

    def advance(self, executor: EagerExecutor) -> None:
        """Accept the previous validation, then submit the epochs up to the next one, and that validation.

        The work that the previous call submitted to the device must have completed.
        """
        if self._progress is not None and self._progress.accept_validation():
            self._progress.finish()
            self._progress = None
        if self._progress is None:
            if (stage := next(self._stages, None)) is None:
                self.finished = True
                return
            self._progress = _StageProgress(stage, self.method)
            executor.begin_stage(stage)
        self._progress.submit_epochs(executor)

    def reset(self) -> None:
        """Discard all progress and its memory. A partly trained method must not pass for a fitted one."""
        self._stages, self._progress, self.finished = iter(()), None, False
        vars(self.method).clear()
        vars(self.method).update(self._initial_attributes)


class _StageProgress:
    """The epoch count and stopping state of the stage in training."""

    def __init__(self, stage: Stage, method: Trainable) -> None:
        self._stage, self._method, self._epoch_count = stage, method, 0
        self._stopping = EarlyStopping(stage.module, method.patience)
        self._statistics: Tensor | None = None
        self._submodules = list(stage.module.modules())
        self._set_training_mode(True)

    def submit_epochs(self, executor: EagerExecutor) -> None:
        stage, first_epoch = self._stage, self._epoch_count
        self._epoch_count = min(first_epoch + self._method.eval_every, stage.epoch_limit)
        for epoch in range(first_epoch, self._epoch_count):
            key = stage.get_capture_key(epoch)
            executor.execute(None if key is None else ("step", key), partial(stage.step, epoch))
        if stage.compute_logits and self._epoch_count > min(stage.warmup_epochs, stage.epoch_limit - 1):
            statistics = executor.execute("validation", self._compute_statistics)
            self._statistics = statistics.to("cpu", non_blocking=True)

    def accept_validation(self) -> bool:
        """Pass any submitted validation to early stopping, and return whether the stage has ended."""
        if self._statistics is not None:
            metrics = summarize_statistics(
                self._statistics, self._method.selection_metric, self._method.valid
            )
            self._stopping.update(self._epoch_count, metrics)
            self._statistics = None
        return self._stopping.should_stop or self._epoch_count == self._stage.epoch_limit

    def finish(self) -> None:
        self._set_training_mode(False)
        if self._stage.compute_logits:
            self._stopping.restore_best_state()
            self._method.choices[self._stage.name] = self._stopping.best_epoch
            self._method.epochs_run += self._epoch_count
            self._method.reached_epoch_limit |= not self._stopping.should_stop

    @torch.no_grad()
    def _compute_statistics(self) -> Tensor:
        assert self._stage.compute_logits is not None
        self._set_training_mode(False)
        batches, metric = self._method.valid, self._method.selection_metric
        statistics = compute_statistics(batches, map(self._stage.compute_logits, batches), metric)
        self._set_training_mode(True)
        return statistics

    def _set_training_mode(self, training: bool) -> None:
        # `Module.train` costs a tenth of a small graph's epoch in attribute checks.
        for module in self._submodules:
            vars(module)["training"] = training
