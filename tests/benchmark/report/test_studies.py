import pytest

from benchmark.experiment.profiles import PROFILES
from benchmark.report.entries import Results
from benchmark.report.studies import create_study_grids
from benchmark.report.tables import TABLES


@pytest.fixture
def get_study_rows(store, add_cell_records):
    def rows(name, cells, score):
        profile = PROFILES["standard"]
        add_cell_records(store, cells, profile, lambda cell, _, seed: score(cell) + seed - 2)
        tables = {name: Results.from_profile(table, profile, store) for name, table in TABLES.items()}
        return {row[0]: row[1:] for row in create_study_grids(tables)[name].blocks[""]}

    return rows


def format_exact_gain(gain):
    return f"{gain:+.2f} [{gain:+.2f}, {gain:+.2f}]"


def test_like_for_like_compares_with_decaf_at_equal_weights(get_study_rows):
    scores = {("erm", False): 50, ("erm", True): 60, ("decaf", False): 47, ("decaf", True): 61}
    cells = TABLES["like-for-like"].restrict(methods=["erm", "decaf"]).get_cells()
    rows = get_study_rows(
        "like-for-like",
        cells,
        lambda cell: scores[cell.method, dict(cell.fixed)["balance"]] + 8 * (cell.dataset == "cora"),
    )
    assert rows["ERM"] == [
        "52.00",
        "62.00",
        format_exact_gain(10),
        format_exact_gain(-3),
        format_exact_gain(1),
    ]
    assert rows["DeCaf"] == ["49.00", "63.00", format_exact_gain(14), "–", "–"]
    assert rows["IRM"] == ["not run", "not run", "–", "–", "–"]


def test_inductive_study_compares_with_gcn_cells_of_table_1(get_study_rows):
    cells = [
        cell for name in ("1", "inductive") for cell in TABLES[name].restrict(methods=["erm"]).get_cells()
    ]
    rows = get_study_rows(
        "inductive", cells, lambda cell: 40 if cell.fixed else 70 if cell.backbones == ("gcn",) else 10
    )
    assert rows["ERM"] == ["70.00", "40.00", format_exact_gain(-30)]


def test_full_search_is_compared_with_the_short_search(get_study_rows):
    cells = TABLES["full-search"].restrict(methods=["erm"]).get_cells()
    rows = get_study_rows("full-search", cells, lambda cell: 62 if cell.profile else 60)
    assert rows["ERM"] == ["60.00", "62.00", format_exact_gain(2)]


def test_a_variant_has_no_mean_gain_until_all_its_cells_are_complete(get_study_rows):
    missing_cell = ("cora", (("propensity", False),))
    cells = [
        cell
        for cell in TABLES["ablation"].get_cells()
        if cell.fixed in ((), (("effects", "features"),), missing_cell[1])
        and (cell.dataset, cell.fixed) != missing_cell
    ]
    rows = get_study_rows("ablation", cells, lambda cell: 55 if cell.fixed else 60)
    assert rows["DeCaf"] == [*["60.00"] * 4, "–"]
    assert rows["DeCaf, feature effect alone"] == [*["55.00"] * 4, format_exact_gain(-5)]
    assert rows["DeCaf, no propensity term"] == ["not run", *["55.00"] * 3, "–"]
