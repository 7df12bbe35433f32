"""A temporary directory in which tests execute the real command, usually with the light method."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmark.cli import app
from benchmark.experiment.records import RecordStore
from benchmark.sweep import worker
from tests.benchmark.sweep import fake_torch

ROOT = Path(__file__).parents[3]
# Two datasets, four backbones, three candidates and two further seeds. Table 4 has no runs of its own.
SWEEP = "table 12 4 --dataset h-feat --dataset full-feat --method light.py --seeds 3 --device cpu"
SWEEP_RUN_COUNT = 2 * 4 * (3 + 2)
# Three candidates and two further seeds on each of three datasets.
SMALL_SWEEP = "table shifts --method light.py --seeds 3 --device cpu"


class Workspace:
    def __init__(self, directory):
        self.directory, self.modules = directory, directory / "modules"
        self.method = Path(shutil.copy(Path(__file__).with_name("light_method.py"), directory / "light.py"))
        self.modules.mkdir()
        shutil.copy(fake_torch.__file__, self.modules / "torch.py")
        self.variables = {
            "DECAF_OFFLINE": "1",
            "DECAF_DATA": str(directory / "data"),
            "TMPDIR": str(directory),
        }
        self.env = os.environ | self.variables
        self.env |= {"PYTHONPATH": f"{self.modules}{os.pathsep}{ROOT}", "OMP_NUM_THREADS": "1"}

    def start_command(self, arguments, **options):
        """Start the command in a new process group."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "benchmark", *arguments.split()]
        return subprocess.Popen(
            command, cwd=self.directory, env=self.env, text=True, start_new_session=True, **pipes | options
        )

    def run_in_subprocess(self, arguments, status=0, **options):
        process = self.start_command(arguments, **options)
        stdout, stderr = process.communicate(timeout=200)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def run_in_process(self, arguments, status=0):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.directory)
            if self.method.name in arguments:
                patch.setattr(worker, "training", fake_torch)
            result = CliRunner().invoke(app, arguments.split(), env=self.variables, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    def set_hook(self, code):
        """Make every run of the light method execute `code` first."""
        (self.directory / "hook.py").write_text(code)

    def read_run_log(self):
        log = self.directory / "runs.log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def read_records(self, output_directory="results/local"):
        return list(RecordStore(self.directory / output_directory))

    def read_tables(self, output_directory="results/local"):
        root = self.directory / output_directory
        paths = [*root.glob("tables/*"), *root.glob("comparisons/*")]
        assert paths
        return {str(path.relative_to(root)): path.read_text() for path in paths}


def wait_until(condition, timeout=100):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.01)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
