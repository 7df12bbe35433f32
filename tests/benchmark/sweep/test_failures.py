"""A failure affects only its own run or cells."""

import errno
import re
import resource
from collections import Counter

import pytest

from benchmark.experiment import records
from tests.benchmark.sweep.helpers import SMALL_SWEEP

RUN = "run --method light.py --dataset demo --seeds 3 --device cpu"


def count_statuses(workspace):
    return Counter(record.status for record in workspace.read_records())


def test_a_failure_is_recorded_with_its_cause_and_retried_next_time(workspace):
    workspace.set_hook("if self.seed == 1: open(directory / 'absent.txt')")
    first = workspace.run_in_subprocess(f"{SMALL_SWEEP} --jobs 1", status=3)
    assert count_statuses(workspace) == {"ok": 12, "failed": 3}
    assert (
        "FileNotFoundError" in first.stdout
        and "absent.txt" in workspace.read_tables()["tables/shifts-seeds=3.csv"]
    )
    for path in workspace.directory.glob("results/local/*/*"):
        assert str(workspace.directory) not in path.read_text()
    workspace.set_hook("")
    workspace.run_in_subprocess(f"{SMALL_SWEEP} --jobs 1")
    assert count_statuses(workspace) == {"ok": 15}
    assert len(workspace.read_run_log()) == 15


def test_run_is_retried_after_a_worker_crash(workspace):
    workspace.set_hook(
        "if not (directory / 'once').exists(): (directory / 'once').touch(); os.kill(os.getpid(), 9)"
    )
    workspace.run_in_subprocess(f"{SMALL_SWEEP} --jobs 2")
    assert count_statuses(workspace) == {"ok": 15}


def test_run_that_always_crashes_its_worker_fails_alone(workspace):
    workspace.set_hook("if self.seed == 1: os.kill(os.getpid(), 9)")
    workspace.run_in_subprocess(f"{SMALL_SWEEP} --dataset scm-covariate --jobs 2", status=3)
    (failure,) = (record for record in workspace.read_records() if not record.ok)
    assert (failure.seed, count_statuses(workspace)["ok"]) == (1, 4)
    assert "killed" in failure.reason


@pytest.mark.parametrize("error", ["MemoryError()", "__import__('torch').OutOfMemoryError('GPU full')"])
def test_running_out_of_memory(workspace, error):
    workspace.set_hook(f"if self.seed == 2: raise {error}")
    workspace.run_in_subprocess(f"{SMALL_SWEEP} --dataset scm-covariate --jobs 1", status=3)
    assert count_statuses(workspace) == {"ok": 4, "oom": 1}


def test_run_over_the_memory_limit_is_not_started(workspace):
    (workspace.directory / "heavy.py").write_text(
        workspace.method.read_text().replace('name = "light"', 'name = "heavy"').replace("2**20", "2**30")
    )
    result = workspace.run_in_subprocess(f"{SMALL_SWEEP} --method heavy.py --jobs 2 --memory 1", status=3)
    assert "OOM" in result.stdout and "needs about 64.0 GB" in result.stdout
    assert len(workspace.read_run_log()) == count_statuses(workspace)["ok"] == 15


def test_runs_too_large_to_share_memory_are_serialized(workspace):
    workspace.set_hook("time.sleep(0.1)")
    workspace.run_in_subprocess(f"{SMALL_SWEEP} --dataset scm-covariate --jobs 2 --memory 1 --set hidden=700")
    intervals = sorted((run["start"], run["end"]) for run in workspace.read_run_log())
    assert len(intervals) == 5
    assert all(intervals[n][1] <= intervals[n + 1][0] for n in range(4))


def test_diverged_candidate_is_not_selected(workspace):
    workspace.set_hook(
        "from decaf.errors import DivergedError\nif self.noise == 0.1: raise DivergedError('nan')"
    )
    assert "noise=0.5" in workspace.run_in_process(RUN).stdout
    assert count_statuses(workspace) == {"ok": 4, "diverged": 1}


def test_real_divergence_is_recorded(workspace):
    result = workspace.run_in_process(
        "run --method erm --dataset demo --profile smoke --set lr=1e30 --device cpu", status=3
    )
    assert "failed" in result.stdout and "Training diverged" in result.stdout
    assert count_statuses(workspace) == {"diverged": 1}


def test_full_disk_loses_no_record(workspace, monkeypatch):
    append = records._append_lines

    def append_until_full(directory, dataset, lines):
        if "local" in directory.parts and len(workspace.read_run_log()) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        append(directory, dataset, lines)

    with monkeypatch.context() as patch:
        patch.setattr(records, "_append_lines", append_until_full)
        patch.setattr("tempfile.tempdir", str(workspace.directory))
        stderr = workspace.run_in_process(RUN, status=3).stderr
    assert "No space left" in stderr
    workspace.run_in_process(re.search("benchmark (merge .*)", stderr)[1])
    assert len(workspace.read_records()) == len(workspace.read_run_log()) == 3


def test_truncated_write_does_not_corrupt_the_store(workspace):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))

    sweep = f"{SMALL_SWEEP} --dataset scm-covariate --jobs 1"
    assert "Stopped" in workspace.run_in_subprocess(sweep, status=3, preexec_fn=limit_file_size).stderr
    (path,) = workspace.directory.glob("results/local/records/*.jsonl")
    assert not path.read_text().endswith("\n")
    workspace.run_in_subprocess(sweep)
    assert count_statuses(workspace) == {"ok": 5}


def test_missing_or_corrupt_data_affects_only_its_cells(workspace):
    (workspace.directory / "data/tolokers").mkdir(parents=True)
    (workspace.directory / "data/tolokers/tolokers.npz").write_text("<html>")
    sweep = "table 2 4 --method light.py --seeds 1 --no-search --device cpu"
    workspace.run_in_subprocess(f"{sweep} --jobs 1", status=3)
    tables = workspace.read_tables()
    assert tables["tables/table4-no-search-seeds=1.csv"].count(",ok,") == 6
    assert re.search(
        r"roman-empire,.*,light,,,missing-data,.*roman_empire.npz",
        tables["tables/table2-no-search-seeds=1.csv"],
    )
    assert re.search(
        r"tolokers,.*,light,,,(failed|missing-data),.*tolokers.npz",
        tables["tables/table2-no-search-seeds=1.csv"],
    )
    assert not any(str(workspace.directory) in text for text in tables.values())
    workspace.run_in_process(f"{sweep} --render-only --data-dir nowhere", status=3)
    assert workspace.read_tables() == tables


def test_worker_refuses_a_method_file_that_was_edited_during_the_sweep(workspace):
    workspace.set_hook("with open(directory / 'light.py', 'a') as file: file.write('edited = True\\n')")
    workspace.run_in_subprocess(f"{SMALL_SWEEP} --dataset scm-covariate --jobs 1", status=3)
    assert len(workspace.read_run_log()) == count_statuses(workspace)["ok"] == 1
    assert all("revision mismatch" in record.reason for record in workspace.read_records() if not record.ok)
