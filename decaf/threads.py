"""The number of CPU threads that training and prediction use."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from decaf.errors import InputError
from decaf.lazy import LazyModule, torch

joblib, psutil = LazyModule("joblib"), LazyModule("psutil")

# The operating system counts CPU time in ticks of about 10 ms, so shorter intervals are too noisy.
_SAMPLING_INTERVAL_SECONDS = 0.25

_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=1)


def _get_core_limit() -> int:
    """Return the number of cores that the CPU affinity, the cgroup quota and OMP_NUM_THREADS allow."""
    outermost_count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    core_count = joblib.cpu_count()
    return min(core_count, int(outermost_count) or core_count) if outermost_count.isdecimal() else core_count


def _measure_external_load() -> tuple[int, float]:
    """Return the number of cores in the CPU affinity, and the CPU seconds of other processes on them."""
    cores = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        affinity = os.sched_getaffinity(0)
        cores = [core for index, core in enumerate(cores) if index in affinity] or cores
    return len(cores), sum(
        core.user + core.system + getattr(core, "nice", 0) for core in cores
    ) - time.process_time()


class _IdleCoreMonitor:
    """Counts the cores that other processes left idle between two samples; at the first sample, all."""

    def __init__(self) -> None:
        # The time, the CPU seconds of other processes, and the resulting count. Replaced atomically.
        self._sample: tuple[float, float, int] | None = None

    def get_idle_core_count(self) -> int:
        now, previous = time.monotonic(), self._sample
        if previous and now - previous[0] < _SAMPLING_INTERVAL_SECONDS:
            return previous[2]
        core_count, busy_seconds = _measure_external_load()
        busy_count = round((busy_seconds - previous[1]) / (now - previous[0])) if previous else 0
        idle_count = max(1, min(_get_core_limit(), core_count - busy_count))
        self._sample = now, busy_seconds, idle_count
        return idle_count


_monitor = _IdleCoreMonitor()


def get_thread_count() -> int:
    """Return the number of threads that a Numba kernel may use now. It is 1 outside `use_cpu_threads`."""
    return _thread_count.get() or _monitor.get_idle_core_count()


@contextmanager
def use_cpu_threads(thread_count: int | None, parallel_torch: bool = False) -> Iterator[None]:
    """Set the CPU threads of the calling thread's computations within the block.

    The results of the Numba kernels do not depend on their thread count. Those of torch's own
    reductions and matrix products do, so torch uses one thread unless `parallel_torch` is set.

    Args:
        thread_count: the number of threads. None means the idle cores, within the CPU affinity, the
            cgroup quota and OMP_NUM_THREADS. They are recounted four times a second.
        parallel_torch: whether torch's operators use several threads too: `thread_count`, or for None as
            many as the caller has configured. The load never changes that number, so results are repeatable.
    """
    if thread_count is not None and thread_count < 1:
        raise InputError(f"thread_count must be at least 1 or None, not {thread_count}.")
    previous_count = torch.get_num_threads()
    torch_count = (thread_count or previous_count) if parallel_torch else 1
    token = _thread_count.set(thread_count)
    try:
        if torch_count != previous_count:
            torch.set_num_threads(torch_count)
        yield
    finally:
        if torch.get_num_threads() != previous_count:
            torch.set_num_threads(previous_count)
        _thread_count.reset(token)
