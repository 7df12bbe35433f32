"""From records to a table's files and its text for the terminal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmark.experiment.outcome import Outcome
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import RecordStore
from benchmark.experiment.status import Status
from benchmark.report import formats
from benchmark.report.added_methods import restore_added_methods, store_added_methods
from benchmark.report.captions import (
    describe_selection,
    describe_stale_entries,
    format_devices,
    list_incomplete_reasons,
    list_method_caveats,
)
from benchmark.report.comparison import (
    COMPARISON_COLUMNS,
    EMPTY_CELL,
    create_comparison_grids,
    estimate_lead,
    get_comparison_fields,
)
from benchmark.report.declaration import Case, Row, Table
from benchmark.report.entries import Entry, Results, format_row_title
from benchmark.report.files import replace_table_files
from benchmark.report.layout import create_scores_grid
from benchmark.report.reference import COLUMNS
from decaf.configurable import METRICS

TABLE_COLUMNS = (*COLUMNS, "variant", "seeds", "chosen_backbone", "effect_space", "reason")


class RenderedTable(NamedTuple):
    """The result of writing a table.

    Attributes:
        text: Plain text for the terminal.
        incomplete_reasons: Why requested cells are absent or partial.
        backup_directory: Where the previous files were copied, if they had scores that the new ones lack.
    """

    text: str
    incomplete_reasons: list[str]
    backup_directory: Path | None = None


def render_table_files(results: Results, file_suffix: str = "") -> dict[str, str]:
    """Return the content of a table's six files, by their paths in an output directory."""
    table, stem = results.table, results.table.stem + file_suffix
    main_results = results.drop_controls()
    grid, comparisons = create_scores_grid(main_results), create_comparison_grids(results)

    def get_table_fields(entry: Entry) -> dict[str, object]:
        return {"table": table.name, "profile": results.get_profile_name(entry)}

    return {
        f"tables/{stem}.md": f"# {table.heading}\n\n{formats.format_markdown(grid)}",
        f"tables/{stem}.tex": formats.format_latex(grid, stem),
        f"tables/{stem}.csv": formats.format_csv(
            (*TABLE_COLUMNS, "profile"),
            (get_table_fields(entry) | entry.get_csv_fields() for entry in main_results),
        ),
        f"comparisons/{stem}.md": "\n".join(
            [f"# {table.heading}: comparisons\n", *map(formats.format_markdown, comparisons.values())]
        ),
        f"comparisons/{stem}.tex": "".join(
            formats.format_latex(part, f"{stem}-{name}") for name, part in comparisons.items()
        ),
        f"comparisons/{stem}.csv": formats.format_csv(
            (*TABLE_COLUMNS, *COMPARISON_COLUMNS, "profile"),
            (get_table_fields(entry) | get_comparison_fields(results, entry) for entry in results),
        ),
    }


def render_table(
    table: Table, profile: Profile, store: RecordStore, output_directory: str | Path
) -> RenderedTable:
    """Write a table's files, and return the text of its selected part.

    The files hold that part, and every other dataset and method of the table that has a score.
    """
    if not table.get_cells():
        return RenderedTable(f"{table.heading} has no cell for these datasets.", [])
    directory, stem = Path(output_directory), table.stem + profile.file_suffix
    methods_path = directory / "added_methods" / f"{stem}.json"
    all_results = Results.from_protocol(*restore_added_methods(methods_path, table, profile), store)
    store_added_methods(methods_path, all_results)

    scored_entries = [entry for entry in all_results if entry.scores]
    written_results = _select_results(
        all_results,
        table.only_datasets and table.only_datasets | {entry.case.dataset for entry in scored_entries},
        table.only_methods and table.only_methods | {entry.row.method for entry in scored_entries},
    )
    files = render_table_files(written_results, profile.file_suffix)
    backup_directory = replace_table_files(directory, files, f"comparisons/{stem}.csv")

    results = _select_results(all_results, table.only_datasets, table.only_methods)
    return RenderedTable(
        f"{table.heading}\n{formats.format_terminal(create_scores_grid(results, stacked=True))}",
        list_incomplete_reasons(entry for entry in results if entry.status != Status.REFUSED),
        backup_directory,
    )


def _select_results(results: Results, datasets: frozenset[str], methods: frozenset[str]) -> Results:
    """Return the part of `results` with these datasets and methods. An empty set selects all."""
    table = replace(results.table, only_datasets=datasets, only_methods=methods)
    return replace(results, table=table, cases=table.get_selected_cases(), rows=table.get_selected_rows())


def render_ranking(outcomes: Mapping[str, Outcome], metric: str = "macro_f1") -> str:
    """Return a table of several methods on one dataset: the complete ones by test mean, then the others."""
    case = Case("", (), "this dataset")
    entries = [Entry.from_outcome(case, Row(method), result, metric) for method, result in outcomes.items()]
    complete_entries = sorted(
        (entry for entry in entries if entry.is_complete), key=lambda entry: -entry.mean
    )
    rows = [
        [
            str(1 + sum(other.mean > entry.mean for other in complete_entries))
            if entry.is_complete
            else EMPTY_CELL,
            format_row_title(entry.row),
            entry.outcome.backbone or EMPTY_CELL,
            entry.format_score(entries),
            str(len(entry.scores)),
            str(estimate_lead(entry, complete_entries[0] if complete_entries else None) or EMPTY_CELL),
        ]
        for entry in (*complete_entries, *(entry for entry in entries if not entry.is_complete))
    ]
    weighted = ", ".join(
        format_row_title(entry.row) for entry in entries if entry.outcome.settings.get("balance")
    )
    missing = sorted({file for result in outcomes.values() for file in result.missing_tests.values()})
    notes = [
        *[f"Class weights (balance=true): {weighted}."] * bool(weighted),
        *list_method_caveats(entry.row for entry in entries),
        *(f"Left out of the scores: {file} is missing." for file in missing),
        *list_incomplete_reasons(entries),
        *describe_stale_entries(entries),
    ]
    devices = format_devices(record for result in outcomes.values() for record in result.records)
    selection = describe_selection(any(result.is_searched for result in outcomes.values()))
    title = METRICS[metric]
    caption = (
        f"Test {title} (%), mean ± sample standard deviation over seeds. The gap to the first is paired "
        f"by seed, with Student's 95% interval. Device: {devices}. {selection}"
    )
    headings = ["Rank", "Method", "Backbone", title[0].upper() + title[1:], "Seeds", "Gap to the first"]
    return formats.format_terminal(formats.Grid(caption, headings, {"": rows}, labels=3, notes=notes))
