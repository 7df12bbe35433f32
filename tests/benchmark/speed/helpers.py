"""Requests whose calls execute in the test process, which saves the start-up of workers."""

from concurrent.futures import Future
from pathlib import Path

from benchmark.speed.measurement import Workload
from benchmark.speed.report import Report
from benchmark.speed.request import SpeedRequest
from benchmark.speed.workers import WorkerPool
from tests.fixtures import CPU

WORKLOAD = Workload(CPU, thread_count=1, sampling_seconds=1e-6, epoch_count=10)


def submit_inline(pool, index, function, *arguments):
    """Replace `WorkerPool.submit` with a call in this process."""
    future = Future()
    try:
        future.set_result(function(*arguments))
    except Exception as error:
        future.set_exception(error)
    return future


def create_request(dataset_names=("demo",), data_directory=Path("absent"), workload=WORKLOAD):
    workers = WorkerPool(workload.device, 1)
    return SpeedRequest(workload, workers, Report("environment"), data_directory, dataset_names, ["gcn"])
