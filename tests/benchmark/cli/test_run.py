import csv
import json
import platform
from statistics import fmean, stdev

import numpy as np
import pytest
from sklearn.metrics import f1_score

from benchmark.cli import summary
from benchmark.report.reference import PrintedCell

RUN = "run --dataset demo --device cpu --json"
SHORT_SCHEDULE = "--seeds 2 --set hidden=16 --set epochs=20 --set lr=0.02 --device cpu --json"


def write_graph(directory, test_label=lambda label: label):
    """Three classes that show in the features, with given parts. Returns the test nodes' labels by id."""
    rng = np.random.default_rng(0)
    directory.mkdir(parents=True)
    nodes, test_labels = ["id,label,split,a,b,c"], {}
    for node in range(180):
        label, part = node % 3, ("train", "valid", "test")[node // 60]
        features = ",".join(f"{value:.3f}" for value in np.eye(3)[label] + rng.normal(0, 0.5, 3))
        if part == "test":
            label = test_label(label)
            test_labels[f"{node:04}"] = f"c{label}"
        nodes.append(f"{node:04},c{label},{part},{features}")
    (directory / "nodes.csv").write_text("\n".join(nodes))
    edges = (f"{node:04},{(node + 3 * step) % 180:04}" for node in range(180) for step in (1, 7))
    (directory / "edges.csv").write_text("\n".join(["source,target", *edges]))
    return test_labels


def test_the_json_agrees_with_the_records(workspace):
    result = json.loads(workspace.run_in_process(f"{RUN} --method light.py --seeds 3 --set HIDDEN=8").stdout)
    records = workspace.read_records()
    best = max(records[:3], key=lambda record: record.valid["macro_f1"])
    scores = [record.test[""]["macro_f1"] for record in records if record.settings == best.settings]
    assert (result["scores"], result["mean"], result["std"]) == (scores, fmean(scores), stdev(scores))
    assert result["settings"].items() >= {"hidden": 8, "noise": best.settings["noise"]}.items()
    assert (result["epochs"], result["train_seconds"]) == (5 * 7, 5 * 0.25)
    assert result["reached_epoch_limit"] == [False, True, False]
    names = [result[key] for key in ("method", "dataset", "backbone", "metric")]
    assert names == ["light", "demo", "gcn", "macro_f1"]


def test_text_has_caveat_reference_scores_and_published_protocol(workspace, monkeypatch):
    expected_key = ("demo", "sgc", "light", "")
    monkeypatch.setattr(
        summary, "get_paper_cell", lambda *key: {expected_key: PrintedCell("ok", (58.85, 1.5))}[key]
    )
    monkeypatch.setattr(
        summary, "get_published_cell", lambda *key: {expected_key: PrintedCell("ok", (61, 2), "old")}[key]
    )
    result = workspace.run_in_process(
        "run --dataset DEMO --backbone SGC --method light.py --seeds 1 --device cpu"
    )
    assert "(paper 58.85 ± 1.50; published 61.00 ± 2.00)" in result.stdout
    assert "published under: old" in result.stdout
    assert "a test double" in result.stdout and "left" in result.stderr


def test_run_retrains_to_the_same_scores(workspace):
    (workspace.modules / "torch.py").unlink()
    command = f"{RUN} --method decaf --profile smoke"
    first, second = (
        json.loads(workspace.run_in_process(command).stdout),
        json.loads(workspace.run_in_subprocess(f"{command} --jobs 2").stdout),
    )
    assert first["scores"] == second["scores"] and len(set(first["scores"])) == 2
    assert first["epochs"] == second["epochs"] > 0


def test_a_record_describes_its_environment_and_rebuilds_its_score(workspace):
    workspace.run_in_process(
        f"{RUN} --method erm --backbone gat --seeds 1 --no-search --set epochs=6 --set grouping=3"
    )
    record = workspace.read_records()[-1]
    assert record.versions["numpy"] == np.__version__ and record.data_digest and record.peak_mb
    assert (record.device, record.threads) == ("cpu", 0)
    assert record.reached_epoch_limit is True and record.peak_gpu_mb is None and record.code_digest
    assert (
        platform.node() not in json.loads(record.to_json_line()).values()
        and b"/" not in record.to_json_line()
    )
    fixed = " ".join(f"--set {k}={v}" for k, v in (record.settings | record.data_settings).items())
    again = workspace.run_in_process(
        f"{RUN} --method {record.method} --backbone {record.backbone} --seeds 1 {fixed}"
    )
    assert json.loads(again.stdout)["scores"] == [record.test[""]["macro_f1"]]


def test_changing_test_labels_changes_no_choice_and_no_prediction(workspace):
    results = []
    for name, relabel in (("true", lambda label: label), ("false", lambda label: (label + 1) % 3)):
        write_graph(workspace.directory / name, relabel)
        options = f"{SHORT_SCHEDULE} --set effect_epochs=20"
        output = workspace.run_in_process(
            f"run --method decaf --dataset {name} --predictions {name}.csv {options}"
        ).stdout
        results.append(json.loads(output))
    true, false = results
    assert (true["settings"], true["choices"]) == (false["settings"], false["choices"])
    assert (workspace.directory / "true.csv").read_text() == (workspace.directory / "false.csv").read_text()
    assert true["mean"] > 80 > 20 > false["mean"]


@pytest.mark.parametrize("command", ["run", "compare --method chance"])
def test_predictions_are_those_that_were_scored(workspace, command):
    test_labels = write_graph(workspace.directory / "cora")
    options = f"--method erm --dataset ./cora --no-search --jobs 1 {SHORT_SCHEDULE}"
    result = json.loads(workspace.run_in_process(f"{command} {options} --predictions p.csv").stdout)
    with (workspace.directory / "p.csv").open() as file:
        predicted = {row["id"]: row["prediction"] for row in csv.DictReader(file)}
    expected = 100 * f1_score(
        list(test_labels.values()), [predicted[node] for node in test_labels], average="macro"
    )
    assert result.get("results", [result])[0]["scores"][0] == pytest.approx(expected, abs=1e-4)
    assert {record.dataset for record in workspace.read_records()} == {"own:cora"}


def test_missing_dataset_error_names_file_and_directory(workspace):
    result = workspace.run_in_process("run --method erm --dataset roman-empire --device cpu --json", status=3)
    assert json.loads(result.stdout)["status"] == "missing-data"
    assert "roman_empire.npz" in result.stderr and str(workspace.directory / "data") in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--method rex", "several training environments"),
        ("--method erm --predictions graph/nodes.csv", "would overwrite"),
        ("--method erm --out graph/nodes.csv/below", "Cannot write records"),
    ],
)
def test_invalid_options_for_a_user_graph(workspace, arguments, expected_message):
    write_graph(workspace.directory / "graph")
    assert (
        expected_message
        in workspace.run_in_process(f"run --dataset graph --device cpu {arguments}", status=2).stderr
    )


def test_a_malformed_graph_is_bad_input(workspace):
    write_graph(workspace.directory / "graph")
    (workspace.directory / "graph/edges.csv").write_text("source,target\n0001,nobody\n")
    result = workspace.run_in_process("run --method erm --dataset graph --device cpu", status=2)
    assert "nobody" in result.stderr and not result.stdout
