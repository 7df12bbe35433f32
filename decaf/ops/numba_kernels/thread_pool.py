"""Parallel execution of task kernels, with results that do not depend on the thread count.

A call is split into tasks by the sizes of its operands alone. Each task writes its own part of the output,
or its own partial sum, so it does not matter which thread runs it or when.
"""

import functools
import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from decaf.ops.numba_kernels import scheduler
from decaf.ops.numba_kernels.compile import Kernel
from decaf.threads import get_thread_count

MAX_TASK_COUNT = 128
# The least cost of a task, in multiply-adds of a dense product: about 25 microseconds.
_TASK_COST = 2**20
# The cost of reading or writing a float that is not in the first-level cache, in the same unit.
MEMORY_COST = 4

# The launcher and the address of each kernel that has run.
_entry_points: dict[Kernel, tuple[Kernel, int]] = {}


class _ThreadPool(threading.local):
    """The scheduler state and the worker threads of each calling thread."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Discard the state and the workers."""
        self.state = np.zeros(scheduler.STATE_LENGTH, np.int64)
        self._executor = ThreadPoolExecutor(MAX_TASK_COUNT, "decaf-kernel")
        self._workers: dict[int, Future[None]] = {}

    def wake_workers(self, thread_count: int, task_count: int) -> None:
        """Have enough workers poll for a job of `task_count` tasks, and dismiss the surplus ones."""
        self.state[scheduler.WORKER_COUNT] = thread_count - 1
        for index in range(min(thread_count, task_count) - 1):
            if not self._workers:
                scheduler.serve_jobs(self.state, thread_count)  # Compiles, and returns at once.
            if index not in self._workers or self._workers[index].done():
                with suppress(RuntimeError):  # No thread can start, as at interpreter shutdown.
                    self._workers[index] = self._executor.submit(scheduler.serve_jobs, self.state, index)


_pool = _ThreadPool()
if hasattr(os, "register_at_fork"):  # Worker threads do not survive a fork.
    os.register_at_fork(after_in_child=_pool.reset)


def _compile_entry_point(kernel: Any, arguments: tuple[Any, ...]) -> tuple[Kernel, int]:
    argument_types = tuple(map(numba.typeof, arguments))
    signature = (numba.int64, numba.int64, numba.int64, *argument_types)
    kernel.compile(signature)
    result = kernel.overloads[signature]
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return scheduler.compile_launcher(argument_types), address


@functools.lru_cache(1024)
def count_tasks(cost: int, limit: int = MAX_TASK_COUNT) -> int:
    """Return the number of tasks, from 1 to `limit`, for a call that takes `cost` multiply-adds."""
    task_count = max(1, min(cost // _TASK_COST, limit, MAX_TASK_COUNT))
    return 1 << (task_count.bit_length() - 1)  # A power of two divides evenly among the usual core counts.


def run_tasks(kernel: Kernel, task_count: int, item_count: int, *arguments: Any) -> None:
    """Call `kernel(task, start, stop, *arguments)` for each task, on the threads of `use_cpu_threads`.

    Args:
        kernel: a task kernel. Its arguments must have the same types in every call.
        task_count: the number of tasks, which must not depend on the thread count.
        item_count: the tasks' ranges [start, stop) partition this many items evenly. Some may be empty.
        arguments: arrays and scalars.
    """
    if kernel not in _entry_points:
        _entry_points[kernel] = _compile_entry_point(kernel, arguments)
    launch, address = _entry_points[kernel]
    if task_count > 1:
        _pool.wake_workers(get_thread_count(), task_count)
    launch(_pool.state, address, task_count, item_count, arguments)
