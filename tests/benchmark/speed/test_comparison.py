"""The ratios, the extrapolation of our sweep, and the isolation of failures, with simulated times."""

from dataclasses import replace

import pytest
from typer.testing import CliRunner

from benchmark.cli import app
from benchmark.speed import comparison, runs
from benchmark.speed.measurement import SweepCost
from benchmark.speed.peers import PEERS
from benchmark.speed.peers.model import UnsupportedCaseError
from tests.benchmark.speed.helpers import WORKLOAD, create_request

pytestmark = pytest.mark.usefixtures("inline_workers")


@pytest.fixture
def outcomes(monkeypatch):
    """Map each peer's name to its seconds or its error. Ours takes 2 seconds, and other peers 1000."""
    outcomes = {}

    def measure_peer(workload, peer, *_):
        if isinstance(outcome := outcomes.get(peer.name, 1000), Exception):
            raise outcome
        return SweepCost(outcome, 5, 1)

    monkeypatch.setattr(comparison, "measure_peer", measure_peer)
    monkeypatch.setattr(
        comparison, "measure_sweep", lambda workload, *_: (SweepCost(2, workload.total_epoch_count, 1), None)
    )
    for name in ("compile_kernels", "compute_task_pairs", "train_reference_model"):
        monkeypatch.setattr(comparison, name, lambda *_: None)
    return outcomes


def run_comparison(request, graph_names="a"):
    comparison.Comparison(request).run("Title", [(name, None) for name in graph_names])
    table = request.report.tables[1]
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def test_ratios_use_the_fastest_peer_of_each_kind(outcomes):
    outcomes |= {
        "PyG CSR": 50,
        "PyG sparse features": UnsupportedCaseError("dense features"),
        "Tuned torch": 8,
    }
    (row,) = run_comparison(request := create_request())
    assert (row["× stock"], row["× tuned"]) == ("25.0", "4.00")
    assert (row["Ours"], row["PyG CSR"], row["PyG sparse features"]) == (
        "2.50",
        "0.100 (5)",
        "dense features",
    )
    assert not request.report.failures


def test_summary_has_geometric_means_and_minima():
    assert comparison.summarize_ratios([("gcn", 2, 1), ("gcn", 8, None), ("gat", 32, 9)]) == [
        ["gcn", "2", "4.00", "2.00", "1.00", "1.00"],
        ["gat", "1", "32.0", "32.0", "9.00", "9.00"],
        ["all", "3", "8.00", "2.00", "3.00", "1.00"],
    ]


def test_failed_peer_keeps_the_others_and_sets_the_exit_status(outcomes):
    outcomes |= {"PyG edge_index": ArithmeticError("other logits"), "PyG CSR": 14}
    result = CliRunner().invoke(app, "speed peers --dataset demo --backbone gcn --device cpu")
    assert result.exit_code == 3
    assert "| failed " in result.stdout and "| 7.00 " in result.stdout
    assert "- PyG edge_index, demo, gcn: ArithmeticError: other logits" in result.stdout


@pytest.mark.parametrize("failing_name", ["PyG CUDA graphs", "PyG compile"])
def test_cuda_schedule_limits_compilation_and_does_not_repeat_failures(outcomes, monkeypatch, failing_name):
    monkeypatch.setattr(comparison, "select_peers", lambda is_cuda: PEERS)
    outcomes |= {failing_name: RuntimeError("planted"), "Tuned torch CUDA graphs": 6}
    request = create_request()
    request.workers.reuses_workers = True
    rows = run_comparison(replace(request, compiled_graph_count=1), "ab")
    assert len(request.report.failures) == 1
    assert [row["× tuned"] for row in rows] == ["3.00", "3.00"]
    expected = "skipped after a failure" if failing_name == "PyG compile" else "0.00500 (5)"
    assert [row["PyG compile CUDA graphs"] for row in rows] == [expected, "–"]


def test_measure_sweep_charges_graph_setup_once(monkeypatch):
    trainers = []

    def time_runs(trainer, task, method_name, run_count, epochs, **_):
        setup_seconds = 0 if trainer in trainers else 100
        trainers.append(trainer)
        return setup_seconds + 2 * run_count * epochs, []

    monkeypatch.setattr(runs, "_time_runs", time_runs)
    for name in ("compile_kernels", "generate_warmup_task", "train_reference_model"):
        monkeypatch.setattr(runs, name, lambda *_: None)
    cost, _ = runs.measure_sweep(replace(WORKLOAD, sampling_seconds=35, epoch_count=600), None, "gcn")
    assert (cost.seconds, cost.timed_epoch_count) == (100 + 2 * 5 * 600, 20)
