"""Real worker processes: reuse, replacement and the timeout."""

import os
import time
from concurrent.futures.process import BrokenProcessPool

import psutil
import pytest

from benchmark.speed.workers import WorkerPool
from tests.fixtures import CPU


def test_cpu_calls_get_new_processes():
    with WorkerPool(CPU, 1) as workers:
        process_ids = {workers.call(0, os.getpid) for _ in range(2)}
    assert len(process_ids - {os.getpid()}) == 2
    assert not any(map(psutil.pid_exists, process_ids))


@pytest.mark.parametrize(
    ("function", "argument", "error"), [(int, "x", ValueError), (os._exit, 1, BrokenProcessPool)]
)
def test_failure_replaces_only_its_worker(function, argument, error):
    with WorkerPool(CPU, 1) as workers:
        workers.reuses_workers = True
        process_ids = [workers.call(index, os.getpid) for index in range(3)]
        with pytest.raises(error):
            workers.call(0, function, argument)
        errors = workers.warm_up([(1, function, [argument]), (2, int, [])])
        assert list(errors) == [1] and isinstance(errors[1], error)
        assert [workers.call(index, os.getpid) in process_ids for index in range(3)] == [False, False, True]


def test_timeout_kills_workers_with_queued_calls():
    calls = [(0, time.sleep, [3600]), (0, len, [bytes(2**22)])]
    with pytest.raises(TimeoutError), WorkerPool(CPU, 1, timeout_seconds=0.5) as workers:
        workers.warm_up(calls)
