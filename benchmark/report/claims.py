"""The paper's claims as differences between cells, and the rule that gives their verdicts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from benchmark.report.declaration import Case
from benchmark.report.entries import Entry, Results
from benchmark.report.reference import get_paper_score
from benchmark.report.statistics import Estimate, average_by_seed, estimate_mean, subtract_by_seed
from benchmark.report.tables import BASELINES

BEST_BASELINE = "the best baseline"
AllResults = Mapping[str, Results]


class Gap(NamedTuple):
    """One difference between cells: the paper's, and ours by seed if both of our cells are complete."""

    paper: float
    ours: dict[int, float] | None


class Claim(NamedTuple):
    """A claim of the paper.

    Attributes:
        stated: The gain that the paper's text gives, if any.
        compute_gaps: Takes the tables and one of `methods`.
        methods: The methods that the claim is evaluated for.
    """

    statement: str
    stated: str
    compute_gaps: Callable[[AllResults, str], list[Gap]]
    methods: tuple[str, ...] = ("decaf", "decaf-printed")


class Finding(NamedTuple):
    """A claim over its complete cells. If there are none, `paper` covers all its cells."""

    cell_count: int
    total_count: int
    win_count: int
    paper: float
    ours: Estimate | None

    @property
    def verdict(self) -> str:
        if self.ours is None:
            return "not run"
        if self.ours.interval is None:
            return "inconclusive"
        low, high = self.ours.interval
        if self.paper <= 0:
            return "no gain in the paper here"
        if low > 0:
            return "reproduced" if high >= self.paper else "smaller gain"
        if high < 0:
            return "reversed"
        return "inconclusive" if high >= self.paper else "not reproduced"


def evaluate_claim(gaps: Sequence[Gap]) -> Finding:
    """Return the mean of `gaps` over those that we have, for the paper and for our results."""
    ours = [gap.ours for gap in gaps if gap.ours]
    paper = fmean([gap.paper for gap in gaps if gap.ours or not ours])
    wins = sum(fmean(by_seed.values()) > 0 for by_seed in ours)
    return Finding(len(ours), len(gaps), wins, paper, estimate_mean(average_by_seed(ours)) if ours else None)


def _get_operand(results: Results, case: Case, method: str) -> tuple[float, Entry | None]:
    """Return the paper's mean and our complete entry. DeCaf's variants use the paper's DeCaf."""
    if method == BEST_BASELINE:
        paper_methods, entry = BASELINES, results.get_best_baseline(case)
    else:
        paper_methods = ("decaf",) if method.startswith("decaf") else (method,)
        entry = results.get_complete_entry(case, method)
    scores = (get_paper_score(case.dataset, case.backbone, name, case.test) for name in paper_methods)
    return max(score[0] for score in scores if score), entry


def compute_gap(results: Results, minuend: tuple[Case, str], subtrahend: tuple[Case, str]) -> Gap:
    (first_paper_mean, first), (second_paper_mean, second) = (
        _get_operand(results, *minuend),
        _get_operand(results, *subtrahend),
    )
    return Gap(
        first_paper_mean - second_paper_mean,
        subtract_by_seed(first.scores, second.scores) if first and second else None,
    )


def _compute_table_gaps(table: str, competitor: str, tables: AllResults, method: str) -> list[Gap]:
    return [compute_gap(tables[table], (case, method), (case, competitor)) for case in tables[table].cases]


def _find_case(results: Results, dataset: str, backbone: str) -> Case:
    return next(case for case in results.cases if (case.dataset, case.backbone) == (dataset, backbone))


def _compute_h2gcn_gains(datasets: Sequence[str], tables: AllResults, method: str) -> list[Gap]:
    case = partial(_find_case, tables["4"])
    return [
        compute_gap(tables["4"], (case(name, "h2gcn"), method), (case(name, "best"), method))
        for name in datasets
    ]


def _compute_confounding_costs(tables: AllResults, method: str) -> list[Gap]:
    confounded, *independent = _compute_h2gcn_gains(("h-feat", "qtr-feat", "full-feat"), tables, method)
    return [
        Gap(
            gap.paper - confounded.paper,
            gap.ours and confounded.ours and subtract_by_seed(gap.ours, confounded.ours),
        )
        for gap in independent
    ]


def _compute_confounded_gaps(tables: AllResults, method: str) -> list[Gap]:
    case = partial(_find_case, tables["4"], "h-feat")
    return [
        compute_gap(tables["4"], (case(name), method), (case("h2gcn"), "erm")) for name in ("best", "h2gcn")
    ]


CLAIMS = (
    Claim("Table 1: DeCaf over ERM", "4.2", partial(_compute_table_gaps, "1", "erm")),
    Claim("Table 1: DeCaf over the best baseline", "2.4", partial(_compute_table_gaps, "1", BEST_BASELINE)),
    Claim("Table 2: DeCaf over the best baseline", "5.8", partial(_compute_table_gaps, "2", BEST_BASELINE)),
    Claim(
        "Table 11 (Facebook): DeCaf over the best baseline",
        "3.8",
        partial(_compute_table_gaps, "11", BEST_BASELINE),
    ),
    Claim("Table 4: DeCaf over the best baseline", "", partial(_compute_table_gaps, "4", BEST_BASELINE)),
    Claim("Table 4, h-feat: DeCaf over ERM with H2GCN", "", _compute_confounded_gaps),
    Claim(
        "Table 4, qtr-feat and full-feat: H2GCN over the best other backbone",
        "",
        partial(_compute_h2gcn_gains, ("qtr-feat", "full-feat")),
        methods=("erm",),
    ),
    Claim("Table 4: H2GCN gains more on those two than on h-feat", "", _compute_confounding_costs, ("erm",)),
)
