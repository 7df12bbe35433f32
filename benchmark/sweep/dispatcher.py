"""Assignment of requests to workers, within their batch sizes and the memory budget."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from benchmark.experiment.records import DatasetKey
from benchmark.sweep.jobs import Job, Request, RequestKey
from benchmark.sweep.pools import Pool

# A worker holds more runs than it interleaves, so that a stream never waits for the next job.
BATCH_RUNS_PER_STREAM = 4
GPU_BATCH_SIZE = 64


@dataclass(eq=False)
class WorkerState:
    """What the sweep knows of a worker.

    Attributes:
        requests: The assigned requests that have no response yet.
        dataset_key: The dataset of its latest request, which it has loaded.
    """

    index: int
    requests: dict[RequestKey, Request] = field(default_factory=dict)
    dataset_key: DatasetKey | None = None


class Dispatcher:
    """Submits jobs to the workers of `pool`.

    Args:
        pool: The workers.
        pop_request: Returns the next request, or None if there is none now.
        memory_limit: The bytes that one run may need, if `pool` has no shared budget.

    Attributes:
        futures: The jobs in progress. The caller removes those that it has handled.
        gpu_flags: The `uses_gpu` values of the results so far. The caller adds to it.
    """

    def __init__(
        self, pool: Pool, pop_request: Callable[[], Request | None], memory_limit: int | None
    ) -> None:
        self.futures: dict[Future, WorkerState] = {}
        self.gpu_flags: set[bool] = set()
        self._pool, self._pop_request, self._memory_limit = pool, pop_request, memory_limit
        self._workers: list[WorkerState] = []
        self._retries: deque[Request] = deque()

    @property
    def batch_size(self) -> int:
        """The maximum number of requests that a worker holds."""
        if concurrent_runs := self._pool.config.concurrent_runs:
            return BATCH_RUNS_PER_STREAM * concurrent_runs
        return GPU_BATCH_SIZE if self.gpu_flags == {True} else 1

    def submit_jobs(self) -> None:
        """Submit a job to each idle worker that has, or can be given, requests."""
        worker_count = self._pool.get_worker_count()
        self._workers += map(WorkerState, range(len(self._workers), worker_count))
        busy_workers = set(self.futures.values())
        idle_workers = [worker for worker in self._workers[:worker_count] if worker not in busy_workers]
        previous_counts = [len(worker.requests) for worker in idle_workers]
        self._assign_retries(idle_workers)
        # A waiting retry needs workers to drain.
        if not self._retries:
            self._assign_new_requests(idle_workers)
        for worker, previous_count in zip(idle_workers, previous_counts, strict=True):
            if worker.requests:
                job = Job(
                    requests=tuple(worker.requests.values())[previous_count:],
                    memory_limit=self._get_reserved_bytes(worker) or self._memory_limit,
                    run_to_completion=not self._pool.has_worker_affinity,
                )
                self.futures[self._pool.submit_job(worker.index, job)] = worker

    def retry_request(self, request: Request, required_bytes: int | None = None) -> bool:
        """Queue `request` to run alone, and return True, unless that would not give it more resources.

        Args:
            request: It lost its worker or ran out of memory, possibly because of other runs.
            required_bytes: The host memory to reserve; None for the whole budget.
        """
        budget = self._pool.memory_budget or 0
        reserved_bytes = (required_bytes or budget) if budget else 0
        gains_memory = request.reserved_bytes < reserved_bytes <= budget
        shared_worker = required_bytes is None and self.batch_size > 1 and not request.is_retry
        # A cluster may have a worker with more memory.
        may_change_worker = not self._pool.has_worker_affinity and not request.is_retry
        if should_retry := gains_memory or shared_worker or may_change_worker:
            self._retries.append(replace(request, is_retry=True, reserved_bytes=reserved_bytes))
        return should_retry

    def _assign_retries(self, idle_workers: list[WorkerState]) -> None:
        for worker in idle_workers:
            if (
                self._retries
                and not worker.requests
                and self._has_free_memory(self._retries[0].reserved_bytes)
            ):
                _assign_request(worker, self._retries.popleft())

    def _assign_new_requests(self, idle_workers: list[WorkerState]) -> None:
        workers = [
            worker
            for worker in idle_workers
            if not any(request.is_retry for request in worker.requests.values())
        ]
        while True:
            can_start = self._has_free_memory(self._get_memory_share())
            workers = [
                worker
                for worker in workers
                if len(worker.requests) < self.batch_size and (worker.requests or can_start)
            ]
            if not workers or (request := self._pop_request()) is None:
                return
            worker = _select_worker(workers, request)
            _assign_request(worker, request)
            # Until a dataset has been read its runs are unknown, and the next request would read another.
            if isinstance(request.key, DatasetKey):
                workers.remove(worker)

    def _has_free_memory(self, required_bytes: int) -> bool:
        return sum(map(self._get_reserved_bytes, self._workers)) + required_bytes <= (
            self._pool.memory_budget or 0
        )

    def _get_memory_share(self) -> int:
        return (self._pool.memory_budget or 0) // len(self._workers)

    def _get_reserved_bytes(self, worker: WorkerState) -> int:
        request = next(iter(worker.requests.values()), None)
        return (request.reserved_bytes or self._get_memory_share()) if request else 0


def _select_worker(workers: list[WorkerState], request: Request) -> WorkerState:
    """Return the least loaded worker, preferring one that has the request's dataset loaded."""
    return min(workers, key=lambda worker: (len(worker.requests), worker.dataset_key != request.dataset_key))


def _assign_request(worker: WorkerState, request: Request) -> None:
    worker.requests[request.key], worker.dataset_key = request, request.dataset_key
