"""The available memory, and the peak memory of runs."""

from __future__ import annotations

import ctypes
import gc
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

GB = 2**30
# Enough for torch and for most of the paper's cells. A larger run reserves other workers' shares.
WORKER_MEMORY_BYTES = 2 * GB
SAMPLING_INTERVAL_SECONDS = 0.1
CGROUP_LIST_PATH, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class _CgroupFiles(NamedTuple):
    """The names that a version of cgroups uses for a group's memory."""

    mount: str
    limit: str
    usage: str
    statistic_prefix: str


_CGROUP_V1 = _CgroupFiles("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_CGROUP_V2 = _CgroupFiles("", "memory.max", "memory.current", "")


def get_available_memory() -> int:
    """Return the available host memory in bytes, within the limits of a container or a batch job."""
    available_bytes = psutil.virtual_memory().available
    with suppress(OSError):
        for line in CGROUP_LIST_PATH.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            files, group = _CGROUP_V1 if controllers else _CGROUP_V2, Path(path.lstrip("/"))
            for directory in (group, *group.parents):
                with suppress(OSError, ValueError):  # No such file, or a limit of "max".
                    free_bytes = _read_cgroup_free_bytes(CGROUP_ROOT / files.mount / directory, files)
                    available_bytes = min(available_bytes, free_bytes)
    return available_bytes


def _read_cgroup_free_bytes(directory: Path, files: _CgroupFiles) -> int:
    limit_bytes, usage_bytes = (int((directory / name).read_text()) for name in (files.limit, files.usage))
    statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
    # The usage includes the page cache, which the kernel reclaims on demand.
    cache_bytes = sum(
        int(statistics.get(files.statistic_prefix + name, 0)) for name in ("active_file", "inactive_file")
    )
    return max(0, limit_bytes - usage_bytes + cache_bytes)


def get_resident_bytes() -> int:
    """Return the resident memory of this process."""
    return psutil.Process().memory_info().rss


def release_free_memory() -> None:
    """Collect garbage, and return the freed memory to the operating system if the C library can."""
    gc.collect()
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


class MemoryUsage(NamedTuple):
    host_bytes: int
    gpu_bytes: int


class MemoryMonitor:
    """Samples the memory of this process in one thread, and keeps the peak during each tracked run.

    Args:
        get_gpu_bytes: Returns the GPU memory that the process has reserved.
    """

    def __init__(self, get_gpu_bytes: Callable[[], int]) -> None:
        self._get_gpu_bytes = get_gpu_bytes
        self._peaks: dict[Hashable, MemoryUsage] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._sample_until_closed, daemon=True).start()

    def start_tracking(self, key: Hashable) -> None:
        with self._lock:
            self._peaks[key] = MemoryUsage(0, 0)

    def stop_tracking(self, key: Hashable) -> MemoryUsage:
        """Return the peak since `start_tracking(key)`."""
        self._sample_memory()
        with self._lock:
            return self._peaks.pop(key)

    def close(self) -> None:
        self._closed.set()

    def _sample_until_closed(self) -> None:
        while not self._closed.wait(SAMPLING_INTERVAL_SECONDS):
            if self._peaks:
                self._sample_memory()

    def _sample_memory(self) -> None:
        usage = get_resident_bytes(), self._get_gpu_bytes()
        with self._lock:
            self._peaks = {key: MemoryUsage(*map(max, peak, usage)) for key, peak in self._peaks.items()}
