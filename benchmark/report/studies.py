"""Summaries of the studies for docs/reproduction.md. A mean requires all of its cells to be complete."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from benchmark.experiment.status import Status
from benchmark.report.claims import AllResults
from benchmark.report.comparison import DECAF, EMPTY_CELL
from benchmark.report.declaration import Case, Row
from benchmark.report.entries import STATUS_LABELS, Results, format_row_title
from benchmark.report.formats import Grid
from benchmark.report.statistics import BySeed, average_by_seed, estimate_mean, subtract_by_seed

NOT_RUN = STATUS_LABELS[Status.NOT_RUN]


def _average_cases(results: Results, cases: Sequence[Case], row: Row) -> BySeed:
    entries = [results.entries[case, row] for case in cases]
    return (
        average_by_seed([entry.scores for entry in entries])
        if all(entry.is_complete for entry in entries)
        else {}
    )


def _average_block(results: Results, name: str, row: Row) -> BySeed:
    return _average_cases(results, [case for case in results.cases if case.block == name], row)


def _format_mean(scores: BySeed) -> str:
    return f"{fmean(scores.values()):.2f}" if scores else NOT_RUN


def _format_gain(new: BySeed, old: BySeed) -> str:
    return str(estimate_mean(subtract_by_seed(new, old))) if new and old else EMPTY_CELL


def _format_change(row: Row, old: BySeed, new: BySeed) -> list[str]:
    return [format_row_title(row), _format_mean(old), _format_mean(new), _format_gain(new, old)]


def _create_like_for_like_grid(results: Results) -> Grid:
    rows = []
    decaf = [_average_block(results, name, DECAF) for name in ("Unweighted", "Weighted")]
    for row in results.rows:
        row_scores = [_average_block(results, name, row) for name in ("Unweighted", "Weighted")]
        leads = [EMPTY_CELL] * 2 if row == DECAF else map(_format_gain, decaf, row_scores)
        rows.append([*_format_change(row, *row_scores), *leads])
    leads = ["DeCaf's lead, unweighted", "DeCaf's lead, weighted"]
    return Grid("", ["Method", "Unweighted", "Weighted", "Change", *leads], {"": rows})


def _create_inductive_grid(results: Results) -> Grid:
    whole_graph_cases = results.table.reference_cases
    rows = [
        _format_change(
            row, _average_cases(results, whole_graph_cases, row), _average_cases(results, results.cases, row)
        )
        for row in results.rows
    ]
    return Grid("", ["Method", "Whole graph", "Training subgraph", "Change"], {"": rows})


def _create_full_search_grid(results: Results) -> Grid:
    rows = [
        _format_change(row, _average_block(results, "Short", row), _average_block(results, "Full", row))
        for row in results.rows
    ]
    return Grid("", ["Method", "Short search", "Full search", "Change"], {"": rows})


def _create_reference_grid(results: Results, reference: Row) -> Grid:
    """Return each row's means, and its gain over the reference row across all cases."""
    old = _average_cases(results, results.cases, reference)
    rows = [
        [
            format_row_title(row),
            *(_format_mean(_average_cases(results, [case], row)) for case in results.cases),
            EMPTY_CELL
            if row == reference
            else _format_gain(_average_cases(results, results.cases, row), old),
        ]
        for row in results.rows
    ]
    headings = [
        "Method",
        *(case.heading for case in results.cases),
        f"Mean over {format_row_title(reference)}",
    ]
    return Grid("", headings, {"": rows})


def _create_groupings_grid(results: Results) -> Grid:
    rows = []
    for heading in dict.fromkeys(case.heading for case in results.cases):
        for row in results.rows:
            entries = [results.entries[case, row] for case in results.cases if case.heading == heading]
            means = [entry.mean for entry in entries if entry.is_complete]
            assert entries[0].paper.score
            paper = entries[0].paper.score[0]
            is_in_range = bool(means) and min(means) <= paper <= max(means)
            # More groupings can only widen the range, so "no" requires all of them.
            answer = "yes" if is_in_range else "no" if len(means) == len(entries) else "not all run"
            span = f"{min(means):.2f} to {max(means):.2f}" if means else NOT_RUN
            rows.append(
                [
                    heading,
                    format_row_title(row),
                    f"{len(means)} of {len(entries)}",
                    span,
                    f"{paper:.2f}",
                    answer,
                ]
            )
    headings = ["Dataset", "Method", "Groupings", "Our means", "Paper", "Within the range"]
    return Grid("", headings, {"": rows}, labels=2)


def create_study_grids(tables: AllResults) -> dict[str, Grid]:
    return {
        "shifts": _create_reference_grid(tables["shifts"], Row("erm")),
        "like-for-like": _create_like_for_like_grid(tables["like-for-like"]),
        "inductive": _create_inductive_grid(tables["inductive"]),
        "ablation": _create_reference_grid(tables["ablation"], DECAF),
        "refinement": _create_reference_grid(tables["refinement"], Row("flood")),
        "full-search": _create_full_search_grid(tables["full-search"]),
        "groupings": _create_groupings_grid(tables["groupings"]),
    }
