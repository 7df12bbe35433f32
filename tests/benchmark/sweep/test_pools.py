from contextlib import closing

import pytest

from benchmark.sweep.fill import Resources
from benchmark.sweep.memory import GB
from benchmark.sweep.pools import count_cpu_workers
from tests.benchmark.sweep.helpers import SMALL_SWEEP


@pytest.mark.parametrize(
    ("thread_count", "gigabytes", "expected"), [(1, 256, 32), (4, 256, 8), (1, 9, 4), (64, 1, 1)]
)
def test_cpu_worker_count_fits_cores_and_memory(monkeypatch, thread_count, gigabytes, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 32)
    assert count_cpu_workers(thread_count, gigabytes * GB) == expected


@pytest.mark.parametrize(("jobs", "expected"), [(0, None), (3, None), (4, 1)])
def test_idle_cores_are_used_only_with_fewer_workers_than_cores(monkeypatch, jobs, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    with closing(Resources(jobs, "cpu", threads=None).create_pool()) as pool:
        assert pool.config.thread_count == expected


def test_each_gpu_gets_one_worker(workspace):
    workspace.env["FAKE_GPU_COUNT"] = "2"
    workspace.set_hook("time.sleep(0.1)")
    workspace.run_in_subprocess(SMALL_SWEEP.replace("cpu", "auto"))
    workers = {(run["device"], run["pid"]) for run in workspace.read_run_log()}
    assert sorted(device for device, _ in workers) == ["cuda:0", "cuda:1"]
    assert len({pid for _, pid in workers}) == 2
    assert {record.device for record in workspace.read_records()} == {"cuda (GPU 0)", "cuda (GPU 1)"}


def test_missing_gpu_is_bad_input(workspace):
    assert (
        "0 CUDA devices" in workspace.run_in_subprocess(SMALL_SWEEP.replace("cpu", "cuda"), status=2).stderr
    )
    assert not workspace.read_records()


def test_worker_is_not_replaced_when_its_memory_grows(workspace):
    workspace.set_hook("os.buffer = getattr(os, 'buffer', None) or b'x' * 350_000_000; time.sleep(0.4)")
    workspace.run_in_subprocess(f"{SMALL_SWEEP} --dataset scm-covariate --jobs 1")
    assert len({run["pid"] for run in workspace.read_run_log()}) == 1
    assert min(record.peak_mb for record in workspace.read_records()) > 330


def test_method_output_goes_to_stderr(workspace):
    workspace.set_hook("print('debug output', flush=True)")
    for jobs in (1, 2):
        result = workspace.run_in_subprocess(
            f"run --method light.py --dataset demo --seeds 1 --device cpu --jobs {jobs}"
        )
        assert "debug output" in result.stderr and "debug output" not in result.stdout
