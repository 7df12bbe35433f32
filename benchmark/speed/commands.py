"""Timing of whole commands, as a shell executes them."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def time_command(arguments: str, data_directory: Path, is_cold: bool = False) -> float:
    """Return the seconds that `benchmark ARGUMENTS` takes in an empty directory.

    Args:
        is_cold: whether the command starts with empty Numba and Triton caches.

    Raises:
        ChildProcessError: the command's exit status is not 0.
    """
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"DECAF_DATA": str(data_directory.resolve())}
        environment |= dict.fromkeys(("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR"), directory) if is_cold else {}
        command, start_time = [sys.executable, "-m", "benchmark", *arguments.split()], time.perf_counter()
        process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
        if process.returncode:
            raise ChildProcessError(
                f"`benchmark {arguments}` exited with status {process.returncode}: {process.stderr.strip()}"
            )
        return time.perf_counter() - start_time
