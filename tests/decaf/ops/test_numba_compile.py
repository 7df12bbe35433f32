"""The on-disk kernel cache, tested in subprocesses on a copy of the kernel package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from decaf import ops

SCRIPT = """
import numpy as np
from decaf.ops.numba_kernels.compile import compile_kernel
from decaf.ops.numba_kernels.vectors import load, reduce_sum

@compile_kernel
def sum_values(values):
    return reduce_sum(load(values, 0, 2))

print(sum_values(np.float32([2, 3])), len(sum_values.stats.cache_hits))
"""


@pytest.fixture
def source_directory(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(ops.__file__).parent, tmp_path / "decaf/ops", ignore=ignore)
    for package in ("decaf", "decaf/ops"):  # Empty initialisers save importing torch.
        (tmp_path / package / "__init__.py").write_text("")
    (tmp_path / "script.py").write_text(SCRIPT)
    return tmp_path


def run_script(directory, cache_directory):
    """Return the kernel's result and its number of cache hits."""
    variables = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(cache_directory))
    output = subprocess.check_output(
        [sys.executable, "-B", directory / "script.py"], env=os.environ | variables
    )
    return tuple(map(float, output.split()))


def test_cache_is_reused_until_vectors_module_changes(source_directory):
    cache_directory = source_directory / "cache"
    assert [run_script(source_directory, cache_directory) for _ in range(2)] == [(5, 0), (5, 1)]
    with (source_directory / "decaf/ops/numba_kernels/vectors.py").open("a") as file:
        file.write("reduce_sum = reduce_max\n")
    assert run_script(source_directory, cache_directory) == (3, 0)


def test_kernel_runs_without_writable_cache_directory(source_directory):
    # A regular file blocks the creation of a directory for every user, root included.
    blocking_file = source_directory / "__pycache__"
    blocking_file.touch()
    assert run_script(source_directory, blocking_file / "cache") == (5, 0)
    assert not list(source_directory.rglob("*.nbi"))
