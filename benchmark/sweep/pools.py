"""Where workers run: in this process, or in joblib's worker processes. `dask_pool` adds clusters.

`joblib.Parallel` needs all jobs in advance, and loses them all if one worker is killed. Here later jobs
depend on earlier results, so each local worker has an executor of its own.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING

from benchmark.sweep import memory, worker
from benchmark.sweep.jobs import Job, WorkerConfig

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Pool(ABC):
    """A set of workers, numbered from 0, each of which executes one `Job` at a time.

    Attributes:
        config: The workers' options.
        memory_budget: The host memory in bytes that the workers share, if they are local processes.
        worker_crash_errors: What a future raises if its worker dies.
        has_worker_affinity: Whether the jobs of one index reach one worker, which can then resume runs.
    """

    config: WorkerConfig
    memory_budget: int | None = None
    worker_crash_errors: tuple[type[Exception], ...] = ()
    has_worker_affinity = True

    @abstractmethod
    def get_worker_count(self) -> int: ...

    @abstractmethod
    def submit_job(self, worker_index: int, job: Job) -> Future:
        """Return a future of the `JobResult`."""

    def restart_worker(self, worker_index: int) -> None:  # noqa: B027
        """Replace a worker whose process is dead or unusable, if the pool owns that process."""

    def check_workers(self) -> list[str]:
        """Recover workers that have stalled, and return a message for each new case. Called periodically."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Cancel the jobs in progress."""


class InProcessPool(Pool):
    """One worker in this process, which avoids a process's start-up time."""

    def __init__(self, config: WorkerConfig) -> None:
        self.config = replace(config, device=worker.list_devices(config.device)[0])
        self._worker = worker.Worker(self.config)

    def get_worker_count(self) -> int:
        return 1

    def submit_job(self, worker_index: int, job: Job) -> Future:
        future: Future = Future()
        with redirect_stdout(sys.stderr):  # stdout is reserved for results.
            future.set_result(self._worker.run_job(job))
        return future

    def close(self) -> None:
        self._worker.close()


class LocalPool(Pool):
    """Worker processes that share this machine's memory, and are assigned to its devices round-robin.

    Args:
        config: A `thread_count` of None becomes 1 unless there are fewer workers than cores.
        worker_count: None for one worker for each GPU, or as many as cores and memory allow.
        memory_budget: Bytes for all workers together; None for the available memory.
    """

    def __init__(self, config: WorkerConfig, worker_count: int | None, memory_budget: int | None) -> None:
        from joblib import cpu_count
        from joblib.externals.loky import BrokenProcessPool

        self.config, self.worker_crash_errors = config, (BrokenProcessPool,)
        self.memory_budget = budget = memory_budget or memory.get_available_memory()
        self._executors: dict[int, Executor] = {}
        try:
            self._devices = self._list_devices()
        except BaseException:
            self.close()
            raise
        gpu_count = sum(device != "cpu" for device in self._devices)
        self._worker_count = worker_count or gpu_count or count_cpu_workers(config.thread_count, budget)
        if config.thread_count is None and self._worker_count >= cpu_count():
            self.config = replace(config, thread_count=1)

    def get_worker_count(self) -> int:
        return self._worker_count

    def submit_job(self, worker_index: int, job: Job) -> Future:
        config = replace(self.config, device=self._devices[worker_index % len(self._devices)])
        try:
            return self._get_executor(worker_index).submit(worker.run_job, job, config)
        except self.worker_crash_errors as error:  # The worker died between two jobs.
            future: Future = Future()
            future.set_exception(error)
            return future

    def restart_worker(self, worker_index: int) -> None:
        self._executors.pop(worker_index).shutdown(kill_workers=True)  # type: ignore[call-arg]

    def close(self) -> None:
        for worker_index in list(self._executors):
            self.restart_worker(worker_index)

    def _list_devices(self) -> list[str]:
        if self.config.device == "cpu":
            return ["cpu"]
        # A worker imports torch anyway, and this process does not.
        return self._get_executor(0).submit(worker.list_devices, self.config.device).result()

    def _get_executor(self, worker_index: int) -> Executor:
        from joblib.externals.loky import ProcessPoolExecutor

        if worker_index not in self._executors:
            libraries = ("OMP", "OPENBLAS", "MKL", "NUMBA") if self.config.thread_count else ()
            limits = {f"{name}_NUM_THREADS": str(self.config.thread_count) for name in libraries}
            self._executors[worker_index] = ProcessPoolExecutor(
                1, initializer=_initialize_worker, initargs=(os.getpid(),), env=limits
            )
        return self._executors[worker_index]


def count_cpu_workers(thread_count: int | None, memory_budget: int) -> int:
    """Return the number of workers that this machine's cores and `memory_budget` bytes allow."""
    from joblib import cpu_count

    return max(1, min(cpu_count() // (thread_count or 1), memory_budget // memory.WORKER_MEMORY_BYTES))


def _initialize_worker(parent_pid: int) -> None:
    from joblib.externals.loky import process_executor

    # loky would treat cached graphs as a memory leak, and replace the worker.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the sweep terminates its workers.
    os.dup2(2, 1)  # stdout is reserved for results.

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
