"""The checks of the Triton backend that need no GPU.

Triton chooses between its interpreter and its compiler when it is imported, so each has a subprocess.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

ROOT = Path(__file__).parents[3]


def run_module(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_kernels_match_the_torch_backend_in_the_interpreter():
    path = Path(__file__).with_name("test_triton_backend.py")
    output = run_module("pytest", "-m", "not cuda", "--tb=short", str(path), TRITON_INTERPRET="1")
    assert " passed" in output
    assert " skipped" not in output


def test_every_kernel_compiles_for_sm_80_and_sm_90(tmp_path):
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "decaf/ops/triton_kernels").glob("*.py"))
    kernel_names = re.findall(r"@define_kernel\ndef (\w+)", sources)
    output = run_module(
        "tests.decaf.ops.compile_kernels", "80", "90", TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path)
    )
    compiled = {
        (capability, name) for capability, name, size in map(str.split, output.splitlines()) if int(size)
    }
    assert "spmm_kernel" in kernel_names
    assert compiled == {(capability, name) for capability in ("80", "90") for name in kernel_names}
