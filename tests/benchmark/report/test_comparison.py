import numpy as np
import pytest
from scipy import stats

from benchmark.report.comparison import create_comparison_grids, rank_methods
from benchmark.report.entries import Results
from benchmark.report.reference import read_rows
from benchmark.report.render import render_table
from benchmark.report.tables import TABLES


def test_differences_and_intervals_match_scipy(tmp_path, store, profile, add_cell_records):
    scores = {"decaf": [60, 62, 67], "erm": [50, 55, 54], "cit": [58, 57, 59], "erm-balanced": [61, 60, 70]}
    table = TABLES["1"].restrict(["citeseer"])
    add_cell_records(
        store, table.get_cells(), profile, lambda cell, _, seed: scores.get(cell.method, [9] * 3)[seed]
    )
    render_table(table, profile, store, tmp_path)
    rows = read_rows(tmp_path / "comparisons/table1.csv")
    cells = {row["method"]: row for row in rows if (row["dataset"], row["backbone"]) == ("citeseer", "gcn")}
    assert [cells["decaf"][key] for key in ("mean", "paper_mean", "difference")] == ["63.00", "58.85", "4.15"]
    assert [method for method, row in cells.items() if row["best_baseline"]] == ["cit"]
    printed = []
    for competitor in ("erm", "cit", "erm-balanced"):
        low, high = stats.ttest_rel(scores["decaf"], scores[competitor]).confidence_interval()
        assert (cells[competitor]["decaf_lead_low"], cells[competitor]["decaf_lead_high"]) == (
            f"{low:.2f}",
            f"{high:.2f}",
        )
        printed.append(f"{(low + high) / 2:+.2f} [{low:+.2f}, {high:+.2f}]")
    line = "| Citeseer, GCN | {} | {} (CIT) | {} |".format(*printed)
    assert line in (tmp_path / "comparisons/table1.md").read_text()


def test_misprinted_cells_are_compared_with_nothing(tmp_path, store, profile, add_cell_records):
    add_cell_records(store, TABLES["12"].restrict([], ["decaf"]).get_cells(), profile)
    render_table(TABLES["12"], profile, store, tmp_path)
    rows = [row for row in read_rows(tmp_path / "comparisons/table12.csv") if row["method"] == "decaf"]
    assert {
        (row["backbone"] == "h2gcn", bool(row["paper_mean"]), bool(row["difference"])) for row in rows
    } == {
        (True, True, True),
        (False, False, False),
    }
    assert "| misprint | – |" in (tmp_path / "comparisons/table12.md").read_text()


def test_there_is_no_best_baseline_until_all_are_complete(store, profile, add_cell_records):
    add_cell_records(store, TABLES["2"].restrict([], ["erm", "irm", "decaf"]).get_cells(), profile)
    results = Results.from_profile(TABLES["2"], profile, store)
    assert results.get_best_baseline(results.cases[0]) is None
    assert "EERM" in create_comparison_grids(results)["ranks"].notes[0]


def test_summary_matches_scipy(store, profile, add_cell_records):
    table = TABLES["1"].restrict([], ["erm", "irm", "decaf"])
    means = np.random.default_rng(0).normal([50, 53.5, 54], 2, (12, 3))
    by_cell = dict(zip(table.get_cells(), means.flat, strict=True))
    add_cell_records(store, table.get_cells(), profile, lambda cell, _, seed: by_cell[cell] + seed - 1)
    cases, rankings = rank_methods(Results.from_profile(TABLES["1"], profile, store))
    assert len(cases) == 12
    assert [ranking.rank for ranking in rankings] == pytest.approx(((-means).argsort().argsort() + 1).mean(0))
    over_erm, over_irm = (stats.wilcoxon(means[:, 2], means[:, competitor]).pvalue for competitor in (0, 1))
    assert 2 * over_erm < over_irm
    assert [ranking.p_value for ranking in rankings] == [
        pytest.approx(2 * over_erm),
        pytest.approx(over_irm),
        None,
    ]
    assert rankings[1].wins == (means[:, 2] > means[:, 1]).sum()
