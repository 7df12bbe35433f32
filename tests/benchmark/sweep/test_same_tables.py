"""However a sweep is run, split or interrupted, it ends with the same tables."""

import json
import os
import random
import shutil
import signal
import time

import psutil
import pytest

from benchmark.experiment.records import RecordStore
from tests.benchmark.sweep.helpers import SWEEP, SWEEP_RUN_COUNT, Workspace, wait_until


@pytest.fixture(scope="module")
def reference_workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("reference"))
    workspace.run_in_subprocess(f"{SWEEP} --jobs 1")
    return workspace


def test_tables_share_runs_and_a_worker_loads_each_graph_once(reference_workspace):
    runs = reference_workspace.read_run_log()
    assert len(runs) == len(reference_workspace.read_records()) == SWEEP_RUN_COUNT
    assert len({run["graph_id"] for run in runs}) == 2 and {run["concurrent_count"] for run in runs} == {1}
    assert reference_workspace.read_tables()["tables/table4-seeds=3.csv"].count(",light,") == 4
    assert reference_workspace.read_tables()["tables/table4-seeds=3.csv"].count(",ok,") == 4


def test_two_workers_in_reversed_order(workspace, reference_workspace):
    workspace.set_hook("time.sleep(0.02)")
    workspace.run_in_subprocess(f"{SWEEP.replace('12 4', '4 12')} --jobs 2")
    assert len({run["pid"] for run in workspace.read_run_log()}) == 2
    assert len(workspace.read_run_log()) == SWEEP_RUN_COUNT
    assert workspace.read_tables() == reference_workspace.read_tables()


def test_batches_give_the_same_tables(workspace, reference_workspace):
    workspace.run_in_subprocess(f"{SWEEP} --jobs 2 --concurrent-runs 3")
    runs = workspace.read_run_log()
    assert len(runs) == SWEEP_RUN_COUNT and max(run["concurrent_count"] for run in runs) == 3
    assert workspace.read_tables() == reference_workspace.read_tables()


def test_two_shards_merged_by_command_or_by_copying(workspace, reference_workspace):
    for number in (1, 2):
        workspace.run_in_subprocess(f"{SWEEP} --jobs 1 --shard {number}/2 --out shard{number}")
        assert len(workspace.read_run_log()) == number * SWEEP_RUN_COUNT / 2
        shutil.copytree(
            workspace.directory / f"shard{number}", workspace.directory / "copied", dirs_exist_ok=True
        )
    workspace.run_in_process("merge shard1 shard2 --out merged")
    for output_directory in ("merged", "copied"):
        workspace.run_in_process(f"{SWEEP} --render-only --out {output_directory}")
        assert workspace.read_tables(output_directory) == reference_workspace.read_tables()


def test_two_sweeps_on_one_directory(workspace, reference_workspace):
    workspace.set_hook("time.sleep(0.02)")
    for sweep in [workspace.start_command(f"{SWEEP} --jobs 1") for _ in range(2)]:
        sweep.communicate(timeout=200)
        assert sweep.returncode == 0
    assert workspace.read_tables() == reference_workspace.read_tables()
    for path in workspace.directory.glob("results/local/records/*.jsonl"):
        assert all(json.loads(line)["status"] == "ok" for line in path.read_text().splitlines())


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killed_ten_times(workspace, reference_workspace):
    workspace.set_hook("time.sleep(0.05)")
    rng = random.Random(0)
    store = RecordStore(workspace.directory / "results/local")
    for attempt in range(10):
        previous_count = len(workspace.read_run_log())
        sweep = workspace.start_command(f"{SWEEP} --jobs 1")
        # Two of the kills come during start-up, the others after a run or two.
        if attempt % 5:
            wait_until(lambda previous_count=previous_count: len(workspace.read_run_log()) > previous_count)
        time.sleep(rng.uniform(0, 0.12 if attempt % 5 else 1))
        children = psutil.Process(sweep.pid).children(recursive=True)
        sweep.kill()
        sweep.communicate(timeout=100)
        assert sweep.returncode == -signal.SIGKILL
        wait_until(lambda children=children: all(map(has_exited, children)))
    store.refresh()
    stored_count, previous_count = len(store), len(workspace.read_run_log())
    assert 0 < stored_count < SWEEP_RUN_COUNT
    workspace.run_in_subprocess(f"{SWEEP} --jobs 2")
    assert len(workspace.read_run_log()) - previous_count == SWEEP_RUN_COUNT - stored_count
    assert workspace.read_tables() == reference_workspace.read_tables()


def test_ctrl_c_then_resume(workspace, reference_workspace):
    workspace.set_hook("time.sleep(600 * self.seed)")
    # A shell's background jobs ignore SIGINT, and the sweep would inherit that from the tests.
    sweep = workspace.start_command(
        f"{SWEEP} --jobs 1", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: len(workspace.read_records()) == 3)
    os.killpg(sweep.pid, signal.SIGINT)
    _, stderr = sweep.communicate(timeout=60)
    assert sweep.returncode == 130
    assert "Interrupted" in stderr and "Traceback" not in stderr
    workspace.set_hook("")
    workspace.run_in_subprocess(f"{SWEEP} --jobs 1")
    assert len(workspace.read_run_log()) == SWEEP_RUN_COUNT
    assert workspace.read_tables() == reference_workspace.read_tables()


def test_dask_with_two_workers_of_which_one_dies(workspace, reference_workspace, cluster):
    address, workers = cluster.address, cluster.start_workers("", "")
    workspace.set_hook("time.sleep(0.05)")
    sweep = workspace.start_command(f"{SWEEP} --scheduler {address} --concurrent-runs 2")
    wait_until(lambda: {run["pid"] for run in workspace.read_run_log()} == {w.pid for w in workers})
    workers[0].kill()
    _, stderr = sweep.communicate(timeout=200)
    assert sweep.returncode == 0, stderr
    assert workspace.read_tables() == reference_workspace.read_tables()


def test_lost_scheduler_stops_the_sweep_without_failure_records(workspace, cluster):
    address, scheduler = cluster.address, cluster.scheduler
    cluster.start_workers("")
    workspace.set_hook("time.sleep(600 * self.seed)")
    workspace.env["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "2s"
    sweep = workspace.start_command(f"{SWEEP} --scheduler {address}")
    wait_until(lambda: len(workspace.read_records()) >= 3)
    scheduler.kill()
    _, stderr = sweep.communicate(timeout=100)
    assert sweep.returncode == 3 and "Stopped" in stderr and "Traceback" not in stderr, stderr
    assert all(record.ok for record in workspace.read_records())
