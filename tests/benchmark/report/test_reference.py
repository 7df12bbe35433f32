"""The paper's figures, and the faults that docs/reproduction.md reports in them."""

import pandas as pd
import pytest

from benchmark.report.reference import PAPER_CSV, get_paper_score

PRINTED = pd.read_csv(PAPER_CSV)


def test_only_valid_cells_have_a_score():
    assert get_paper_score("citeseer", "gcn", "decaf") == (58.85, 0.51)
    assert get_paper_score("facebook-2", "best", "erm", "brown") == (51.45, 1.48)
    assert get_paper_score("h-feat", "gcn", "decaf") is None  # Misprinted.
    assert get_paper_score("coauthor-cs", "gat", "eerm") is None  # Out of memory.
    assert get_paper_score("cora", "h2gcn", "erm") is None


def test_table_12_repeats_table_3_at_the_highest_test_score():
    misprints = PRINTED[PRINTED.status == "misprint"]
    highest = misprints.groupby(["dataset", "method"])["mean"].transform("max") == misprints["mean"]
    duplicates = PRINTED[PRINTED.table == 3].merge(
        misprints.assign(highest=highest), on=["mean", "std"], suffixes=("", "_12")
    )
    assert (len(misprints), len(duplicates)) == (72, 24)
    columns = set(zip(duplicates.test, duplicates.dataset_12, strict=True))
    assert columns == {("penn", "h-feat"), ("brown", "qtr-feat"), ("texas", "full-feat")}
    relabelled = {
        pair for pair in zip(duplicates.method, duplicates.method_12, strict=True) if pair[0] != pair[1]
    }
    assert relabelled == {("rex", "eerm"), ("eerm", "cit"), ("cit", "rex")}
    assert duplicates[~duplicates.highest][["method", "test"]].to_numpy().tolist() == [["eerm", "penn"]]
    assert (duplicates.groupby("method").backbone_12.nunique() > 1).sum() == 5


def test_table_1_repeats_three_cells():
    cells = PRINTED[(PRINTED.table == 1) & (PRINTED.status == "ok")]
    repeats = cells[cells.duplicated(["mean", "std"], keep=False)]
    assert repeats.groupby(["dataset", "backbone", "mean", "std"]).method.agg(" ".join).to_dict() == {
        ("coauthor-cs", "gcn", 85.27, 1.04): "eerm flood",
        ("coauthor-cs", "gcn", 86.17, 1.52): "cit stablegl",
        ("coauthor-cs", "sgc", 84.48, 0.40): "cit stablegl",
    }


@pytest.mark.parametrize(("table", "gain"), [(1, 2.345), (3, 4.717), (11, 3.789)])
def test_gains_over_the_best_baseline(table, gain):
    cells = PRINTED[PRINTED.table == table].fillna({"test": ""})
    means = cells.pivot_table("mean", ["dataset", "test", "backbone"], "method")
    assert (means.decaf - means.drop(columns="decaf").max(axis=1)).mean() == pytest.approx(gain, abs=1e-3)
