"""The messages between a sweep and its workers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from benchmark.experiment.cell import Cell
from benchmark.experiment.records import DatasetKey, DataVersion, Record, RunKey
from benchmark.experiment.status import Status

RequestKey = RunKey | DatasetKey


@dataclass(frozen=True)
class Request:
    """A run to train or, if `key` is a `DatasetKey`, a dataset whose `DataVersion` is needed.

    Attributes:
        cell: Locates the method and the dataset.
        code_digest: The digest of the training code that the worker must have.
        is_retry: Whether the request ran out of memory or lost its worker. It then has a worker to itself.
        reserved_bytes: The host memory reserved for a retry; 0 for a worker's equal share.
    """

    cell: Cell
    key: RequestKey
    code_digest: str | None = None
    is_retry: bool = False
    reserved_bytes: int = 0

    @property
    def dataset_key(self) -> DatasetKey:
        return self.key.dataset_key if isinstance(self.key, RunKey) else self.key

    def create_failure_record(self, status: Status, reason: str) -> Record:
        if isinstance(self.key, RunKey):
            return Record.from_run_key(self.key, status=status, reason=reason, code_digest=self.code_digest)
        return Record(
            dataset=self.key.dataset, data_settings=dict(self.key.settings), status=status, reason=reason
        )


@dataclass(frozen=True)
class WorkerConfig:
    """The options of a worker that are constant during a sweep.

    Attributes:
        sweep_id: Invalidates cached datasets, since a cluster's workers outlive a sweep and files may change.
        thread_count: CPU threads; None for the idle cores.
        concurrent_runs: The maximum number of interleaved runs; None for the `Trainer`'s default.
        resident_limit: The resident bytes that the worker's process must stay below, if it has such a limit.
    """

    sweep_id: str
    data_directory: Path
    device: str
    thread_count: int | None
    concurrent_runs: int | None
    resident_limit: int | None = None


@dataclass(frozen=True)
class Job:
    """Requests to append to a worker's queue.

    Attributes:
        memory_limit: The host memory in bytes that a run may need; None for the available memory.
        run_to_completion: Whether to return only when the queue is empty. Otherwise the job returns as runs
            end, and the worker's next job resumes the others.
    """

    requests: tuple[Request, ...]
    memory_limit: int | None
    run_to_completion: bool


@dataclass(frozen=True)
class ReadSuccess:
    """The response if a dataset was read. `description` says how, if it is a user's graph."""

    data_version: DataVersion
    description: str


@dataclass(frozen=True)
class ReadFailure:
    """The response if a dataset is missing or malformed. `message` may hold paths, and `reason` does not."""

    status: Status
    reason: str
    message: str


@dataclass(frozen=True)
class InsufficientMemory:
    """The response if a run's estimated memory exceeds the job's `memory_limit`."""

    required_bytes: int
    limit_bytes: int


Response = Record | ReadSuccess | ReadFailure | InsufficientMemory


@dataclass(frozen=True)
class JobResult:
    """The requests that ended during a job.

    Attributes:
        fatal_error: Why the worker discarded its other requests, such as an unusable CUDA context.
    """

    responses: dict[RequestKey, Response]
    uses_gpu: bool = False
    fatal_error: str = ""


def format_error(error: BaseException) -> str:
    """Return `error` as one line without directory names, since records may be published."""
    text = re.sub(r"(?<![\w:/.])/(?:[^\s/'\"]+/)+", "", " ".join(str(error).split()))
    return f"{type(error).__name__}: {text}".removeprefix("InputError: ").removesuffix(": ")[:300]
