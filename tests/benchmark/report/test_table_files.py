"""Rendering a table never loses the scores of an earlier render."""

import sys
from dataclasses import replace

import pytest

from benchmark.experiment.profiles import PROFILES, load_profile
from benchmark.experiment.records import RecordStore
from benchmark.report.reference import read_rows
from benchmark.report.render import render_table
from benchmark.report.tables import TABLES
from decaf.errors import InputError
from tests.benchmark.report.test_render import read_files
from tests.benchmark.sweep.helpers import Workspace

STANDARD = PROFILES["standard"]


def list_cells(path):
    return {(row["dataset"], row["method"], row["status"]) for row in read_rows(path)}


def test_other_settings_have_their_own_files(tmp_path, add_cell_records):
    add_cell_records(RecordStore(tmp_path / "out"), TABLES["refinement"].get_cells()[:1], STANDARD)
    workspace, command = Workspace(tmp_path), "table refinement --dataset cora --render-only --out out"
    workspace.run_in_process(command, status=3)
    default_files = workspace.read_tables("out")
    for options, suffix, profile_name in (
        ("--profile smoke", "-smoke", "smoke"),
        ("--seeds 2", "-seeds=2", "standard"),
        ("--set lr=0.1 --no-search", "-lr=0.1-no-search", "standard (lr=0.1, no search)"),
        ("--profile standard --seeds 5", "", "standard"),
    ):
        assert f"refinement{suffix}.*" in workspace.run_in_process(f"{command} {options}", status=3).stderr
        for directory in ("tables", "comparisons"):
            rows = read_rows(tmp_path / f"out/{directory}/refinement{suffix}.csv")
            assert {row["profile"] for row in rows} == {profile_name}
    files = workspace.read_tables("out")
    assert default_files.items() <= files.items() and len(files) == 4 * 6


def test_file_suffixes_are_distinct_and_safe(tmp_path):
    profiles = list(PROFILES.values())
    for content in ("seeds = 2", "seeds = 3"):
        (tmp_path / "smoke.toml").write_text(content)
        profiles.append(load_profile(tmp_path / "smoke.toml"))
    values = ("a/b", "a_b", "A_b", "a b", "x" * 300, "x" * 301)
    profiles += [STANDARD.apply_overrides(None, False, {"key": value}) for value in values]
    suffixes = {profile.file_suffix.lower() for profile in profiles}
    assert len(suffixes) == len(profiles)
    assert all(len(suffix) < 100 and not set(suffix) & set("/ ") for suffix in suffixes)


def test_filtered_table_holds_the_requested_and_the_scored_cells(tmp_path, store, profile, add_cell_records):
    expected = set()
    for method in ("erm", "decaf"):
        table = TABLES["1"].restrict(["cora"], [method])
        add_cell_records(store, table.get_cells(), profile)
        render_table(table, profile, store, tmp_path)
        expected.add(("cora", method, "ok"))
        assert list_cells(tmp_path / "tables/table1.csv") == expected
        assert not any(b"not run" in content for content in read_files(tmp_path).values())


@pytest.mark.parametrize("name", TABLES)
def test_every_table_renders_with_one_dataset_and_its_last_method(tmp_path, store, profile, name):
    dataset, method = TABLES[name].cases[-1].dataset, TABLES[name].rows[-1].method
    render_table(TABLES[name].restrict([dataset], [method]), profile, store, tmp_path)
    assert list_cells(tmp_path / f"tables/{TABLES[name].stem}.csv") == {(dataset, method, "not-run")}


@pytest.mark.parametrize("search", ["none", "standard"])
def test_caption_claims_a_search_only_if_there_is_one(tmp_path, store, profile, search):
    table = TABLES["4"].restrict(["h-feat"], ["erm"])
    render_table(table, replace(profile, search=search), store, tmp_path)
    text = (tmp_path / "tables/table4.md").read_text()
    assert ("Settings are searched" in text) != ("No setting is searched" in text) == (search == "none")


def test_later_render_keeps_an_added_method_without_its_file(
    tmp_path, store, profile, add_cell_records, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    file, directory = tmp_path / "mine.py", tmp_path / "out"
    file.write_text(
        "import decaf\nclass Mine(decaf.Method):\n name, title = 'mine', '=Mine'\n def build(self): ..."
    )
    table = TABLES["2"].restrict(["squirrel"], [str(file), "groupdro", "srgnn"])
    add_cell_records(store, table.get_cells()[::2], profile, lambda *_: 33)
    render_table(table, profile, store, directory)
    file.unlink()
    for later_table in (TABLES["2"], TABLES["2"].restrict(["tolokers"], ["erm"])):
        assert render_table(later_table, profile, store, directory).backup_directory is None
        cells = list_cells(directory / "tables/table2.csv")
        assert {method for _, method, status in cells if status == "ok"} == {"mine", "srgnn"}
        text = (directory / "tables/table2.md").read_text()
        assert "| =Mine | **33.00" in text and "=Mine is from an earlier command" in text
        assert "=Mine uses none of the backbones" in text and "Stale" not in text
    assert not any(bytes(tmp_path) in content for content in read_files(directory).values())
    (directory / "added_methods/table2.json").write_text("{")
    with pytest.raises(InputError, match=r"table2\.json"):
        render_table(TABLES["2"], profile, store, directory)


def test_table_that_loses_scores_is_backed_up(tmp_path, store, profile, add_cell_records):
    table = TABLES["2"].restrict(["squirrel"], ["erm"])
    add_cell_records(store, table.get_cells(), profile)
    for _ in range(2):
        assert render_table(table, profile, store, tmp_path).backup_directory is None
    complete_files = read_files(tmp_path)
    fewer_seeds = store.select_records(lambda record: record.seed < 2)
    assert read_files(render_table(table, profile, fewer_seeds, tmp_path).backup_directory) == complete_files
