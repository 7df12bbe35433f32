"""What a speed measurement was asked to cover, and where its results go."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmark import data
from benchmark.data.catalog import MissingData
from benchmark.speed.measurement import Workload
from benchmark.speed.report import Report
from benchmark.speed.workers import WorkerPool
from decaf.graph import Task


@dataclass(frozen=True)
class SpeedRequest:
    """The arguments that all parts share.

    Attributes:
        dataset_names: if empty, each part uses its own default datasets.
        compiled_graph_count: on CUDA, the number of leading graphs on which the `torch.compile` peers run.
    """

    workload: Workload
    workers: WorkerPool
    report: Report
    data_directory: Path
    dataset_names: Sequence[str]
    backbones: Sequence[str]
    compiled_graph_count: int = 2

    def load_datasets(self, default_names: Sequence[str]) -> Iterator[tuple[str, data.Dataset]]:
        """Yield each dataset with its name. Absent ones are noted, and are a failure if all are absent."""
        names, missing_count = self.dataset_names or default_names, 0
        for name in names:
            try:
                dataset = data.load(name, self.data_directory)
            except MissingData as error:
                missing_count += 1
                self.report.add_note(f"{name} is missing: {error}")
            else:
                yield name, dataset
        if missing_count == len(names):
            self.report.add_failure(", ".join(names), f"missing from {self.data_directory}")

    def load_tasks(self, default_names: Sequence[str]) -> Iterator[tuple[str, Task]]:
        """Yield the name and the task of seed 0 of each dataset that `load_datasets` yields."""
        return ((name, dataset.split(0).task) for name, dataset in self.load_datasets(default_names))

    @contextmanager
    def record_failure(self, subject: str) -> Iterator[None]:
        """Report an exception in the block as a failure of `subject`, and continue. A timeout propagates."""
        try:
            yield
        except TimeoutError:
            raise
        except Exception as error:
            self.report.add_failure(subject, error)
