import subprocess
import sys

import pytest

from benchmark.data.catalog import find_dataset
from decaf.errors import InputError


def test_find_dataset_ignores_letter_case():
    assert find_dataset("Amazon-PHOTO").name == "amazon-photo"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("citseer", "Did you mean 'citeseer'"),
        ("ogbn-elliptic", "Unknown dataset"),
        ("ogbn-proteins", "single-label"),
        ("ogbn-papers100M", "111 million"),
        ("nowhere/graph.npz", "no file or directory"),
        (__file__, "pass their directory"),
        ("", "Unknown dataset"),
    ],
)
def test_find_dataset_rejects_invalid_name(name, message):
    with pytest.raises(InputError, match=message):
        find_dataset(name)


def test_directory_spec_is_independent_of_working_directory(tmp_path, monkeypatch):
    (tmp_path / "cora").mkdir()
    monkeypatch.chdir(tmp_path)
    assert find_dataset("cora").loader == "published"
    spec = find_dataset("./cora")
    monkeypatch.chdir("/")
    assert spec.loader == "csv" and find_dataset(spec.name) == spec


def test_settings_are_parsed_and_checked():
    assert find_dataset("cora").resolve_settings({"Grouping": "3"}) == {"inductive": False, "grouping": 3}
    with pytest.raises(InputError, match="strength"):
        find_dataset("cora").resolve_settings({"strength": 1})


def test_heavy_dependencies_are_imported_lazily():
    script = """
import sys, benchmark.data.catalog
assert "numpy" not in sys.modules
benchmark.data.load("demo").split(0)
assert not {"torch", "pandas", "ogb", "pooch"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdin=subprocess.DEVNULL)
