"""The tables of docs/reproduction.md, each named by its marker in the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmark.experiment.status import Status
from benchmark.report.captions import list_method_caveats
from benchmark.report.claims import CLAIMS, AllResults, evaluate_claim
from benchmark.report.comparison import EMPTY_CELL
from benchmark.report.declaration import Row
from benchmark.report.entries import Entry, Results, format_row_title
from benchmark.report.formats import Grid
from benchmark.report.protocol_labels import list_protocols
from benchmark.report.reference import get_paper_score
from benchmark.report.statistics import (
    Estimate,
    average_by_seed,
    estimate_mean,
    format_signed,
    subtract_by_seed,
)
from benchmark.report.studies import NOT_RUN, create_study_grids
from benchmark.report.tables import BASELINES, DISTINCT_TABLES

OUTLIER_POINTS = 5  # Points from the paper's mean.


def _create_grid(headings: Sequence[str], rows: list[list[str]], labels: int, caption: str = "") -> Grid:
    return Grid(caption, headings, {"": rows}, labels=labels)


def _create_coverage_grid(tables: AllResults) -> Grid:
    rows = []
    for results in tables.values():
        counts = Counter(entry.status for entry in results)
        status_counts = [counts.pop(status, 0) for status in (Status.OK, Status.MISSING_DATA, Status.NOT_RUN)]
        rows.append([results.table.heading, results.table.title, *map(str, (*status_counts, counts.total()))])
    return _create_grid(["Table", "Subject", "Complete", "No data", "Not run", "Partial or failed"], rows, 2)


def _create_claims_grid(tables: AllResults) -> Grid:
    rows = []
    for claim in CLAIMS:
        for method in claim.methods:
            finding = evaluate_claim(claim.compute_gaps(tables, method))
            ours = (
                [f"{finding.win_count} of {finding.cell_count}", str(finding.ours)]
                if finding.ours
                else [EMPTY_CELL] * 2
            )
            paper = [
                claim.stated or EMPTY_CELL,
                f"{finding.cell_count} of {finding.total_count}",
                format_signed(finding.paper),
            ]
            verdict = finding.verdict + " (on part)" * (0 < finding.cell_count < finding.total_count)
            rows.append([claim.statement, method, verdict, *paper, *ours])
    headings = [
        "Claim",
        "Method",
        "Verdict",
        "Stated",
        "Cells used",
        "Paper's gain",
        "Cells ahead",
        "Our gain",
    ]
    return Grid("", headings, {"": rows}, labels=3, notes=list_method_caveats(map(Row, BASELINES)))


def _average_shared_cells(results: Results, *methods: str) -> tuple[str, list[dict[int, float]]]:
    """Return the count of cells that all `methods` completed, and each method's mean over them by seed."""
    columns = [[results.get_complete_entry(case, method) for method in methods] for case in results.cases]
    shared = [[entry.scores for entry in column if entry] for column in columns if all(column)]
    return f"{len(shared)} of {len(columns)}", [
        average_by_seed(method_scores) for method_scores in zip(*shared, strict=True)
    ]


def _format_share(part: Estimate, whole: Estimate) -> str:
    """Return `part` as a percentage of `whole`, if the interval of `whole` is above zero."""
    return f"{part.mean / whole.mean:z.0%}" if whole.interval and whole.interval[0] > 0 else EMPTY_CELL


def _create_class_weights_grid(tables: AllResults) -> Grid:
    rows = []
    for name in (*DISTINCT_TABLES, "shifts"):
        cells, scores = _average_shared_cells(tables[name], "decaf", "erm-balanced", "erm")
        texts = [NOT_RUN, *[EMPTY_CELL] * 3]
        if scores:
            decaf, weighted, erm = scores
            gain, explained = (
                estimate_mean(subtract_by_seed(decaf, erm)),
                estimate_mean(subtract_by_seed(weighted, erm)),
            )
            texts = [str(gain), str(explained), _format_share(explained, gain)]
            texts.append(str(estimate_mean(subtract_by_seed(decaf, weighted))))
        rows.append([tables[name].table.heading, cells, *texts])
    gains = ["DeCaf over ERM", "Weighted ERM over ERM", "Share explained", "DeCaf over weighted ERM"]
    return _create_grid(["Table", "Cells used", *gains], rows, 1)


