import shutil
from pathlib import Path

import pytest

from benchmark.experiment.profiles import PROFILES
from benchmark.experiment.records import RecordStore
from benchmark.report import reference
from benchmark.report.formats import Grid
from benchmark.report.publish import (
    PACKAGED_SCORES,
    PAGE,
    PUBLISHED,
    publish,
    render_derived_files,
    replace_marked_sections,
    select_results,
)
from benchmark.report.tables import TABLES
from decaf.errors import InputError

ROOT = Path(__file__).parents[3]


def list_stale_files(root):
    expected = render_derived_files(root, select_results(root, RecordStore(root / PUBLISHED)))
    present = {
        path
        for directory in ("tables", "comparisons", "protocols")
        for path in (root / PUBLISHED / directory).glob("*")
    }
    return sorted(
        str(path.relative_to(root))
        for path in present | expected.keys()
        if not path.exists() or path.read_text(encoding="utf-8") != expected.get(path)
    )


def test_committed_tables_and_findings_are_what_the_committed_records_render_to():
    assert list_stale_files(ROOT) == [], "Run `python -m benchmark.report.publish`."


def test_publishing_follows_the_records(tmp_path, add_cell_records, monkeypatch):
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / PAGE, tmp_path / PAGE)
    cells = TABLES["2"].restrict(["tolokers"], ["erm", "decaf"]).get_cells()
    add_cell_records(
        RecordStore(tmp_path / PUBLISHED), cells, PROFILES["standard"], lambda _, test, seed: 20 + seed
    )
    assert "results/published/tables/table2.tex" in list_stale_files(tmp_path)
    written = {path.name for path in publish(tmp_path)}
    assert list_stale_files(tmp_path) == []
    assert "against-the-paper.png" in written and "table1.md" not in written
    assert "| 2 | Tolokers | DeCaf | 22.00 ± 1.58 | 60.14 | -38.14 |" in (tmp_path / PAGE).read_text()
    monkeypatch.setattr(reference, "PUBLISHED_CSV", tmp_path / PACKAGED_SCORES)
    assert reference.get_published_cell("tolokers", "h2gcn", "erm").score == (22, 1.58)
    assert reference.get_published_cell("tolokers", "h2gcn", "irm").score is None
    (tmp_path / PUBLISHED / "tables/table2.csv").write_text("edited by hand")
    assert list_stale_files(tmp_path) == ["results/published/tables/table2.csv"]


def test_only_the_text_between_markers_is_replaced():
    grids = {"a": Grid("New.", [], {})}
    page = replace_marked_sections("Before\n<!-- begin a -->old<!-- end a -->\nAfter", grids)
    assert page == "Before\n<!-- begin a -->\n\nNew.\n\n<!-- end a -->\nAfter"
    with pytest.raises(InputError, match="lacks the markers"):
        replace_marked_sections("<!-- begin a -->", grids)


def test_publishing_outside_the_repository_is_refused(tmp_path):
    with pytest.raises(InputError, match="repository's root"):
        publish(tmp_path)
