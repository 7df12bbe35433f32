"""The workers of a Dask cluster, kept within Dask's memory limit.

Dask pauses a worker whose process exceeds a fraction of its limit, 80% by default, until its memory falls.
It can spill only its own data, so cached datasets would keep a worker paused, with its queued jobs, for ever.
"""

from __future__ import annotations

import logging
import time
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from benchmark.sweep import memory, worker
from benchmark.sweep.jobs import Job, JobResult, WorkerConfig
from benchmark.sweep.pools import Pool
from decaf.errors import InputError

if TYPE_CHECKING:
    import distributed

# How long all workers may be paused and idle, after their caches were freed, before the sweep stops.
PAUSE_TIMEOUT_SECONDS = 30


def run_dask_job(job: Job, config: WorkerConfig) -> JobResult:
    """Execute `job` in a Dask worker, below the resident memory at which Dask pauses it."""
    from distributed import get_worker

    manager = get_worker().memory_manager
    limit_bytes = int((manager.memory_limit or 0) * (manager.memory_pause_fraction or 1))
    if any(request.is_retry for request in job.requests):
        worker.release_worker()
    result = worker.run_job(job, replace(config, resident_limit=limit_bytes or None))
    if limit_bytes and memory.get_resident_bytes() > limit_bytes:
        worker.release_worker()
    return result


class DaskPool(Pool):
    """The workers of the Dask scheduler at `address`. They may join and leave at any time."""

    has_worker_affinity = False

    def __init__(self, config: WorkerConfig, address: str) -> None:
        self.config = replace(config, thread_count=config.thread_count or 1)
        try:
            from distributed import Client, KilledWorker
        except ImportError as error:
            raise InputError("--scheduler needs Dask: install decaf-bench with its `dask` extra.") from error
        self.worker_crash_errors = (KilledWorker,)
        # The sweep reports a lost scheduler in one line, where Dask would log tracebacks.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot connect to a Dask scheduler at {address}: {error}") from error
        self._tasks: dict[Any, tuple[distributed.Future, Job, Future]] = {}
        self._paused_addresses: set[str] = set()
        self._last_usable_time = time.monotonic()

    def get_worker_count(self) -> int:
        self._check_connection()
        # One extra job makes an empty or adaptive cluster see demand.
        return len(self._client.nthreads()) + 1

    def submit_job(self, worker_index: int, job: Job) -> Future:
        future: Future = Future()
        self._submit_task(job, future)
        return future

    def check_workers(self) -> list[str]:
        """Free the caches of paused workers, and move their queued jobs to other workers.

        Raises:
            OSError: all workers have been paused and idle for `PAUSE_TIMEOUT_SECONDS`.
        """
        workers = self._get_workers()
        paused = [address for address, info in workers.items() if info["status"] == "paused"]
        messages = [
            f"Dask paused the worker {address}, whose memory limit is "
            f"{workers[address]['memory_limit'] / memory.GB:.1f} GB. Its cached datasets are freed when idle."
            for address in paused
            if address not in self._paused_addresses
        ]
        self._paused_addresses = set(paused)
        # Unlike a task, `Client.run` executes on a paused worker.
        released = (
            self._client.run(worker.release_worker, workers=paused, on_error="ignore") if paused else {}
        )
        if idle := [address for address, is_idle in released.items() if is_idle]:
            for key in (key for keys in self._client.processing(idle).values() for key in keys):
                self._resubmit_task(key)
        if not workers or len(idle) < len(workers):
            self._last_usable_time = time.monotonic()
        elif time.monotonic() > self._last_usable_time + PAUSE_TIMEOUT_SECONDS:
            raise OSError(
                "All Dask workers stay paused for lack of memory. Restart them with a larger --memory-limit."
            )
        return messages

    def close(self) -> None:
        self._tasks.clear()
        self._client.close()

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise ConnectionError("The connection to the Dask scheduler was lost.")

    def _get_workers(self) -> dict[str, dict[str, Any]]:
        self._check_connection()
        return self._client.scheduler_info(n_workers=-1).get("workers", {})

    def _submit_task(self, job: Job, future: Future) -> None:
        placement: dict[str, Any] = {}
        if any(request.is_retry for request in job.requests) and (largest := self._list_largest_workers()):
            placement = {"workers": largest, "allow_other_workers": True}
        task = self._client.submit(run_dask_job, job, self.config, pure=False, **placement)
        self._tasks[task.key] = task, job, future
        task.add_done_callback(self._forward_result)

    def _list_largest_workers(self) -> list[str]:
        limits = {
            address: info["memory_limit"] or float("inf") for address, info in self._get_workers().items()
        }
        largest_limit = max(limits.values(), default=0)
        return [address for address, limit in limits.items() if limit == largest_limit]

    def _resubmit_task(self, key: Any) -> None:
        if entry := self._tasks.pop(key, None):
            task, job, future = entry
            task.cancel()
            self._submit_task(job, future)

    def _forward_result(self, task: distributed.Future) -> None:
        # Dask calls this in another thread. Whichever thread pops the entry completes its future.
        if entry := self._tasks.pop(task.key, None):
            _, _, future = entry
            try:
                future.set_result(task.result())
            except Exception as error:
                future.set_exception(error)
