"""The software environment, as records describe it."""

from __future__ import annotations

import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from benchmark.experiment.code_digest import SOURCE_ROOT


@cache
def get_package_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed packages that affect results."""
    versions = {"python": platform.python_version()}
    for name in ("decaf-bench", "torch", "numpy", "scipy", "numba", "triton"):
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


@cache
def get_commit() -> str:
    """Return the commit of the checkout that this code runs from; empty outside a checkout."""
    command = ["git", "--git-dir", str(SOURCE_ROOT / ".git"), "rev-parse", "--short=12", "HEAD"]
    with suppress(OSError):
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return ""
