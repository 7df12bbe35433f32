"""Commands say once how they read a user's graph."""

import json

import pytest


@pytest.fixture(autouse=True)
def write_graph(workspace):
    directory = workspace.directory / "shop"
    directory.mkdir()
    rows = "".join(f"{n},{'ok' if n % 4 else '[red]'},{n % 3},{n % 7 / 2}\n" for n in range(60))
    (directory / "nodes.csv").write_text(f"id,label,region,amount\n{rows}")
    (directory / "edges.csv").write_text("source,target\n" + "".join(f"{n},{n + 1}\n" for n in range(59)))


@pytest.mark.parametrize("command", ["run", "compare --jobs 2"])
def test_training_command_describes_the_graph_once_on_stderr(workspace, command):
    execute = workspace.run_in_process if command == "run" else workspace.run_in_subprocess
    result = execute(f"{command} --method light.py --dataset ./shop --seeds 2 --device cpu --json")
    assert json.loads(result.stdout)
    for line in ("shop: 60 nodes", "Split: stratified", "Positive class: [red]", "Columns used:"):
        assert result.stderr.count(line) == 1
    assert {record.positive_class for record in workspace.read_records()} == {"[red]"}


def test_data_command_takes_settings(workspace):
    assert "label = region" in workspace.run_in_process("data ./shop --set label_column=region").stdout
    assert "own graph" in workspace.run_in_process("data demo --set split=given", status=2).stderr
