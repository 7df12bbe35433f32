"""The loop that submits jobs and stores their results as they arrive."""

from __future__ import annotations

import tempfile
import time
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait

from benchmark.experiment.records import DatasetKey, Record, RecordStore, RunKey
from benchmark.experiment.status import Status
from benchmark.sweep.dispatcher import Dispatcher, WorkerState
from benchmark.sweep.jobs import (
    InsufficientMemory,
    JobResult,
    ReadFailure,
    ReadSuccess,
    Request,
    Response,
    format_error,
)
from benchmark.sweep.memory import GB
from benchmark.sweep.planner import Planner
from benchmark.sweep.pools import Pool
from benchmark.sweep.progress import SweepProgress

# How often a cluster's new workers and other sweeps' records are noticed.
POLL_INTERVAL_SECONDS = 2


class Runner:
    """Executes the requests of `planner` on `pool`, and adds their records to `store`.

    Args:
        memory_limit: The bytes that one run may need, if `pool` has no shared budget.
    """

    def __init__(
        self,
        planner: Planner,
        pool: Pool,
        store: RecordStore,
        progress: SweepProgress,
        memory_limit: int | None,
    ) -> None:
        self._planner, self._pool, self._store, self._progress = planner, pool, store, progress
        self._dispatcher = Dispatcher(pool, planner.pop_request, memory_limit)
        self._unsaved_records: list[Record] = []

    def run_sweep(self) -> None:
        futures, refresh_time = self._dispatcher.futures, time.monotonic()
        try:
            self._dispatcher.submit_jobs()
            while futures:
                for future in wait(futures, POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
                    self._handle_result(futures.pop(future), self._get_result(future))
                self._store.add(*self._unsaved_records)
                self._unsaved_records.clear()
                if time.monotonic() > refresh_time + POLL_INTERVAL_SECONDS:
                    self._store.refresh()
                    for message in self._pool.check_workers():
                        self._progress.print_message(message)
                    refresh_time = time.monotonic()
                self._dispatcher.submit_jobs()
        except BaseException:
            self._save_remaining_records()
            raise

    def _get_result(self, future: Future) -> JobResult:
        try:
            result = future.result()
        except self._pool.worker_crash_errors:
            return JobResult({}, fatal_error="the worker process was killed, possibly for lack of memory")
        except CancelledError as error:
            raise ConnectionError("Dask cancelled a job. The scheduler may have stopped.") from error
        except Exception as error:
            return JobResult({}, fatal_error=format_error(error))
        self._dispatcher.gpu_flags.add(result.uses_gpu)
        return result

    def _handle_result(self, worker: WorkerState, result: JobResult) -> None:
        for key, response in result.responses.items():
            self._handle_response(worker.requests.pop(key), response)
        if result.fatal_error:
            self._progress.print_message(f"Worker {worker.index} failed: {result.fatal_error}")
            self._pool.restart_worker(worker.index)
            for request in worker.requests.values():
                if not self._dispatcher.retry_request(request):
                    self._add_record(
                        request, request.create_failure_record(Status.FAILED, result.fatal_error)
                    )
            worker.requests.clear()

    def _handle_response(self, request: Request, response: Response) -> None:
        match response:
            case ReadSuccess(data_version, description):
                if description:
                    self._progress.print_message(description)
                self._store.set_current_data_version(request.dataset_key, data_version)
                self._planner.add_data_version(request.dataset_key, data_version)
            case ReadFailure(status, reason, message):
                self._add_record(request, request.create_failure_record(status, reason), message)
            case InsufficientMemory(required_bytes, limit_bytes):
                if not self._dispatcher.retry_request(request, required_bytes):
                    limit_bytes = self._pool.memory_budget or limit_bytes
                    reason = (
                        f"needs about {required_bytes / GB:.1f} GB of memory, limit {limit_bytes / GB:.1f} GB"
                    )
                    self._add_record(request, request.create_failure_record(Status.OUT_OF_MEMORY, reason))
            case Record():
                response = response.check_scores()
                if response.status != Status.OUT_OF_MEMORY or not self._dispatcher.retry_request(request):
                    self._add_record(request, response)

    def _add_record(self, request: Request, record: Record, message: str = "") -> None:
        self._unsaved_records.append(record)
        self._planner.add_record(request.key, record)
        match request.key:
            case DatasetKey():
                self._progress.print_message(
                    f"Cannot read {request.cell.dataset}: {message or record.reason}"
                )
            case RunKey() as key:
                self._progress.count_run(key)
                if not record.ok:
                    self._progress.print_message(
                        f"{key.label}, seed {key.seed}: {record.status}: {record.reason}"
                    )

    def _save_remaining_records(self) -> None:
        """Store the records that have arrived, in a temporary directory if the store cannot be written."""
        futures = (future for future in self._dispatcher.futures if future.done() and not future.cancelled())
        results = (future.result() for future in futures if not future.exception())
        responses = (response for result in results for response in result.responses.values())
        records = self._unsaved_records + [
            record for record in responses if isinstance(record, Record) and record.ok
        ]
        try:
            self._store.add(*records)
        except OSError:
            directory = tempfile.mkdtemp(prefix="decaf-records-")
            RecordStore(directory).add(*records)
            self._progress.print_message(
                f"Saved {len(records)} records elsewhere. To add them: benchmark merge {directory}"
            )
