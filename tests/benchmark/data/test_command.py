import re

import pytest
from typer.testing import CliRunner

from benchmark.cli import app
from benchmark.data import sources
from tests.benchmark.data.files import write_heterophilous, write_small_elliptic


def run_data_command(data_dir, *names):
    return CliRunner().invoke(app, ["data", *map(str, names), "--data-dir", str(data_dir)])


def test_missing_file_affects_only_its_row_and_exit_status(tmp_path):
    write_heterophilous(tmp_path / "mine.npz")
    result = run_data_command(tmp_path, "roman-empire", tmp_path / "mine.npz", "scm-covariate")
    assert result.exit_code == 3
    assert re.search(r"roman-empire +missing \(22,662\)", result.stdout)
    assert (
        re.search(r"mine\.npz: 30 nodes, 40 edges, 4 features", result.stdout)
        and result.stdout.count("2,000") == 8
    )
    assert str(tmp_path / "roman-empire/roman_empire.npz") in result.stderr


def test_elliptic_is_summed_by_step_range_and_hash_mismatch_warns(tmp_path, monkeypatch):
    write_small_elliptic(tmp_path, monkeypatch)
    result = run_data_command(tmp_path, "elliptic")
    assert result.exit_code == 0
    assert re.search(r"steps 43-49 +35 \(29,684\) +28 \(33,659\) +33 \(3\)", result.stdout)
    assert "elliptic_txs_features.csv has the right counts, but not" in result.stderr


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("names", "files", "row_count"),
    [
        (sources.GRAPH_FILES, [file for files in sources.GRAPH_FILES.values() for file in files], 7),
        (["facebook-1", "facebook-2", "facebook-3"], sources.SCHOOL_FILES.values(), 14),
        (["elliptic"], sources.ELLIPTIC_FILES, 7),
    ],
    ids=["table7", "table8", "table9"],
)
def test_real_files_match_paper_counts(require_real_files, names, files, row_count):
    result = run_data_command(require_real_files(files), *names)
    _, header, _, *rows = result.stdout.replace(",", "").splitlines()
    assert result.exit_code == 0 and len(rows) == row_count
    for row in rows:
        for column, pair in zip(header.split()[1::2], re.findall(r"(\d+) \((\d+)\)", row), strict=True):
            actual, expected = map(int, pair)
            if column == "edges" and row.startswith(("squirrel", "tolokers")):
                expected *= 2  # The paper halves these undirected counts.
            assert abs(actual - expected) <= (1 if column == "positive" else 0), row
    # The features file has a rounded copy in circulation, with the same counts.
    assert all("elliptic_txs_features" in line for line in result.stderr.splitlines())
