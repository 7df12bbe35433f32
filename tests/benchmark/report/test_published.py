"""Published tables keep their stored protocol when revisions and defaults change."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from baselines import methods
from benchmark.experiment.protocol import Protocol
from benchmark.report import publish
from benchmark.report.publish import PACKAGED_SCORES, PAGE
from benchmark.report.reference import read_rows
from benchmark.report.tables import TABLES
from decaf.errors import InputError

ROOT = Path(__file__).parents[3]
OLD_LABEL = "trial (revision 7, epoch limit 30, patience 5, learning rate 0.1)"
NEW_LABEL = "trial (revision 8, epoch limit 90, patience 20, learning rate 0.2)"


@pytest.fixture
def publish_files(tmp_path, store):
    """Return a function that writes the derived text files and returns them by file name."""
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / PAGE, tmp_path / PAGE)

    def write_files(*forced_tables):
        files = publish.render_derived_files(tmp_path, publish.select_results(tmp_path, store, forced_tables))
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        return {path.name: content for path, content in files.items() if path.parent.name != "comparisons"}

    return write_files


@pytest.fixture
def new_profile(monkeypatch, store, profile, add_cell_records, publish_files):
    """Publish scores of 20 at revision 7, then change the revision and the settings."""

    def set_protocol(revision, **settings):
        for method in methods().values():
            monkeypatch.setattr(method, "revision", revision)
        monkeypatch.setattr(publish, "PROFILE", replace(profile, fixed=settings))
        return publish.PROFILE

    old_profile = set_protocol(7, epochs=30, patience=5, lr=0.1)
    cells = [cell for name in ("1", "2", "inductive") for cell in TABLES[name].get_cells()]
    add_cell_records(store, cells, old_profile, lambda *_: 20)
    publish_files()
    return set_protocol(8, epochs=90, patience=20, lr=0.2)


def test_table_switches_only_when_its_rerun_is_complete(store, add_cell_records, publish_files, new_profile):
    *cells, last_cell = TABLES["2"].get_cells()
    add_cell_records(store, cells, new_profile, lambda *_: 70, digest="changed")
    table = publish_files()["table2.md"]
    assert table.count("20.00 ±") == 21 and "70.00" not in table
    assert f"{OLD_LABEL}, which is not the current code's protocol" in table

    add_cell_records(store, [last_cell], new_profile, lambda *_: 70, digest="changed")
    files = publish_files()
    assert files["table2.md"].count("70.00 ±") == 21 and f"Profile: {NEW_LABEL}." in files["table2.md"]
    assert OLD_LABEL in files["table1.md"] and '"revision": "8"' in files["table2.json"]
    claims = files[PAGE.name].partition("begin claims")[2].partition("end claims")[0]
    assert (
        f"Table 1: profile {OLD_LABEL}" in claims
        and f"Table 2, Table 4, Table 11: profile {NEW_LABEL}" in claims
    )


def test_forced_switch_shows_incomplete_cells(store, add_cell_records, publish_files, new_profile):
    add_cell_records(store, TABLES["2"].restrict(["squirrel"]).get_cells(), new_profile, lambda *_: 70)
    table = publish_files("2")["table2.md"]
    assert table.count("70.00 ±") == 7 and "20.00" not in table and "not run" in table
    assert publish_files()["table2.md"] == table


def test_study_compares_within_its_own_protocol(
    tmp_path, store, add_cell_records, publish_files, new_profile
):
    add_cell_records(store, TABLES["1"].get_cells(), new_profile, lambda *_: 70)
    assert "| ERM | 20.00 | 20.00 | +0.00" in publish_files()[PAGE.name].partition("begin inductive")[2]
    labels = {(row["table"], row["mean"], row["protocol"]) for row in read_rows(tmp_path / PACKAGED_SCORES)}
    assert labels == {("1", "70.00", NEW_LABEL), ("2", "20.00", OLD_LABEL)}


def test_protocol_round_trips_through_json(tmp_path, profile):
    protocol = TABLES["full-search"].create_protocol(profile)
    (path := tmp_path / "protocol.json").write_text(protocol.to_json())
    assert Protocol.load(path, protocol) is protocol
    other = TABLES["full-search"].create_protocol(replace(profile, seed_count=4))
    assert Protocol.load(path, other) == replace(protocol, is_current=False)
    path.write_text("{}")
    with pytest.raises(InputError, match=r"protocol\.json.*searches"):
        Protocol.load(path, protocol)
