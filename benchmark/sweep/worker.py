"""A worker: it reads datasets, feeds runs to one `Trainer`, and turns them into records."""

from __future__ import annotations

import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from benchmark.data.catalog import MissingData
from benchmark.experiment.cell import Cell
from benchmark.experiment.methods import get_code_digest, get_revision
from benchmark.experiment.records import Record, RunKey
from benchmark.experiment.search import PLACEHOLDER_BACKBONE
from benchmark.experiment.status import Status
from benchmark.sweep import environment, memory
from benchmark.sweep.dataset_cache import DatasetCache, get_data_version
from benchmark.sweep.jobs import (
    InsufficientMemory,
    Job,
    JobResult,
    ReadFailure,
    ReadSuccess,
    Request,
    RequestKey,
    Response,
    WorkerConfig,
    format_error,
)
from benchmark.sweep.scoring import get_threshold_metric, score_split
from decaf.device import resolve_device
from decaf.errors import DivergedError, InputError
from decaf.lazy import LazyModule, torch
from decaf.method import Method

if TYPE_CHECKING:
    from benchmark.data import Dataset, Split
    from decaf import training
else:
    training = LazyModule("decaf.training")

# A GPU stalls between jobs, so a resumable job collects the runs that end within this time.
MIN_JOB_SECONDS = 0.5
# Concurrent runs have different seeds, and each split may have graphs of its own.
GPU_CACHED_SPLIT_COUNT = 8


class _ActiveRun(NamedTuple):
    request: Request
    dataset: Dataset
    split: Split


class Worker:
    """Executes jobs on one device. It is also the iterator of runs that its `Trainer` polls.

    A failure of one request is returned as its response, and does not affect the others.
    """

    def __init__(self, config: WorkerConfig) -> None:
        self.config, self._device = config, resolve_device(config.device)
        self._uses_gpu = self._device.type == "cuda"
        self.datasets = DatasetCache(config.data_directory, GPU_CACHED_SPLIT_COUNT if self._uses_gpu else 1)
        get_gpu_bytes = partial(torch.cuda.memory_reserved, self._device) if self._uses_gpu else int
        self._monitor = memory.MemoryMonitor(get_gpu_bytes)
        # Read at start-up, since the checkout may change during a sweep.
        self._environment_fields = {
            "versions": environment.get_package_versions(),
            "commit": environment.get_commit(),
        }
        self._queue: deque[Request] = deque()
        self._active_runs: dict[training.Run, _ActiveRun] = {}
        self._ended_runs: Iterator[training.Run] | None = None
        self._responses: dict[RequestKey, Response] = {}
        self._memory_limit: int | None = None

    @cached_property
    def trainer(self) -> training.Trainer:
        return training.Trainer(self._device, self.config.thread_count, self.config.concurrent_runs)

    def run_job(self, job: Job) -> JobResult:
        """Queue the requests of `job`, and train until there are responses to return."""
        self._responses, self._memory_limit = {}, job.memory_limit
        for request in job.requests:
            if isinstance(request.key, RunKey):
                self._queue.append(request)
            else:
                self._responses[request.key] = self._read_dataset(request)
        try:
            if (self._queue or self._active_runs) and (job.run_to_completion or not self._responses):
                self._train_runs(job.run_to_completion)
        except Exception as error:
            self._queue.clear()
            self._active_runs.clear()
            self._ended_runs = None
            vars(self).pop("trainer", None)
            return JobResult(self._responses, self._uses_gpu, format_error(error))
        return JobResult(self._responses, self._uses_gpu)

    def close(self) -> None:
        """Discard the unfinished runs, and stop the memory monitor."""
        self._ended_runs = None
        self._monitor.close()

    def __iter__(self) -> Worker:
        return self

    def __next__(self) -> training.Run:
        """Return the next queued run. Unlike a generator, this resumes when the queue is refilled."""
        while self._queue:
            request = self._queue.popleft()
            try:
                if (run := self._create_run(request)) is not None:
                    return run
            except (Exception, SystemExit) as error:
                self._responses[request.key] = _create_error_record(request, error)
        raise StopIteration

    def _train_runs(self, run_to_completion: bool) -> None:
        if self._ended_runs is None:
            self._ended_runs = self.trainer.train(self)
        deadline = time.monotonic() + MIN_JOB_SECONDS
        for run in self._ended_runs:
            self._record_run(run)
            should_return = not self._queue or time.monotonic() > deadline
            if should_return and not run_to_completion and (self._queue or self._active_runs):
                return
        self._ended_runs = None
        if self._uses_gpu:
            self.trainer.release_memory()

    def _read_dataset(self, request: Request) -> ReadSuccess | ReadFailure:
        try:
            dataset = self.datasets.get_dataset(request)
            description = dataset.description.format_text() if dataset.description else ""
            return ReadSuccess(get_data_version(dataset), description)
        except MissingData as error:
            return ReadFailure(Status.MISSING_DATA, f"missing {', '.join(map(str, error.files))}", str(error))
        except Exception as error:
            return ReadFailure(_get_error_status(error), format_error(error), str(error))

    def _create_run(self, request: Request) -> training.Run | None:
        """Return the run of `request`, or store the response that refuses it and return None."""
        key = request.key
        assert isinstance(key, RunKey)
        dataset = self.datasets.get_dataset(request)
        if (data_version := get_data_version(dataset)) != key.data_version:
            raise InputError(
                f"data_digest mismatch for dataset '{key.dataset_key.dataset}': "
                f"expected {key.data_version}, worker read {data_version}"
            )
        if (code_digest := get_code_digest(request.cell.method_class)) != request.code_digest:
            raise InputError(
                f"code_digest mismatch for method '{key.method}': expected {request.code_digest}, worker has "
                f"{code_digest}. The code was edited during the sweep, or the worker needs a restart"
            )
        split, method = dataset.split(key.seed), create_method(request.cell, key, self.config.device)
        if reason := method.get_unsupported_reason(len(split.task.train)):
            self._responses[key] = request.create_failure_record(Status.REFUSED, reason)
            return None
        # On a GPU, the `Trainer` admits runs within the device's memory.
        if not self._uses_gpu and (shortage := self._check_host_memory(method, split)):
            self._responses[key] = shortage
            return None
        run = training.Run(method, split.task)
        self._active_runs[run] = _ActiveRun(request, dataset, split)
        self._monitor.start_tracking(id(run))
        return run

    def _check_host_memory(self, method: Method, split: Split) -> InsufficientMemory | None:
        required_bytes = method.estimate_memory_bytes(
            split.task, [part.graph for part in split.test.values()]
        )
        if 2 * required_bytes + memory.WORKER_MEMORY_BYTES > self._get_available_memory():
            self.datasets.evict_datasets(kept_count=1)
        if required_bytes > self._get_available_memory():
            memory.release_free_memory()
        limit_bytes = self._memory_limit or self._get_available_memory()
        if self.config.resident_limit:
            limit_bytes = min(limit_bytes, self._get_available_memory())
        return InsufficientMemory(required_bytes, limit_bytes) if required_bytes > limit_bytes else None

    def _get_available_memory(self) -> int:
        available_bytes = memory.get_available_memory()
        if self.config.resident_limit:
            return max(0, min(available_bytes, self.config.resident_limit - memory.get_resident_bytes()))
        return available_bytes

    def _record_run(self, run: training.Run) -> None:
        """Store the response to the ended `run`, and free its memory."""
        request, dataset, split = self._active_runs[run]
        try:
            if run.error is not None:
                raise run.error
            record = self._create_record(request, run.method, dataset, split)
        except (Exception, SystemExit) as error:
            record = _create_error_record(request, error)
            # The traceback's frames hold the run's tensors.
            run.error = error.__traceback__ = error.__context__ = None
        peak = self._monitor.stop_tracking(id(run))
        record.peak_mb, record.peak_gpu_mb = peak.host_bytes >> 20, peak.gpu_bytes >> 20 or None
        self._responses[request.key] = record
        del self._active_runs[run]
        run.reset()

    def _create_record(self, request: Request, method: Any, dataset: Dataset, split: Split) -> Record:
        assert isinstance(request.key, RunKey)
        threshold_metric = get_threshold_metric(dataset, split.task, method)
        return Record.from_run_key(
            request.key,
            **score_split(split, partial(self.trainer.compute_probabilities, method), threshold_metric),
            missing_tests={name: str(file) for name, file in dataset.missing_tests.items()},
            selection_metric=threshold_metric or method.selection_metric,
            choices={name: np.asarray(value).tolist() for name, value in method.choices.items()},
            epochs=int(method.epochs_run),
            reached_epoch_limit=bool(method.reached_epoch_limit),
            train_seconds=round(method.train_seconds, 3),
            device=f"cuda ({torch.cuda.get_device_name(self._device)})" if self._uses_gpu else "cpu",
            threads=1 if self._uses_gpu else self.config.thread_count or 0,
            code_digest=request.code_digest,
            **self._environment_fields,
        )


