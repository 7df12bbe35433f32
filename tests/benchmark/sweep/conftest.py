import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.benchmark.sweep.helpers import wait_until, workspace  # noqa: F401


class Cluster:
    """A real Dask scheduler and its workers, on loopback."""

    def __init__(self, workspace):  # noqa: F811
        self.workspace, self.processes = workspace, []

    def start_process(self, role, arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *local, *arguments]
        options = {"cwd": self.workspace.modules, "env": self.workspace.env, "stderr": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen(command, start_new_session=True, **options))
        return self.processes[-1]

    def start_scheduler(self):
        path = self.workspace.directory / "scheduler.json"
        self.scheduler = self.start_process("scheduler", ["--port", "0", "--scheduler-file", path])
        wait_until(lambda: path.exists() and path.read_text().endswith("}"))
        self.address = json.loads(path.read_text())["address"]
        assert self.address.startswith("tcp://127.0.0.1:")

    def connect_client(self):
        from distributed import Client

        return Client(self.address, set_as_default=False)

    def start_workers(self, *options):
        """Start a worker for each string of `options`, and wait until they have joined."""
        shared = f"{self.address} --nthreads 1 --no-nanny"
        workers = [self.start_process("worker", f"{shared} {text}".split()) for text in options]
        with self.connect_client() as client:
            client.wait_for_workers(len(workers), timeout=100)
        return workers


@pytest.fixture
def cluster(workspace):  # noqa: F811
    pytest.importorskip("distributed")
    cluster = Cluster(workspace)
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        for process in cluster.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
