"""Digests of source code, which tell whether a record is stale: produced by other training code."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

SOURCE_ROOT = Path(__file__).parents[2]
# The code that determines a run's result: reading, splitting, training and scoring.
TRAINING_CODE_PATTERNS = (
    "decaf/**/*.py",
    "baselines/**/*.py",
    "benchmark/data/**/*.py",
    "benchmark/sweep/scoring.py",
    "benchmark/sweep/worker.py",
)
# The files under those patterns that only fetch data or report on it.
EXCLUDED_FILES = tuple(
    f"benchmark/data/{name}.py"
    for name in ("description", "download", "hotelling", "predictions", "statistics")
)


@cache
def get_training_code_digest() -> str:
    """Return the `compute_code_digest` of this package's training code, as this process first read it."""
    paths = {path for pattern in TRAINING_CODE_PATTERNS for path in SOURCE_ROOT.glob(pattern)}
    paths -= {SOURCE_ROOT / name for name in EXCLUDED_FILES}
    # Editors' lock files and checkpoints, such as `.#erm.py`, cannot be imported.
    modules = (
        path
        for path in paths
        if all(map(str.isidentifier, path.relative_to(SOURCE_ROOT).with_suffix("").parts))
    )
    return compute_code_digest(path.read_bytes() for path in sorted(modules, key=Path.as_posix))


def compute_code_digest(sources: Iterable[bytes]) -> str:
    """Return a digest of `sources` that ignores comments, docstrings, layout and the Python version."""
    text = "".join(map(_serialize_source, sources))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _serialize_source(source: bytes) -> str:
    return _serialize_node(ast.parse(source))


def _serialize_node(node: object) -> str:
    # `ast.dump` differs between Python versions, which add fields that are falsy for older syntax.
    if isinstance(node, list):
        return ",".join(filter(None, map(_serialize_node, node)))
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return ""  # A docstring.
    if isinstance(node, ast.JoinedStr):
        # Python 3.12 adds empty strings to format specifications.
        node.values = [part for part in node.values if getattr(part, "value", None) != ""]
    fields = (
        f"{name}={text}"
        for name, value in ast.iter_fields(node)
        if (value or (name == "value" and isinstance(node, ast.Constant)))
        and (text := _serialize_node(value))
    )
    return f"{type(node).__name__}({';'.join(fields)})"
