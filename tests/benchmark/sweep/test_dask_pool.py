"""Dask's memory limit never stalls a sweep. The light method estimates 1 MB for each hidden unit."""

import re

from benchmark.sweep import dask_pool, runner
from tests.benchmark.sweep.helpers import ROOT

RUN = "run --method light.py --dataset demo --seeds 3 --no-search --device cpu --jobs 2"
LIMIT = "--memory-limit 400MB"
# Past 80% of LIMIT, and long enough for Dask to notice.
BUFFER = "b'x' * 300_000_000; time.sleep(0.3)"


def test_worker_retries_an_oom_run_and_frees_its_cache_instead_of_staying_paused(workspace, cluster):
    cluster.start_workers(LIMIT)
    failure = "if not hasattr(os, 'has_failed'): os.has_failed = True; raise MemoryError"
    workspace.set_hook(f"{failure}\ntask.train[0].graph.__dict__['buffer'] = {BUFFER}")
    workspace.run_in_process(f"{RUN} --scheduler {cluster.address}")
    assert len(workspace.read_run_log()) == 3


def test_paused_worker_is_reported_and_its_queued_job_moves(workspace, cluster):
    (leaking_worker,) = cluster.start_workers(LIMIT)
    workspace.set_hook(f"if self.seed and os.getpid() == {leaking_worker.pid}: os.buffer = {BUFFER}")
    sweep = workspace.start_command(f"{RUN} --scheduler {cluster.address}")
    assert any("Dask paused the worker tcp://127.0.0.1" in line for line in sweep.stderr)
    (other_worker,) = cluster.start_workers(LIMIT)
    sweep.communicate(timeout=100)
    assert sweep.returncode == 0
    assert [run["pid"] for run in workspace.read_run_log()] == [leaking_worker.pid] * 2 + [other_worker.pid]


def test_sweep_stops_if_all_workers_stay_paused(workspace, cluster, monkeypatch):
    cluster.start_workers("--memory-limit 10MB")
    monkeypatch.setattr(dask_pool, "PAUSE_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(runner, "POLL_INTERVAL_SECONDS", 0.1)
    stderr = workspace.run_in_process(f"{RUN} --scheduler {cluster.address}", status=3).stderr
    assert "larger --memory-limit" in stderr and not workspace.read_records()


def test_run_over_a_workers_limit_is_retried_on_the_largest_worker(workspace, cluster):
    _, large_worker = cluster.start_workers(LIMIT, "--memory-limit 1GB")
    command = f"{RUN} --scheduler {cluster.address}"
    workspace.run_in_process(f"{command} --set hidden=400")
    assert [run["pid"] for run in workspace.read_run_log()] == [large_worker.pid] * 3
    stdout = workspace.run_in_process(f"{command} --set hidden=900", status=3).stdout
    assert "oom: needs about 0.9 GB" in stdout and len(workspace.read_run_log()) == 3


def test_documented_worker_exits_at_its_lifetime_and_its_successor_continues(workspace, cluster):
    options = re.search(r'dask worker "\$SCHEDULER" (.*)', (ROOT / "docs/clusters.md").read_text())[1]
    options = re.sub(r"--interface \S+|--lifetime\S* \S+", "", options).split()
    workspace.set_hook("time.sleep(1.5 * (self.seed > 0))")
    sweep = workspace.start_command(f"{RUN} --scheduler {cluster.address}")
    assert cluster.start_process("worker", [cluster.address, *options, "--lifetime", "1s"]).wait(100) == 0
    assert sweep.poll() is None
    cluster.start_workers("")
    _, stderr = sweep.communicate(timeout=100)
    assert sweep.returncode == 0, stderr
