"""The parts of `benchmark speed` that time only our code, on tiny graphs."""

import pytest

from benchmark.speed import parts
from benchmark.speed.graphs import TaskShape
from benchmark.speed.measurement import SweepCost
from benchmark.speed.report import format_number
from benchmark.speed.runs import MethodCost
from decaf import ops
from tests.benchmark.speed.helpers import create_request

pytestmark = pytest.mark.usefixtures("inline_workers")


def test_threads_part_compares_the_fastest_repetitions(monkeypatch):
    times = {1: iter([9, 6, 7]), 2: iter([5, 8, 4])}
    monkeypatch.setattr(
        parts, "measure_method", lambda workload, *_: MethodCost(next(times[workload.thread_count]), 1, 1, 0)
    )
    parts.compare_thread_counts(request := create_request())
    assert request.report.tables[0].rows == [("demo", "6.00", "4.00", "1.50")]


def test_scaling_part_measures_ten_times_the_graph(monkeypatch):
    def measure_sweep(workload, task, backbone):
        node_count = task.train[0].graph.num_nodes
        return SweepCost(node_count / 100, 5, node_count**2), None

    monkeypatch.setattr(parts, "SCALING_SHAPE", TaskShape(20, 40, 4))
    monkeypatch.setattr(parts, "measure_sweep", measure_sweep)
    parts.measure_scaling(request := create_request())
    assert request.report.tables[0].rows == [("gcn", "4.00", "40.0", "10.0", "400", "40000", "100")]


def test_memory_part_trains_every_epoch(monkeypatch):
    monkeypatch.setattr(parts, "MEMORY_BACKBONES", {"demo": "sgc"})
    with ops.use_backend("torch"):
        parts.measure_memory(request := create_request(["cora"]))
    rows = request.report.tables[0].rows
    assert [row[:4] for row in rows] == [("demo", "eerm", "sgc", "10"), ("demo", "flood", "sgc", "10")]


def test_format_number_keeps_three_digits_without_an_exponent():
    values = 0, 6.274e-5, 9.996, 1234.4
    assert list(map(format_number, values)) == ["0.00", "0.0000627", "10.0", "1234"]