_process_worker: Worker | None = None
# torch's default generator belongs to the process, and a Dask worker may have several threads.
_process_lock = threading.Lock()


def run_job(job: Job, config: WorkerConfig) -> JobResult:
    """Execute `job` on this process's `Worker`, which is replaced when `config` changes."""
    global _process_worker
    with _process_lock:
        if _process_worker is None or _process_worker.config != config:
            previous_worker, _process_worker = _process_worker, Worker(config)
            if previous_worker:
                previous_worker.close()
        return _process_worker.run_job(job)


def release_worker() -> bool:
    """Free this process's `Worker` with its caches, and return True, unless it is executing a job."""
    global _process_worker
    if not _process_lock.acquire(blocking=False):
        return False
    try:
        if _process_worker:
            _process_worker.close()
            _process_worker = None
        memory.release_free_memory()
    finally:
        _process_lock.release()
    return True


def list_devices(requested_device: str) -> list[str]:
    """Return the devices that `requested_device` stands for: every visible GPU, unless it names one."""
    device = resolve_device(requested_device)
    if device.type == "cpu" or ":" in requested_device:
        return [str(device)]
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def create_method(cell: Cell, key: RunKey, device: str) -> Method:
    """Return the untrained method that `key` describes."""
    if (revision := get_revision(cell.method_class)) != key.revision:
        raise InputError(
            f"revision mismatch for method '{key.method}': expected {key.revision}, worker has {revision}"
        )
    settings: dict[str, Any] = dict(key.settings)
    return cell.method_class(
        backbone=key.backbone or PLACEHOLDER_BACKBONE, seed=key.seed, device=device, **settings
    )


def _create_error_record(request: Request, error: BaseException) -> Record:
    # The author of a method file needs the innermost line of that file.
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f" (line {frame.lineno})" for frame in frames if frame.filename == request.cell.method]
    return request.create_failure_record(_get_error_status(error), format_error(error) + "".join(lines[-1:]))


def _get_error_status(error: BaseException) -> Status:
    if isinstance(error, DivergedError):
        return Status.DIVERGED
    # torch's CPU allocator raises a plain RuntimeError.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return Status.OUT_OF_MEMORY
    return Status.FAILED
