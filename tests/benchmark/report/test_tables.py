import pytest

from benchmark.data.leave_out import assign_classes_to_parts
from benchmark.data.sources import GRAPH_COUNTS
from benchmark.experiment.profiles import PROFILES
from benchmark.experiment.search import Search
from benchmark.report.reference import PAPER_CSV, read_rows
from benchmark.report.tables import FIGURE_3, PAPER_TABLES, TABLES
from decaf.errors import InputError


@pytest.mark.parametrize("name", PAPER_TABLES)
def test_a_table_has_the_papers_cells(name):
    table = TABLES[name]
    declared = [
        (case.dataset, case.test, case.backbone, row.method)
        for case in table.cases
        for row in table.rows
        if not row.is_control
    ]
    printed = [
        (row["dataset"], row["test"], row["backbone"], row["method"])
        for row in read_rows(PAPER_CSV)
        if row["table"] == name and (name, row["method"]) != ("12", "rex")
    ]
    assert sorted(declared) == sorted(printed)


@pytest.mark.parametrize("table", [*TABLES.values(), FIGURE_3], ids=lambda table: table.name)
def test_every_declared_cell_can_be_planned(table):
    for cell in table.get_cells():
        search = Search.from_cell(cell, PROFILES["smoke"])
        assert search.candidates and search.unsupported_reason is None, cell


def test_controls_are_planned_last_and_test_graphs_share_runs():
    methods = [cell.method for cell in TABLES["11"].get_cells()]
    assert methods[:24] == ["erm", "irm", "rex", "eerm", "cit", "flood", "stablegl", "decaf"] * 3
    assert methods[24] == "erm-balanced"
    assert set(TABLES["3"].get_cells()) < set(TABLES["11"].get_cells())


def test_restrict_filters_cells_and_adds_rows_for_new_methods():
    table = TABLES["1"].restrict(["Cora"], ["DeCaf", "groupdro"])
    assert {(cell.dataset, cell.method) for cell in table.get_cells()} == {
        ("cora", "decaf"),
        ("cora", "groupdro"),
    }
    assert len(table.remove_restrictions().get_cells()) == len(TABLES["1"].get_cells()) + 12
    assert TABLES["2"].restrict(["cora"]).get_cells() == []
    with pytest.raises(InputError, match="Did you mean 'decaf'"):
        TABLES["1"].restrict([], ["decaff"])


@pytest.mark.parametrize("dataset", ["coauthor-cs", "squirrel"])
def test_the_ten_groupings_differ(dataset):
    numbers = [dict(case.fixed)["grouping"] for case in TABLES["groupings"].cases if case.dataset == dataset]
    assert (
        len({tuple(assign_classes_to_parts(GRAPH_COUNTS[dataset].classes, number)) for number in numbers})
        == 10
    )
