"""A sweep's progress on stderr: a bar on a terminal, and periodic lines in a log."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from benchmark.experiment.records import RunKey
from benchmark.sweep.costs import CostModel, format_duration, format_run_count

LOG_INTERVAL_SECONDS = 15
# Listing the remaining runs takes time linear in the sweep's size. This bounds its share of the total.
MAX_REPORTING_FRACTION = 0.01


class SweepProgress:
    """A context manager that reports the finished runs and estimates the remaining time."""

    def __init__(self, list_remaining_runs: Callable[[], Collection[RunKey]], costs: CostModel) -> None:
        self._list_remaining_runs, self._costs = list_remaining_runs, costs
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._finished_count, self._finished_cost = 0, 0.0
        self._start_time = self._next_report_time = time.monotonic()

    def __enter__(self) -> SweepProgress:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()
        if self._finished_count:
            elapsed = format_duration(time.monotonic() - self._start_time)
            self.print_message(f"{format_run_count(self._finished_count)} in {elapsed}.")

    def print_message(self, text: str) -> None:
        self._console.print(text)

    def count_run(self, key: RunKey) -> None:
        """Count the run `key` as finished, and report if a report is due."""
        self._finished_count += 1
        self._finished_cost += self._costs.estimate_run_seconds(key)
        if (now := time.monotonic()) < self._next_report_time:
            return
        remaining_runs = self._list_remaining_runs()
        # The estimates only weight runs against each other. The elapsed time sets the scale.
        scale = (now - self._start_time) / max(self._finished_cost, 1e-9)
        remaining_time = format_duration(scale * sum(map(self._costs.estimate_run_seconds, remaining_runs)))
        total_count = self._finished_count + len(remaining_runs)
        text = f"{self._finished_count}/{total_count} runs, about {remaining_time} left ({key.label})"
        self._bar.update(self._task, completed=self._finished_count, total=total_count, description=text)
        interval = (time.monotonic() - now) / MAX_REPORTING_FRACTION
        if not self._console.is_terminal:
            self.print_message(text)
            interval = max(interval, LOG_INTERVAL_SECONDS)
        self._next_report_time = now + interval
