"""Two ways to execute a stage's steps and validations: eagerly, or by replaying captured graphs."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch

from decaf.errors import FallbackError, summarize_error
from decaf.stage import Stage
from decaf.training.replay_check import check_replay

T = TypeVar("T")
# Records a function's operators without executing them, and returns the function that replays them.
Capture = Callable[[Callable[[], Any]], Callable[[], Any]]


class EagerExecutor:
    """Call every function directly.

    Attributes:
        eager_call_count: the number of direct calls so far. Only those can fill a shared cache.
    """

    def __init__(self) -> None:
        self.eager_call_count = 0

    def begin_stage(self, stage: Stage) -> None:
        """Note that the following calls belong to `stage`."""

    def execute(self, key: Hashable | None, function: Callable[[], T]) -> T:
        """Return `function()`. Calls with an equal `key`, unless it is None, are interchangeable."""
        self.eager_call_count += 1
        return function()


class ReplayExecutor(EagerExecutor):
    """Call the first function of each key directly and capture it, then replay that graph for the rest.

    The direct call compiles kernels and fills caches, which a capture cannot do.

    Args:
        capture: records a graph.
        device: the device whose default generator the functions draw from.
        run_kind: equal for runs that execute the same code.
        verified_kinds: the graphs whose first replay has matched an eager call. Runs share this set.

    Raises:
        FallbackError: a capture failed, or a replay differs from the eager call.
    """

    def __init__(
        self, capture: Capture, device: torch.device, run_kind: Hashable, verified_kinds: set[Hashable]
    ) -> None:
        super().__init__()
        self._capture, self._device = capture, device
        self._run_kind, self._verified_kinds = run_kind, verified_kinds
        self._stage_name = ""
        self._replays: dict[Hashable, Callable[[], Any]] = {}
        self._unverified_keys: set[Hashable] = set()

    def begin_stage(self, stage: Stage) -> None:
        self._stage_name, self._replays, self._unverified_keys = stage.name, {}, set()

    def execute(self, key: Hashable | None, function: Callable[[], T]) -> T:
        if (replay := self._replays.get(key)) is None:
            result = super().execute(key, function)
            if key is not None:
                self._capture_graph(key, function)
            return result
        if key not in self._unverified_keys:
            return replay()
        result = check_replay(function, replay, self._device)
        self._unverified_keys.remove(key)
        self._verified_kinds.add((self._run_kind, self._stage_name, key))
        return result

    def _capture_graph(self, key: Hashable, function: Callable[[], Any]) -> None:
        try:
            self._replays[key] = self._capture(function)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise FallbackError(f"capture failed with {summarize_error(error)}") from error
        if (self._run_kind, self._stage_name, key) not in self._verified_kinds:
            self._unverified_keys.add(key)
