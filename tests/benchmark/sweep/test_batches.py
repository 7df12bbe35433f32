"""Workers that hold several runs: on simulated GPUs, on the CPU, and on a real GPU."""

import json
from collections import Counter

import pytest

from benchmark.experiment.cell import Cell
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import RecordStore
from benchmark.sweep.fill import Resources, fill
from tests.benchmark.sweep.helpers import SMALL_SWEEP, SWEEP, SWEEP_RUN_COUNT, wait_until

PROFILE = Profile("short", 3, "none", {"hidden": 16, "epochs": 12, "eval_every": 2, "effect_epochs": 4})
CELLS = [Cell(dataset, method) for dataset in ("demo", "scm-covariate") for method in ("erm", "decaf")]


@pytest.fixture
def gpu_workspace(workspace):
    workspace.env["FAKE_GPU_COUNT"] = "1"
    return workspace


def count_statuses(workspace):
    return Counter(record.status for record in workspace.read_records())


def train_cells(**options):
    sweep = fill(CELLS, PROFILE, RecordStore(), Resources(**{"jobs": 0} | options))
    assert {outcome.status for outcome in sweep.outcomes.values()} == {"ok"}
    return {record.run_key: record for record in sweep.new_records}


def get_results(records):
    return {key: (record.valid, record.test, record.choices) for key, record in records.items()}


def test_one_gpu_worker_fills_its_streams_across_cells_and_releases_memory(gpu_workspace):
    gpu_workspace.run_in_subprocess(SWEEP.replace("cpu", "auto"))
    runs, records = gpu_workspace.read_run_log(), gpu_workspace.read_records()
    assert len(runs) == len(records) == SWEEP_RUN_COUNT
    assert len({run["pid"] for run in runs}) == 1
    assert max(run["concurrent_count"] for run in runs) == 16
    assert {(record.device, record.peak_gpu_mb) for record in records} == {("cuda (GPU 0)", 3)}
    assert (gpu_workspace.directory / "releases.log").read_text()


def test_run_command_interleaves_candidates_and_then_seeds(gpu_workspace):
    gpu_workspace.run_in_subprocess("run --method light.py --dataset demo")
    counts = [(run["seed"] > 0, run["concurrent_count"]) for run in gpu_workspace.read_run_log()]
    assert counts == [(False, 3), (False, 2), (False, 1), (True, 4), (True, 3), (True, 2), (True, 1)]


@pytest.mark.parametrize("command", [SWEEP, "run --method light.py --dataset demo"])
def test_records_reach_the_disk_while_their_batch_is_unfinished(gpu_workspace, command):
    gpu_workspace.set_hook("time.sleep(600 if (directory / 'runs.log').exists() else 0.6)")
    process = gpu_workspace.start_command(f"{command.replace(' --device cpu', '')} --device cuda")
    try:
        wait_until(gpu_workspace.read_records)
    finally:
        process.kill()
        process.communicate()
    assert len(gpu_workspace.read_records()) == 1 and gpu_workspace.read_run_log()[0]["concurrent_count"] > 1


@pytest.mark.parametrize("failure", ["os.kill(os.getpid(), 9)", "raise SystemError('illegal memory access')"])
def test_run_that_breaks_its_worker_fails_alone(gpu_workspace, failure):
    gpu_workspace.set_hook(f"if self.seed == 1: {failure}")
    gpu_workspace.run_in_subprocess(
        "table shifts --method light.py --dataset scm-covariate --seeds 4 --device cuda", status=3
    )
    assert count_statuses(gpu_workspace) == {"ok": 5, "failed": 1}
    assert [record.seed for record in gpu_workspace.read_records() if not record.ok] == [1]


@pytest.mark.parametrize(
    "command", [f"{SMALL_SWEEP} --dataset scm-covariate", "run --method light.py --dataset demo --seeds 3"]
)
def test_run_that_is_out_of_memory_is_retried_alone(gpu_workspace, command):
    gpu_workspace.set_hook("if concurrent_count > 1: raise __import__('torch').OutOfMemoryError('GPU full')")
    gpu_workspace.run_in_subprocess(f"{command.replace(' --device cpu', '')} --device cuda")
    assert count_statuses(gpu_workspace) == {"ok": 5}


def test_real_trainer_gives_the_same_results_in_batches():
    assert get_results(train_cells(device="cpu", concurrent_runs=3)) == get_results(train_cells(device="cpu"))


@pytest.mark.cuda
def test_gpu_worker_process_matches_single_runs_in_this_process():
    records = train_cells(device="cuda", jobs=None)
    assert get_results(records) == get_results(train_cells(device="cuda", concurrent_runs=1))
    assert all(record.device_type == "cuda" and record.peak_gpu_mb for record in records.values())


@pytest.mark.cuda
def test_run_command_on_a_gpu(workspace):
    result = workspace.run_in_process("run --method erm --dataset demo --set epochs=20 --device cuda --json")
    assert len(json.loads(result.stdout)["scores"]) == 5
    assert {record.device_type for record in workspace.read_records()} == {"cuda"}
