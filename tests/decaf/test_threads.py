import time

import joblib
import pytest
import torch

from decaf import InputError, threads
from decaf.threads import get_thread_count, use_cpu_threads


@pytest.fixture
def eight_cores(monkeypatch):
    """A machine with eight cores, whose clock and external CPU seconds the test sets."""
    machine = {"time": 0.0, "busy_seconds": 0.0}
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(time, "monotonic", lambda: machine["time"])
    monkeypatch.setattr(threads, "_measure_external_load", lambda: (8, machine["busy_seconds"]))
    monkeypatch.setattr(threads, "_monitor", threads._IdleCoreMonitor())
    return machine


def test_default_follows_external_load(eight_cores):
    counts = []
    with use_cpu_threads(None):
        for seconds, busy_cores in [(0, 0), (1, 3), (0.1, 0), (1, 20), (1, 0)]:
            eight_cores["time"] += seconds
            eight_cores["busy_seconds"] += seconds * busy_cores
            counts.append(get_thread_count())
    assert counts == [8, 5, 5, 1, 8]


@pytest.mark.parametrize(("value", "expected"), [("3", 3), ("2,4", 2), ("64", 6), ("0", 6), ("all", 6)])
def test_default_respects_quota_and_omp_num_threads(eight_cores, monkeypatch, value, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    with use_cpu_threads(None):
        assert get_thread_count() == expected


def test_default_is_within_core_count_on_this_machine():
    with use_cpu_threads(None):
        assert 1 <= get_thread_count() <= joblib.cpu_count()


@pytest.mark.parametrize(
    ("thread_count", "parallel_torch", "expected"), [(2, False, 1), (2, True, 2), (None, True, 3)]
)
def test_torch_threads_are_set_and_restored_after_error(thread_count, parallel_torch, expected):
    initial_count = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with pytest.raises(KeyError), use_cpu_threads(thread_count, parallel_torch):
            assert torch.get_num_threads() == expected
            raise KeyError
        assert (torch.get_num_threads(), get_thread_count()) == (3, 1)
    finally:
        torch.set_num_threads(initial_count)


def test_zero_threads_are_rejected():
    with pytest.raises(InputError, match="thread_count must be at least 1"), use_cpu_threads(0):
        pass
