"""Worker processes, which isolate measurements from each other's caches, memory and failures."""

from __future__ import annotations

import gc
import multiprocessing
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from typing import Any, TypeVar

import torch

T = TypeVar("T")
_PRELOADED_MODULES = [
    "benchmark.speed.comparison",
    "decaf.ops.numba_backend",
    "torch._dynamo",
    "torch_geometric.nn",
]


def _initialize_worker(device: torch.device, thread_count: int) -> None:
    # `Trainer` flushes denormals, so the peers do too. Threads that start later inherit the flag.
    torch.set_flush_denormal(True)
    torch.set_num_threads(thread_count)
    if device.type == "cuda":
        torch.cuda.set_device(device)


def _call_and_release_memory(function: Callable[..., T], *arguments: Any) -> T:
    result = function(*arguments)
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
    return result


class WorkerPool:
    """Numbered worker processes that start on demand. Use it as a context manager.

    A new process takes seconds to initialise CUDA, so on CUDA `call` reuses a worker until a call fails.
    On the CPU every `call` gets a new process, whose peak memory owes nothing to earlier calls.

    Args:
        timeout_seconds: the time from now after which waiting for a result raises `TimeoutError`.
    """

    def __init__(self, device: torch.device, thread_count: int, timeout_seconds: float | None = None) -> None:
        self.reuses_workers = device.type == "cuda"
        self._initializer_arguments = device, thread_count
        self._deadline = None if timeout_seconds is None else time.monotonic() + timeout_seconds
        self._workers: dict[int, tuple[ProcessPoolExecutor, list[multiprocessing.process.BaseProcess]]] = {}
        # Importing a library may start the CUDA driver, which does not survive a fork.
        self._context = multiprocessing.get_context("spawn" if device.type == "cuda" else "forkserver")
        multiprocessing.set_forkserver_preload(_PRELOADED_MODULES)

    def __enter__(self) -> WorkerPool:
        return self

    def __exit__(self, *_: object) -> None:
        for index in list(self._workers):
            self.stop_worker(index)

    def get_remaining_seconds(self) -> float | None:
        """Return the seconds until the timeout, or None if there is none."""
        return None if self._deadline is None else max(0, self._deadline - time.monotonic())

    def submit(self, index: int, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Queue `function(*arguments)` on the worker `index`."""
        if index not in self._workers:
            executor = ProcessPoolExecutor(1, self._context, _initialize_worker, self._initializer_arguments)
            other_processes = multiprocessing.active_children()
            executor.submit(int)  # Starts the process.
            self._workers[index] = executor, list({*multiprocessing.active_children()} - {*other_processes})
        return self._workers[index][0].submit(_call_and_release_memory, function, *arguments)

    def call(self, index: int, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments)` from the worker `index`. A failed worker is replaced."""
        try:
            result = self.submit(index, function, *arguments).result(self.get_remaining_seconds())
        except BaseException:  # A failed capture can leave the CUDA context or generator unusable.
            self.stop_worker(index)
            raise
        if not self.reuses_workers:
            self.stop_worker(index)
        return result

    def warm_up(
        self, calls: Iterable[tuple[int, Callable[..., Any], Sequence[Any]]]
    ) -> dict[int, BaseException]:
        """Execute calls (worker index, function, arguments) in parallel, for the caches that they fill.

        Returns:
            The error of each worker that had one. These workers are replaced.
        """
        indices = {self.submit(index, function, *arguments): index for index, function, arguments in calls}
        if wait(indices, self.get_remaining_seconds()).not_done:
            raise TimeoutError
        errors = {index: error for future, index in indices.items() if (error := future.exception())}
        for index in errors:
            self.stop_worker(index)
        return errors

    def stop_worker(self, index: int) -> None:
        """Kill the worker `index`, if it is running."""
        if index in self._workers:
            executor, processes = self._workers.pop(index)
            for process in processes:
                process.kill()
            executor.shutdown(cancel_futures=True)
