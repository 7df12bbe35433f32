"""A sweep reuses only the records that the current training code produced, unless it is told otherwise."""

import hashlib
import json
import sys

import pytest

from benchmark.experiment import methods
from benchmark.sweep.fill import Resources

COMPARE = "compare --method light.py --dataset scm-covariate --seeds 2 --no-search --device cpu"
TABLE = COMPARE.replace("compare", "table shifts")


@pytest.fixture(autouse=True)
def train_in_process(monkeypatch):
    create_pool = Resources.create_pool
    monkeypatch.setattr(Resources, "create_pool", lambda resources: create_pool(Resources(0, "cpu")))
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def set_training_code(monkeypatch):
    return lambda digest: monkeypatch.setattr(methods, "get_training_code_digest", lambda: digest)


def count_runs(workspace, arguments, status=0):
    previous_count = len(workspace.read_run_log())
    workspace.run_in_process(arguments, status)
    return len(workspace.read_run_log()) - previous_count


def edit_records(workspace, edit):
    (path,) = workspace.directory.glob("results/local/records/*.jsonl")
    path.write_text(
        "".join(json.dumps(edit(json.loads(line))) + "\n" for line in path.read_text().splitlines())
    )


@pytest.mark.parametrize("command", [COMPARE, TABLE])
def test_stale_records_are_retrained_unless_reused(workspace, set_training_code, command):
    assert count_runs(workspace, command) == 2
    set_training_code("edited")
    reused = workspace.run_in_process(f"{command} --reuse-stale")
    assert "Reused 2 runs" in reused.stderr and "Stale" in reused.stdout
    assert len(workspace.read_run_log()) == 2
    retrained = workspace.run_in_process(command)
    assert "--reuse-stale" in retrained.stderr and "Stale" not in retrained.stdout
    assert len(workspace.read_run_log()) == 4
    assert count_runs(workspace, command) == 0


def test_reverting_an_edit_returns_to_its_records_after_a_merge(workspace, set_training_code):
    for digest in ("first", "second"):
        set_training_code(digest)
        assert count_runs(workspace, COMPARE) == 2
    workspace.run_in_process("merge results/local --out merged")
    set_training_code("first")
    assert count_runs(workspace, f"{COMPARE} --out merged") == 0


def test_stale_records_render_with_a_note_and_count_in_a_dry_run(workspace, set_training_code):
    workspace.run_in_process(TABLE)
    set_training_code("edited")
    assert "2 runs to train" in workspace.run_in_process(f"{TABLE} --dry-run").stdout
    assert "0 runs to train" in workspace.run_in_process(f"{TABLE} --dry-run --reuse-stale").stdout
    assert count_runs(workspace, f"{TABLE} --render-only") == 0
    assert all("other training code" in text for text in workspace.read_tables().values())


def test_stale_success_does_not_hide_a_failure_of_the_current_code(workspace, set_training_code):
    workspace.run_in_process(TABLE)
    set_training_code("broken")
    workspace.set_hook("raise ValueError('a new bug')")
    for command in (TABLE, f"{TABLE} --render-only"):
        stdout = workspace.run_in_process(command, status=3).stdout
        assert "a new bug" in stdout and "Stale" not in stdout


def test_records_without_a_code_digest_render_and_can_be_reused(workspace):
    workspace.run_in_process(TABLE)
    revision = f"1-{hashlib.sha256(workspace.method.read_bytes()).hexdigest()[:12]}"
    edit_records(workspace, lambda fields: fields | {"code_digest": None, "revision": revision})
    assert "Stale" in workspace.run_in_process(f"{TABLE} --render-only").stdout
    assert count_runs(workspace, f"{TABLE} --reuse-stale") == 0
    assert count_runs(workspace, TABLE) == 2


def test_editing_an_imported_module_retrains_with_its_new_code_and_a_comment_does_not(workspace):
    (workspace.directory / "stale_outer.py").write_text("from stale_inner import SCALE")
    inner = workspace.directory / "stale_inner.py"
    inner.write_text("SCALE = 1")
    source = workspace.method.read_text().replace("self.noise *", "SCALE *")
    workspace.method.write_text(f"{source}\nfrom stale_outer import SCALE\n")
    first = workspace.run_in_process(f"{COMPARE} --json").stdout
    for path in (inner, workspace.method):
        path.write_text(path.read_text() + "\n# A comment.\n")
    assert count_runs(workspace, COMPARE) == 0
    inner.write_text("SCALE = 0.0")
    second = workspace.run_in_process(f"{COMPARE} --json").stdout
    assert len(workspace.read_run_log()) == 4
    assert json.loads(first)["results"][0]["scores"] != json.loads(second)["results"][0]["scores"]


def test_worker_with_other_training_code_fails_the_run(workspace, monkeypatch):
    monkeypatch.setattr("benchmark.sweep.worker.get_code_digest", lambda method: "older")
    assert "worker has older" in workspace.run_in_process(COMPARE, status=3).stderr
    assert not workspace.read_run_log()


@pytest.mark.parametrize(
    "fields",
    [
        {"valid": {}},
        {"valid": {"macro_f1": float("nan")}},
        {"test": {}},
        {"test": None},
        {"test": {"": {"accuracy": 1}}},
        {"test": {"": {"macro_f1": float("nan")}}},
        {"test": {"": {"macro_f1": None}}},
        {"test": {"": {"macro_f1": "70"}}},
    ],
)
def test_record_with_an_invalid_score_is_a_failure_that_is_retrained(workspace, fields):
    workspace.run_in_process(TABLE)
    edit_records(workspace, lambda record: record | fields if record["seed"] else record)
    stdout = workspace.run_in_process(f"{TABLE} --render-only", status=3).stdout
    assert "partial, n=1" in stdout and "the record's" in " ".join(stdout.split())
    assert count_runs(workspace, TABLE) == 1
