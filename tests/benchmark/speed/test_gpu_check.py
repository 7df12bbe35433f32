"""The stages of `make gpu-check`, on the CPU."""

import json
from dataclasses import replace

import pytest
import torch
import typer
from typer.testing import CliRunner

from baselines import methods
from benchmark.cli import gpu_check
from benchmark.speed import parts, scores
from benchmark.speed.graphs import TaskShape
from benchmark.speed.report import Report
from benchmark.speed.runs import MethodCost, measure_method, measure_sweep, train_runs
from decaf import ops
from decaf.training import Run, Trainer
from tests.benchmark.speed.helpers import WORKLOAD, create_request
from tests.fixtures import CPU

pytestmark = pytest.mark.usefixtures("inline_workers")
TASK = TaskShape(60, 200, 8).generate_task()


def invoke_check(output_directory, *arguments):
    (app := typer.Typer()).command()(gpu_check.check_gpu)
    return CliRunner().invoke(app, ["--out", str(output_directory), "--device", "cpu", *arguments])


def test_peers_stage_writes_figures_and_reports_missing_datasets(tmp_path):
    datasets = "--dataset", "cora", "--dataset", "demo", "--data-dir", str(tmp_path)
    with ops.use_backend("torch"):
        result = invoke_check(tmp_path / "out", "peers", "--backbone", "sgc", "--seconds", "0.001", *datasets)
    assert result.exit_code == 0, result.output
    content = json.loads((tmp_path / "out" / "gpu-check.json").read_text())
    (measurement,) = content["measurements"]
    assert measurement["graph"] == "demo" and measurement["costs"]["Tuned torch"]["seconds"] > 0
    markdown = (tmp_path / "out" / "gpu-check.md").read_text()
    assert "cora is missing" in markdown and "torch " in content["environment"] and markdown in result.stdout


def test_check_fails_if_every_dataset_is_missing(tmp_path):
    result = invoke_check(tmp_path, "peers", "scores", "--dataset", "cora", "--data-dir", str(tmp_path))
    assert result.exit_code == 1 and result.stdout.count("- cora: missing from") == 2


def test_unknown_stage_is_bad_input(tmp_path):
    result = invoke_check(tmp_path, "peer")
    assert result.exit_code == 2 and "'peers'" in result.stderr


def test_report_is_saved_after_each_row(tmp_path):
    report = Report("environment", tmp_path / "report.md")
    report.add_row(report.add_table("Title", ["Column"]), ["cell"], value=1.5)
    assert "| cell" in (tmp_path / "report.md").read_text()
    assert json.loads((tmp_path / "report.json").read_text())["measurements"] == [
        {"table": "Title", "value": 1.5}
    ]


def test_failed_stage_continues_and_timeout_stops():
    def raise_timeout(request):
        raise TimeoutError

    request, calls = create_request(), []
    gpu_check.run_stages(
        request, {"a": lambda _: 1 / 0, "b": calls.append, "c": raise_timeout, "d": calls.append}
    )
    assert len(calls) == 1
    assert [failure.partition(":")[0] for failure in request.report.failures] == ["Stage `a`", "Stage `c`"]


@pytest.mark.parametrize(
    ("body", "fails"), [("pass", False), ("assert False", True), ("pytest.skip()", True)]
)
def test_tests_stage_requires_passing_tests(tmp_path, monkeypatch, body, fails):
    (tmp_path / "test_planted.py").write_text(
        f"import pytest\n@pytest.mark.cuda\ndef test_planted(): {body}\n"
    )
    monkeypatch.setattr(gpu_check, "REPOSITORY_DIRECTORY", tmp_path)
    monkeypatch.setattr(gpu_check, "_MAX_TEST_PROCESS_COUNT", 1)
    gpu_check.run_cuda_tests(request := create_request(), tmp_path / "log")
    assert bool(request.report.failures) == fails


@pytest.mark.parametrize(("offset", "verdict"), [(2.9, "agree"), (-3.1, "differ")])
def test_scores_verdict_is_relative_to_the_spread(monkeypatch, offset, verdict):
    def compute_test_scores(device, splits, *_):
        """The standard deviation of 0 to 9 is 3.03. Only the device under test gets several seeds at once."""
        return [seed + offset * (len(splits) > 1) for seed in splits]

    monkeypatch.setattr(scores, "compute_test_scores", compute_test_scores)
    scores.compare_scores(request := create_request())
    assert {row[-1] for row in request.report.tables[0].rows} == {verdict}
    assert bool(request.report.failures) == (verdict == "differ")


def test_methods_stage_covers_every_method_once(monkeypatch):
    def measure_method(workload, task, name, backbone):
        return MethodCost(2, 1, 200, 0) if name == "erm" else MethodCost(12, 1, 400, 0)

    monkeypatch.setattr(parts, "measure_method", measure_method)
    parts.compare_methods(request := create_request(["demo", "scm-covariate"]), repeats_methods=False)
    rows = request.report.tables[0].rows
    assert sorted(row[1] for row in rows) == sorted(["erm", *methods().keys() - {"chance"}])
    assert {row[5] for row in rows if row[1] != "erm"} == {"3.00"}


def test_measure_method_runs_a_fixed_number_of_epochs():
    with ops.use_backend("torch"):
        assert measure_method(replace(WORKLOAD, epoch_count=15), TASK, "irm", "sgc").epoch_count == 15


def test_train_runs_rejects_a_fallback(monkeypatch):
    run = Run(methods()["erm"](), TASK)
    run.fallback_reason = "capture failed"
    monkeypatch.setattr(Trainer, "train", lambda trainer, runs: runs)
    with pytest.raises(RuntimeError, match="fell back to eager execution: capture failed"):
        train_runs(Trainer(CPU), [run])


@pytest.mark.cuda
def test_cuda_sweep_is_timed_in_full():
    workload = replace(WORKLOAD, device=torch.device("cuda", 0))
    cost, _ = measure_sweep(workload, TASK, "sgc")
    assert cost.timed_epoch_count == 160 and cost.megabytes > 0
