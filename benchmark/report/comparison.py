"""A table compared with the paper's, with DeCaf's paired differences and a summary across cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from benchmark.report.captions import create_caption, describe_effect_spaces, list_incomplete_reasons
from benchmark.report.declaration import Case, Row
from benchmark.report.entries import Entry, Results, format_row_title
from benchmark.report.formats import Grid
from benchmark.report.layout import group_cases_by_block
from benchmark.report.statistics import (
    Estimate,
    apply_holm_correction,
    average_by_seed,
    compute_mean_ranks,
    compute_signed_rank_p,
    estimate_mean,
    format_signed,
    subtract_by_seed,
)

COMPARISON_COLUMNS = (
    *("paper_mean", "paper_std", "paper_status", "difference"),
    *("decaf_lead", "decaf_lead_low", "decaf_lead_high", "best_baseline"),
)
DECAF = Row("decaf")
EMPTY_CELL = "–"
_DIFFERENCE_NOTE = (
    " Diff. is our mean less the one that Han, Rangwala and Ning (2025) print for that dataset, backbone "
    "and method."
)


def estimate_lead(first_entry: Entry | None, second_entry: Entry | None) -> Estimate | None:
    """Return the paired difference of two cells, or None unless both are complete."""
    if (
        first_entry
        and second_entry
        and first_entry.is_complete
        and second_entry.is_complete
        and first_entry is not second_entry
    ):
        return estimate_mean(subtract_by_seed(first_entry.scores, second_entry.scores))
    return None


def get_comparison_fields(results: Results, entry: Entry) -> dict[str, object]:
    """Return an entry's row of the comparison's CSV file."""
    gap = estimate_lead(results.get_complete_entry(entry.case, "decaf"), entry)
    values = (
        *(entry.paper.score or (None, None)),
        entry.paper.status,
        entry.paper_difference,
        gap.mean if gap else None,
        *(gap.interval if gap and gap.interval else (None, None)),
        "yes" if results.get_best_baseline(entry.case) is entry else "",
    )
    return entry.get_csv_fields() | dict(zip(COMPARISON_COLUMNS, values, strict=True))


def create_comparison_grids(results: Results) -> dict[str, Grid]:
    """Return the parts of a comparison by name."""
    grids = {
        "scores": _create_paper_grid(results),
        "leads": _create_leads_grid(results),
        "ranks": _create_ranks_grid(results),
    }
    return {name: grid for name, grid in grids.items() if grid}


def _create_paper_grid(results: Results) -> Grid:
    blocks = group_cases_by_block(results, stacked=True)
    first = next(iter(blocks.values()))
    statuses = {entry.paper.status for entry in results}
    parts = ("Ours", "Paper", "Diff.") if any(statuses) else ("Ours",)

    def format_cells(entry: Entry) -> tuple[str, ...]:
        ours = entry.format_score(results.get_column(entry.case))
        if entry.scores and entry.case.backbone == "best" and entry.outcome.backbone:
            ours = type(ours)(f"{ours} ({entry.outcome.backbone.upper()})")
        paper_score, gap = entry.paper.score, entry.paper_difference
        placeholder = {"oom": "OOM", "misprint": "misprint"}.get(entry.paper.status, EMPTY_CELL)
        paper = f"{paper_score[0]:.2f}" if paper_score else placeholder
        return (ours, paper, EMPTY_CELL if gap is None else format_signed(gap))[: len(parts)]

    notes = [*describe_effect_spaces(results), *list_incomplete_reasons(results)]
    if "misprint" in statuses:
        notes.insert(
            0, "misprint: the paper prints a Facebook-100 result here, so nothing is compared with it."
        )
    return Grid(
        caption=create_caption(results) + _DIFFERENCE_NOTE * any(statuses),
        headings=["Method", *parts * len(first)],
        spans=["", *(case.heading for case in first for _ in parts)],
        blocks={
            name: [
                [
                    format_row_title(row),
                    *(text for case in cases for text in format_cells(results.entries[case, row])),
                ]
                for row in results.rows
            ]
            for name, cases in blocks.items()
        },
        block_heading=results.table.block_heading,
        notes=notes,
    )


def _create_leads_grid(results: Results) -> Grid | None:
    methods = {row.method for row in results.rows}
    if "erm" not in methods:
        return None
    has_several_baselines = len(results.get_baselines(results.cases[0])) > 1

    def format_cells(case: Case) -> list[str]:
        decaf, best = results.get_complete_entry(case, "decaf"), results.get_best_baseline(case)
        texts = [str(estimate_lead(decaf, results.get_complete_entry(case, "erm")) or EMPTY_CELL)]
        if has_several_baselines:
            texts.append(
                f"{gap} ({format_row_title(best.row)})"
                if best and (gap := estimate_lead(decaf, best))
                else EMPTY_CELL
            )
        if "erm-balanced" in methods:
            texts.append(
                str(estimate_lead(decaf, results.get_complete_entry(case, "erm-balanced")) or EMPTY_CELL)
            )
        return texts

    headings = ["Over ERM"] + ["Over the best baseline"] * has_several_baselines
    headings += ["Over ERM with class weights"] * ("erm-balanced" in methods)
    best = (
        " The best baseline is the paper's baseline, ERM included, with the highest test mean in that cell: "
        "a reference that favours the baselines."
    )
    return Grid(
        caption=f"{results.table.title}: DeCaf's lead in test macro-F1, paired by seed, with Student's 95% "
        f"interval, not corrected for the number of cells.{best * has_several_baselines} "
        "A dash stands where a cell that is needed is not complete.",
        headings=["Cell", *headings],
        blocks={"": [[case.label, *format_cells(case)] for case in results.cases]},
    )


class MethodRanking(NamedTuple):
    """One method over the cells that all ranked methods completed. DeCaf has no lead over itself."""

    row: Row
    mean: float
    rank: float
    lead: Estimate | None
    wins: int
    p_value: float | None


def rank_methods(results: Results) -> tuple[list[Case], list[MethodRanking]]:
    """Rank the methods that completed the cells which DeCaf completed, and test DeCaf against each."""
    cases = [case for case in results.cases if results.get_complete_entry(case, "decaf")]
    rows = [row for row in results.rows if all(results.entries[case, row].is_complete for case in cases)]
    if not cases or len(rows) < 2:
        return [], []
    # Rounding preserves ties regardless of summation order.
    means = np.array([[results.entries[case, row].mean for row in rows] for case in cases]).round(9)
    gaps = dict(zip(rows, (means[:, [rows.index(DECAF)]] - means).T, strict=True))
    competitors = [row for row in rows if row != DECAF]
    p_values = dict(
        zip(
            competitors,
            apply_holm_correction([compute_signed_rank_p(gaps[row]) for row in competitors]),
            strict=True,
        )
    )
    overall = {row: average_by_seed([results.entries[case, row].scores for case in cases]) for row in rows}
    leads = {row: estimate_mean(subtract_by_seed(overall[DECAF], overall[row])) for row in competitors}
    return cases, [
        MethodRanking(row, mean, rank, leads.get(row), int((gaps[row] > 0).sum()), p_values.get(row))
        for row, mean, rank in zip(rows, means.mean(0), compute_mean_ranks(means), strict=True)
    ]


def _create_ranks_grid(results: Results) -> Grid | None:
    cases, rankings = rank_methods(results)
    if not rankings:
        return None

    def format_lead(ranking: MethodRanking) -> list[str]:
        if ranking.p_value is None:
            return [EMPTY_CELL] * 3
        return [str(ranking.lead), f"{ranking.wins} of {len(cases)}", f"{ranking.p_value:.4f}"]

    ranked = {ranking.row for ranking in rankings}
    unranked = ", ".join(format_row_title(row) for row in results.rows if row not in ranked)
    return Grid(
        caption=f"{results.table.title}: across the {len(cases)} of {len(results.cases)} cells that DeCaf "
        "completed. Rank 1 is the best. DeCaf's lead is averaged over the cells on each seed, with "
        "Student's 95% interval over seeds. p is from Wilcoxon's two-sided signed-rank test on the cells' "
        "means, with Holm's correction over the rows. Cells that share a dataset are not independent, so p "
        "overstates the evidence; with fewer than six cells it cannot fall below 0.05.",
        headings=["Method", "Mean", "Mean rank", "DeCaf's lead", "Cells that DeCaf wins", "p"],
        blocks={
            "": [
                [
                    format_row_title(ranking.row),
                    f"{ranking.mean:.2f}",
                    f"{ranking.rank:.2f}",
                    *format_lead(ranking),
                ]
                for ranking in sorted(rankings, key=lambda ranking: ranking.rank)
            ]
        },
        notes=[f"Not ranked, since some of these cells are incomplete: {unranked}."] if unranked else [],
    )