def _iterate_distinct_entries(tables: AllResults) -> Iterator[tuple[Results, Entry]]:
    return ((tables[name], entry) for name in DISTINCT_TABLES for entry in tables[name] if entry.is_complete)


def _get_entry_labels(results: Results, entry: Entry) -> list[str]:
    return [results.table.name, entry.case.label, format_row_title(entry.row)]


def _create_outliers_grid(tables: AllResults) -> Grid:
    compared = [
        (results, entry, paper_score[0], gap)
        for results, entry in _iterate_distinct_entries(tables)
        if (paper_score := entry.paper.score) and (gap := entry.paper_difference) is not None
    ]
    rows = [
        [*_get_entry_labels(results, entry), entry.format_score(), f"{paper:.2f}", format_signed(gap)]
        for results, entry, paper, gap in compared
        if round(abs(gap), 2) > OUTLIER_POINTS
    ]
    caption = f"Cells compared: {len(compared)}. "
    caption += f"More than {OUTLIER_POINTS} points from the paper's mean: {len(rows)}."
    return _create_grid(["Table", "Cell", "Method", "Ours", "Paper", "Difference"], rows, 3, caption)


def _create_no_effect_grid(tables: AllResults) -> Grid:
    rows, baselines = [], 0
    for results, entry in _iterate_distinct_entries(tables):
        if entry.row.method not in BASELINES:
            continue
        baselines += 1
        erm, chance = (
            results.get_complete_entry(entry.case, "erm"),
            results.get_complete_entry(entry.case, "chance"),
        )
        if erm and erm is not entry and erm.format_score() == entry.format_score():
            rows.append([*_get_entry_labels(results, entry), "equals ERM", entry.format_score()])
        elif chance and entry.mean <= chance.mean:
            rows.append(
                [
                    *_get_entry_labels(results, entry),
                    f"not above chance ({chance.mean:.2f})",
                    entry.format_score(),
                ]
            )
    caption = f"Baseline cells complete: {baselines}. Equal to ERM or not above chance: {len(rows)}."
    return _create_grid(["Table", "Cell", "Method", "Observation", "Ours"], rows, 4, caption)


def _create_decaf_plus_grid(tables: AllResults) -> Grid:
    rows = []
    for name in (*DISTINCT_TABLES, "shifts"):
        results = tables[name]
        cells, scores = _average_shared_cells(results, "decaf-plus", "erm-balanced", "decaf")
        over_ours = [
            str(estimate_mean(subtract_by_seed(scores[0], competitor))) for competitor in scores[1:]
        ] or [NOT_RUN] * 2
        over_paper = [
            {seed: score - paper_score[0] for seed, score in entry.scores.items()}
            for case in results.cases
            if (entry := results.get_complete_entry(case, "decaf-plus"))
            and (paper_score := get_paper_score(case.dataset, case.backbone, "decaf", case.test))
        ]
        printed = str(estimate_mean(average_by_seed(over_paper))) if over_paper else EMPTY_CELL
        rows.append([results.table.heading, cells, printed, *over_ours])
    return _create_grid(
        ["Table", "Cells used", "Over the paper's DeCaf", "Over weighted ERM", "Over our DeCaf"], rows, 1
    )


def create_findings(tables: AllResults) -> dict[str, Grid]:
    """Return each grid by its marker name, with notes that give the protocols of the tables that it uses."""
    with_shifts = (*DISTINCT_TABLES, "shifts")
    grids = {
        "coverage": (_create_coverage_grid(tables), tuple(tables)),
        "claims": (_create_claims_grid(tables), DISTINCT_TABLES),
        "class-weights": (_create_class_weights_grid(tables), with_shifts),
        "decaf-plus": (_create_decaf_plus_grid(tables), with_shifts),
        "far-cells": (_create_outliers_grid(tables), DISTINCT_TABLES),
        "flat-cells": (_create_no_effect_grid(tables), DISTINCT_TABLES),
        **{name: (grid, (name,)) for name, grid in create_study_grids(tables).items()},
    }
    return {
        marker: replace(grid, notes=[*list_protocols(tables[name] for name in table_names), *grid.notes])
        for marker, (grid, table_names) in grids.items()
    }
