import pytest

from benchmark.experiment.records import RecordStore
from benchmark.report.claims import CLAIMS, Finding, evaluate_claim
from benchmark.report.entries import Results
from benchmark.report.findings import create_findings
from benchmark.report.reference import get_paper_score
from benchmark.report.statistics import Estimate
from benchmark.report.tables import DISTINCT_TABLES, TABLES


def get_printed_score(cell, test, seed):
    """The paper's own means, with the same noise on every method."""
    backbone = cell.backbones[0] if len(cell.backbones) == 1 else "best"
    return (get_paper_score(cell.dataset, backbone, cell.method, test) or [10])[0] + seed - 1


def load_all_results(profile, store):
    return {name: Results.from_profile(table, profile, store) for name, table in TABLES.items()}


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((3, 5), "reproduced"),
        ((6, 9), "reproduced"),
        ((1, 3), "smaller gain"),
        ((-1, 5), "inconclusive"),
        ((-1, 3), "not reproduced"),
        ((-3, -1), "reversed"),
        (None, "inconclusive"),
    ],
)
def test_verdict_on_a_claimed_gain_of_four(interval, verdict):
    assert Finding(1, 1, 1, 4.0, Estimate(0, interval)).verdict == verdict


def test_claims_without_records_keep_the_paper_gains(profile):
    tables = load_all_results(profile, RecordStore())
    found = [evaluate_claim(claim.compute_gaps(tables, claim.methods[0])) for claim in CLAIMS]
    assert {finding.verdict for finding in found} == {"not run"}
    expected_gains = [4.162, 2.345, 5.833, 3.789, 4.75, 7.2, 17.435, 8.835]
    assert [finding.paper for finding in found] == pytest.approx(expected_gains, abs=1e-3)


def test_paper_gain_is_recomputed_on_complete_cells(store, profile, add_cell_records):
    for name in DISTINCT_TABLES:
        cells = [cell for cell in TABLES[name].get_cells() if cell.dataset != "roman-empire"]
        add_cell_records(store, cells, profile, get_printed_score, missing={"penn": "p", "texas": "t"})
    tables = load_all_results(profile, store)
    found = [evaluate_claim(claim.compute_gaps(tables, claim.methods[0])) for claim in CLAIMS]
    assert [finding.ours.mean for finding in found] == pytest.approx([finding.paper for finding in found])
    assert [(each.cell_count, each.total_count, round(each.paper, 1)) for each in found[2:4]] == [
        (2, 3, 7.2),
        (3, 9, 3.0),
    ]
    assert evaluate_claim(CLAIMS[0].compute_gaps(tables, "decaf-printed")).verdict == "reversed"


def test_findings_on_known_scores(store, profile, add_cell_records):
    scores = {"erm": 62.94, "irm": 62.94, "cit": 20, "chance": 25, "erm-balanced": 68.94, "decaf": 70.94}
    cells = [
        cell for cell in TABLES["1"].restrict(["cora"], scores).get_cells() if cell.backbones == ("gcn",)
    ]
    add_cell_records(store, cells, profile, lambda cell, _, seed: scores[cell.method] + seed - 1)
    coauthor = TABLES["groupings"].restrict(["coauthor-cs"]).get_cells()
    add_cell_records(store, coauthor[2:], profile, lambda cell, *_: 79 + coauthor.index(cell) // 2)
    rows = {name: grid.blocks[""] for name, grid in create_findings(load_all_results(profile, store)).items()}
    assert [row[2] for row in rows["claims"][:3]] == ["reproduced (on part)", "not run", "not run"]
    assert rows["class-weights"][0][1:] == [
        "1 of 12",
        "+8.00 [+8.00, +8.00]",
        "+6.00 [+6.00, +6.00]",
        "75%",
        "+2.00 [+2.00, +2.00]",
    ]
    assert rows["class-weights"][1][2] == "not run"
    # ERM lies exactly 5 points from the paper's, which is not more than 5.
    assert rows["far-cells"] == [["1", "Cora, GCN", "CIT", "20.00 ± 1.00", "61.30", "-41.30"]]
    assert [row[2:4] for row in rows["flat-cells"]] == [
        ["IRM", "equals ERM"],
        ["CIT", "not above chance (25.00)"],
    ]
    assert [row[2:] for row in rows["groupings"][:2]] == [
        ["9 of 10", "80.00 to 88.00", "87.66", "yes"],
        ["9 of 10", "80.00 to 88.00", "88.97", "not all run"],
    ]
