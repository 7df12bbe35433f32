import shutil

import pytest

from benchmark.experiment import code_digest
from benchmark.experiment.code_digest import (
    EXCLUDED_FILES,
    SOURCE_ROOT,
    TRAINING_CODE_PATTERNS,
    compute_code_digest,
)

SOURCE = b'''
import math
class Penalty:
    pass

def compute_loss(risks, weight=1.0, *, label=None):
    """A docstring."""
    text = f"{label!r:>{weight}} " f"{risks:.2f}"  # A comment.
    return {**risks, "sum": risks.sum() * weight}
'''


def test_digest_is_the_same_on_every_python_version():
    assert compute_code_digest([SOURCE]) == "3cc5f8d95319e8f7"


@pytest.mark.parametrize(
    ("old", "new", "changes_digest"),
    [
        (b"A docstring", b"Other words", False),
        (b'    """A docstring."""\n', b"", False),
        (b"A comment.", b"Other words.\n\n", False),
        (b'"sum"', b"\n'sum'", False),
        (b"1.0", b"1", True),
        (b"None", b"0", True),
        (b"* weight", b"/ weight", True),
        (b'"sum"', b'"mean"', True),
        (b".2f", b".3f", True),
        (b"*, ", b"", True),
    ],
)
def test_digest_depends_on_code_only(old, new, changes_digest):
    assert old in SOURCE
    assert (
        compute_code_digest([SOURCE.replace(old, new)]) != compute_code_digest([SOURCE])
    ) == changes_digest


@pytest.mark.parametrize("pattern", TRAINING_CODE_PATTERNS + EXCLUDED_FILES)
def test_every_training_code_pattern_matches_a_file(pattern):
    assert any(SOURCE_ROOT.glob(pattern))


def test_training_code_counts_and_report_code_does_not(tmp_path, monkeypatch):
    for package in ("decaf", "baselines", "benchmark"):
        shutil.copytree(
            SOURCE_ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    monkeypatch.setattr(code_digest, "SOURCE_ROOT", tmp_path)
    compute_digest = code_digest.get_training_code_digest.__wrapped__

    def changes_digest(name, line="edited = True"):
        previous_digest = compute_digest()
        with (tmp_path / name).open("a") as file:
            file.write(f"{line}\n")
        return compute_digest() != previous_digest

    for name in ("decaf/training/trainer.py", "baselines/irm.py", "benchmark/data/leave_out.py"):
        assert changes_digest(name) and not changes_digest(name, "# A comment.")
    for name in ("benchmark/report/render.py", "benchmark/cli/table.py", "benchmark/data/statistics.py"):
        assert not changes_digest(name)
    assert not changes_digest("baselines/.#irm.py", "not Python!")
