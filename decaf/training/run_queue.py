"""Admission of runs within a concurrency limit and a memory budget."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from decaf.randomness import RandomState
from decaf.training.executors import EagerExecutor
from decaf.training.run import Run
from decaf.training.slots import Slot


@dataclass(eq=False)
class ActiveRun:
    """A run with the resources that it holds.

    Attributes:
        seconds: its share of the elapsed time, which concurrent runs split equally.
    """

    run: Run
    slot: Slot
    executor: EagerExecutor
    random_state: RandomState
    memory_bytes: int
    started: bool = False
    seconds: float = 0.0


class RunQueue:
    """The waiting and active runs of one `Trainer.train` call.

    Args:
        concurrency: the most runs that may be active.
        memory_budget: the bytes that the active runs may need together. One run is always admitted.
    """

    def __init__(self, runs: Iterable[Run], concurrency: int, memory_budget: float) -> None:
        self.active: deque[ActiveRun] = deque()
        self.concurrency = self._max_concurrency = concurrency
        self._memory_budget = memory_budget
        self._runs = iter(runs)
        self._waiting: deque[Run] = deque()
        self._restarted_runs: set[Run] = set()  # Those that ran out of memory and have not ended.
        self._exclusive_runs: set[Run] = set()

    def pop_admissible_run(self) -> tuple[Run, int] | None:
        """Return the next run and its estimated bytes, or None if there is none or it must wait."""
        if len(self.active) >= self.concurrency:
            return None
        if (run := self._waiting.popleft() if self._waiting else next(self._runs, None)) is None:
            return None
        # The eager call and the graph's pool each hold one step's activations.
        memory_bytes = 2 * run.method.estimate_memory_bytes(run.task) if self.concurrency > 1 else 0
        total_bytes = memory_bytes + sum(active.memory_bytes for active in self.active)
        if self.active and total_bytes > self._memory_budget:
            self._waiting.appendleft(run)
            return None
        return run, memory_bytes

    def push_restart(self, run: Run) -> None:
        """Make `run` the next to be admitted."""
        self._waiting.appendleft(run)

    def mark_ended(self, run: Run) -> None:
        """Forget `run`, and raise a lowered concurrency by one if no restarted run remains."""
        self._restarted_runs.discard(run)
        self._exclusive_runs.discard(run)
        if not self._restarted_runs:
            self.concurrency = min(self.concurrency + 1, self._max_concurrency)

    def restart_after_out_of_memory(self, run: Run) -> bool:
        """Halve the concurrency and queue `run` again. Return False if it has already restarted alone."""
        if run in self._exclusive_runs:
            return False
        self._restarted_runs.add(run)
        self.concurrency = max(1, min(self.concurrency, len(self.active) + 1) // 2)
        if self.concurrency == 1:
            self._exclusive_runs.add(run)
        self.push_restart(run)
        return True
