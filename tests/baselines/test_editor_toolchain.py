"""The editors' Triton kernels without a GPU: their results in the interpreter, and their compilation.

Triton selects its mode on import, so each test starts a process. As a script, this file compiles.
"""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from baselines.support.editors import Editors
from decaf import ops

triton = pytest.importorskip("triton")
CAPABILITIES = (80, 90)


def run_python(*arguments, **environment):
    process = subprocess.run(
        [sys.executable, *arguments], cwd=Path(__file__).parents[2], env=os.environ | environment,
        capture_output=True, text=True,
    )  # fmt: skip
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_kernels_pass_the_editor_tests_in_the_interpreter():
    output = run_python(
        "-m", "pytest", "tests/baselines/test_editors.py", "-k", "interpreter", TRITON_INTERPRET="1"
    )
    assert " passed" in output and " skipped" not in output


def test_kernels_compile_for_sm_80_and_sm_90(tmp_path):
    output = run_python(
        "-m", "tests.baselines.test_editor_toolchain", TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path)
    )
    compiled = {
        (int(capability), name) for capability, name, size in map(str.split, output.splitlines()) if int(size)
    }
    names = "allocate_slots_kernel", "draw_sources_kernel", "update_columns_kernel"
    assert compiled == {(capability, name) for capability in CAPABILITIES for name in names}


if __name__ == "__main__":
    from tests.decaf.ops.compile_kernels import CompileOnlyDriver, replace_launch_with_compilation

    triton.JITFunction.__getitem__ = replace_launch_with_compilation
    for capability in CAPABILITIES:
        triton.runtime.driver.set_active(CompileOnlyDriver(capability))
        with ops.use_backend("triton"):
            editors = Editors(3, SimpleNamespace(num_nodes=70, device=torch.device("cpu")), 1, 0.005, 200)
            editors.reinforce(editors.draw(torch.tensor(0)), torch.tensor(1.0))
