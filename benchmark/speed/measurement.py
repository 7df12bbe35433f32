"""The workload that every implementation runs, and the measurement of time and memory."""

from __future__ import annotations

import gc
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import psutil
import torch

from decaf.training.trainer import CUDA_CONCURRENT_RUNS

T = TypeVar("T")
VALIDATION_INTERVAL = 5


@dataclass(frozen=True)
class Workload:
    """A sweep of ERM runs on one task that differ in their seed, and the resources to measure it with.

    Attributes:
        sampling_seconds: how long to time an implementation whose sweep is extrapolated.
        epoch_count: the epochs of each run, a multiple of `VALIDATION_INTERVAL`.
    """

    device: torch.device
    thread_count: int
    sampling_seconds: float
    epoch_count: int = 600

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def run_count(self) -> int:
        return CUDA_CONCURRENT_RUNS if self.is_cuda else 5

    @property
    def total_epoch_count(self) -> int:
        return self.run_count * self.epoch_count


class SweepCost(NamedTuple):
    """The cost of a workload to one implementation.

    Attributes:
        seconds: of the whole sweep, including set-up.
        timed_epoch_count: the epochs that were timed. The others are extrapolated.
        megabytes: the peak memory on the device, excluding the libraries.
    """

    seconds: float
    timed_epoch_count: int
    megabytes: float


def time_call(device: torch.device, function: Callable[[], T]) -> tuple[float, T]:
    """Return the seconds until `function` and its work on `device` have completed, and its result."""

    def read_clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    start_time, result = read_clock(), function()
    return read_clock() - start_time, result


def start_memory_meter(device: torch.device) -> Callable[[], float]:
    """Return a function that gives the peak memory of `device`, in MB above its present use.

    On the CPU the peak cannot be reset, so the process must not have done larger work before.
    """
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        # Allocated memory would omit the pools of CUDA graphs.
        initial_bytes = torch.cuda.memory_reserved(device)
        return lambda: (torch.cuda.max_memory_reserved(device) - initial_bytes) / 1e6
    initial_bytes = psutil.Process().memory_info().rss
    return lambda: max(0, get_peak_resident_bytes() - initial_bytes) / 1e6


def get_peak_resident_bytes() -> int:
    """Return the maximum resident set size of this process."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
