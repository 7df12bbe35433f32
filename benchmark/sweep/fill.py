"""The entry point of a sweep: train the runs that a list of cells lacks."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from benchmark.data.catalog import resolve_data_directory
from benchmark.experiment.cell import Cell
from benchmark.experiment.outcome import Outcome
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import Record, RecordStore, RunKey
from benchmark.experiment.search import Search
from benchmark.sweep.costs import CostModel, format_run_count
from benchmark.sweep.dask_pool import DaskPool
from benchmark.sweep.jobs import WorkerConfig
from benchmark.sweep.memory import GB
from benchmark.sweep.planner import Planner
from benchmark.sweep.pools import InProcessPool, LocalPool, Pool
from benchmark.sweep.progress import SweepProgress
from benchmark.sweep.runner import Runner
from decaf.device import parse_device


@dataclass(frozen=True)
class Resources:
    """Where to train. Only `device` affects scores.

    Args:
        jobs: The number of worker processes. None means one for each GPU, or else as many as cores and
            memory allow. 0 trains in this process.
        device: `auto`, `cpu` or `cuda[:N]`.
        threads: CPU threads for each worker. None means the idle cores, if workers are fewer than cores.
        data_directory: None for the default directory.
        memory: Gigabytes of host memory for all local workers together, or for each Dask worker. None means
            the available memory.
        scheduler: The address of a Dask scheduler, whose workers replace local ones.
        concurrent_runs: The maximum number of runs that a worker interleaves. None means 16 on a GPU, else 1.
    """

    jobs: int | None = None
    device: str = "auto"
    threads: int | None = 1
    data_directory: Path | None = None
    memory: float | None = None
    scheduler: str | None = None
    concurrent_runs: int | None = None

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else max(1, int(self.memory * GB))

    def create_pool(self) -> Pool:
        directory, device = resolve_data_directory(self.data_directory).resolve(), parse_device(self.device)
        config = WorkerConfig(uuid.uuid4().hex, directory, device, self.threads, self.concurrent_runs)
        if self.scheduler:
            return DaskPool(config, self.scheduler)
        return InProcessPool(config) if self.jobs == 0 else LocalPool(config, self.jobs, self.memory_bytes)


@dataclass(frozen=True)
class SweepResult:
    """Each cell's outcome, the records of the sweep's runs, and those of the datasets it could not read."""

    outcomes: dict[Cell, Outcome]
    new_records: list[Record]
    read_failures: list[Record]


def fill(
    cells: Sequence[Cell],
    profile: Profile,
    store: RecordStore,
    resources: Resources,
    retrain: bool = False,
    reuse_stale: bool = False,
) -> SweepResult:
    """Train the runs of `cells` that the current code has not completed, roughly in the order of `cells`.

    Args:
        cells: The cells to complete.
        profile: Gives their candidates and seeds.
        store: Holds the existing records, and receives each new one as its run ends.
        resources: Where to train.
        retrain: Whether to ignore the existing records.
        reuse_stale: Whether to accept the records of other training code, instead of repeating their runs.
    """
    searches = [Search.from_cell(cell, profile) for cell in dict.fromkeys(cells)]
    planner = Planner(searches, RecordStore() if retrain else store, reuse_stale)
    store.check_writable()
    progress = SweepProgress(planner.list_remaining_runs, CostModel(store))
    with closing(resources.create_pool()) as pool, progress:
        if not reuse_stale and planner.list_remaining_runs() and planner.stale_keys:
            progress.print_message(
                "Some records are of other training code, so their runs are repeated. "
                "To keep them, pass --reuse-stale."
            )
        Runner(planner, pool, store, progress, resources.memory_bytes).run_sweep()
        if reuse_stale and planner.stale_keys:
            progress.print_message(
                f"Reused {format_run_count(len(planner.stale_keys))} of other training code."
            )
    outcomes = {search.cell: planner.get_outcome(search) for search in searches}
    return SweepResult(outcomes, list(planner.new_records.values()), list(planner.read_failures.values()))


def estimate_remaining_runs(
    cells: Sequence[Cell],
    profile: Profile,
    store: RecordStore,
    published: RecordStore,
    reuse_stale: bool = False,
) -> dict[RunKey, float]:
    """Return the runs that `fill` would train, with their estimated seconds, without reading any dataset."""
    planner = Planner([Search.from_cell(cell, profile) for cell in cells], store, reuse_stale)
    costs = CostModel(chain(store, published))
    return {key: costs.estimate_run_seconds(key) for key in planner.list_remaining_runs()}
