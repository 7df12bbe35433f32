import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.benchmark.sweep.helpers import SMALL_SWEEP, SWEEP, SWEEP_RUN_COUNT

RUN = "run --method erm --dataset demo"
INVALID_COMMANDS = {
    "run --method decaff --dataset cora": "Did you mean 'decaf'",
    "run --method erm --dataset citeser": "Did you mean 'citeseer'",
    "run --method absent.py --dataset cora": "Cannot read the method file",
    "run --method rex --dataset cora": "several training environments",
    "run --method erm --dataset facebook-1 --predictions p.csv": "one graph",
    f"{RUN} --backbone gcnn": "Did you mean 'gcn'",
    f"{RUN} --set hiden=8": "Did you mean 'hidden'",
    f"{RUN} --set hidden": "KEY=VALUE",
    f"{RUN} --set epochs=0": "from 1 up",
    f"{RUN} --set inductive=perhaps": "true or false",
    f"{RUN} --backbone gat --set hidden=10": "heads",
    f"{RUN} --seeds 0": "--seeds",
    f"{RUN} --device gpu": "cuda[:N]",
    f"{RUN} --profile papr": "Did you mean 'paper'",
    f"{RUN} --profile typo.toml": "Did you mean 'epochs'",
    f"{RUN} --predictions nowhere/p.csv": "no directory nowhere",
    "compare --dataset demo --method light.py --method twin.py": "both define a method named 'light'",
    "compare --dataset cora --dataset demo": "compare takes one --dataset, got 2",
    f"{RUN} --method=irm": "run takes one --method, got 2",
    f"{RUN} --set lr=1 --set LR=2": "one value for lr, got '1' and '2'",
    "table 1 --no-search --seeds 1 --seeds 2": "table takes one --seeds",
    "merge a --out b --out c": "merge takes one --out",
    "table 5": "Unknown table",
    "table 1 --dataset squirrel": "has no squirrel",
    "table 1 --shard 0/2": "from 1 to N",
    "table 1 --render-only --dry-run": "cannot be combined",
    "merge nowhere": "no subdirectory named records",
}


@pytest.mark.parametrize("arguments", INVALID_COMMANDS)
def test_invalid_command_exits_2_without_torch(workspace, monkeypatch, arguments):
    monkeypatch.setitem(sys.modules, "torch", None)
    (workspace.directory / "typo.toml").write_text("[settings]\nepoch = 3")
    (workspace.directory / "twin.py").write_text(workspace.method.read_text() + "# another\n")
    result = workspace.run_in_process(arguments, status=2)
    assert INVALID_COMMANDS[arguments] in result.stderr and not result.stdout
    assert not (workspace.directory / "results").exists()


def test_help_imports_no_slow_module(workspace):
    workspace.env["PYTHONPROFILEIMPORTTIME"] = "1"
    result = workspace.run_in_subprocess("--help")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "numpy", "pandas", "rich", "joblib", "socket"}


def test_commands_need_no_terminal_network_dgl_ogb_or_torch(workspace):
    for name in ("dgl", "ogb", "torch"):
        (workspace.modules / f"{name}.py").write_text("raise SystemExit('broken')")
    (workspace.modules / "sitecustomize.py").write_text(
        "import os, sys\nsys.addaudithook(lambda event, _: event == 'socket.connect' and os._exit(9))"
    )
    closed = {"preexec_fn": lambda: os.close(0)}
    workspace.run_in_subprocess("list", **closed)
    workspace.run_in_subprocess("table 1 --dry-run", **closed)
    workspace.run_in_subprocess("table 2 --render-only", status=3, **closed)
    (workspace.modules / "torch.py").unlink()
    workspace.run_in_subprocess("compare --dataset demo --method erm --profile smoke --jobs 1", **closed)


def test_list_gives_names_and_requirements(workspace):
    names = json.loads(workspace.run_in_process("list --json").stdout)
    methods = {entry["name"]: entry for entry in names["methods"]}
    assert methods["rex"]["needs"]["environments"] and not any(methods["decaf"]["needs"].values())
    assert [entry["name"] for entry in names["backbones"]] == ["sgc", "gcn", "gat", "h2gcn"]
    assert {"cora", "facebook-3", "scm-concept-a"} < {entry["name"] for entry in names["datasets"]}
    assert methods["flood"]["caveat"] in workspace.run_in_process("list").stdout


def test_dry_run_counts_remaining_runs_without_training(workspace):
    assert f"{SWEEP_RUN_COUNT} runs to train" in workspace.run_in_process(f"{SWEEP} --dry-run").stdout
    assert not workspace.read_run_log() and not (workspace.directory / "results").exists()
    workspace.run_in_process("run --method light.py --dataset scm-covariate --seeds 2 --device cpu")
    assert "11 runs to train" in workspace.run_in_process(f"{SMALL_SWEEP} --dry-run").stdout


def test_compare_reuses_records_and_reports_a_refusal(workspace):
    workspace.run_in_process("run --method light.py --dataset demo --device cpu")
    result = workspace.run_in_subprocess(
        "compare --dataset demo --method rex --method light.py --device cpu", status=3
    )
    assert len(workspace.read_run_log()) == 7
    assert result.stdout.index("light") < result.stdout.index("refused")


def test_make_quotes_its_variables():
    variables = ["PROFILE=my profile.toml", "JOBS=3", "DEVICE=cpu", "OUT=it's here"]
    command = ["make", "-s", "-o", ".venv/installed", "table11", "BENCHMARK=printf '%s|'", *variables]
    printed = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True).stdout
    assert printed == "table|11|--profile|my profile.toml|--device|cpu|--out|it's here|--jobs|3|"
