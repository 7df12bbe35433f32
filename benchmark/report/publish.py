"""Rebuild all that is derived from the published records: `python -m benchmark.report.publish`.

Run it in the repository's root.
"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Collection, Mapping
from pathlib import Path

from benchmark.experiment.profiles import PROFILES
from benchmark.experiment.records import RecordStore
from benchmark.report import formats
from benchmark.report.entries import Results
from benchmark.report.figures import draw_figure_3, draw_paper_comparison
from benchmark.report.files import write_file
from benchmark.report.findings import create_findings
from benchmark.report.protocol_labels import describe_searches
from benchmark.report.published import count_pending_entries, get_protocol_path, load_published_results
from benchmark.report.reference import COLUMNS, PUBLISHED_CSV
from benchmark.report.render import render_table_files
from benchmark.report.tables import DISTINCT_TABLES, FIGURE_3, PAPER_TABLES, TABLES
from decaf.errors import InputError

PUBLISHED = Path("results/published")
PROFILE = PROFILES["standard"]
PAGE = Path("docs/reproduction.md")
PACKAGED_SCORES = Path("benchmark/report", PUBLISHED_CSV.name)
PUBLISHED_TABLES = TABLES | {FIGURE_3.name: FIGURE_3}

logger = logging.getLogger(__name__)


def replace_marked_sections(page: str, grids: Mapping[str, formats.Grid]) -> str:
    """Put each grid between `<!-- begin NAME -->` and `<!-- end NAME -->`, and leave the rest as it is."""
    for name, grid in grids.items():
        begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
        before, _, rest = page.partition(begin)
        _, found, after = rest.partition(end)
        if not found:
            raise InputError(f"{PAGE} lacks the markers {begin} and {end}.")
        page = f"{before}{begin}\n\n{formats.format_markdown(grid).strip()}\n\n{end}{after}"
    return page


def select_results(root: Path, store: RecordStore, forced_tables: Collection[str] = ()) -> dict[str, Results]:
    """Return the results to publish for each table, and for Figure 3.

    A table keeps its stored protocol until its records under the current protocol are complete.

    Args:
        root: The repository's root.
        store: The published records.
        forced_tables: The names of tables that switch to the current protocol even if it is incomplete.
    """
    selected = {}
    for name, table in PUBLISHED_TABLES.items():
        results = load_published_results(root / PUBLISHED, table, PROFILE, store)
        if not results.protocol.is_current:
            current = Results.from_protocol(table, table.create_protocol(PROFILE).drop_code_digests(), store)
            pending_count = count_pending_entries(results, current)
            if name in forced_tables or not pending_count:
                results = current
            else:
                logger.info(
                    f"{table.heading} keeps its stored protocol: "
                    f"{pending_count} of {len(current.entries)} cells are incomplete under the current one."
                )
        selected[name] = results
    return selected


def render_derived_files(root: Path, published: Mapping[str, Results]) -> dict[Path, str]:
    """Return the content of each derived text file. A table with no score and no file yet is omitted."""
    files: dict[Path, str] = {}
    for name, results in published.items():
        contents = render_table_files(results) if name in TABLES else {}
        table_files = {root / PUBLISHED / path: content for path, content in contents.items()}
        table_files[get_protocol_path(root / PUBLISHED, results.table)] = results.protocol.to_json()
        if any(entry.scores for entry in results) or any(path.exists() for path in table_files):
            files |= table_files
    # Tables share some cells, and readers take the last row, so the current protocol's rows come last.
    packaged_tables = [published[name] for name in (*PAPER_TABLES, "shifts")]
    rows = (
        entry.get_csv_fields()
        | {"table": results.table.name}
        | {"protocol": describe_searches([results.protocol.searches[entry.case.create_cell(entry.row)]])}
        for results in sorted(packaged_tables, key=lambda results: results.protocol.is_current)
        for entry in results
        if entry.is_complete
    )
    files[root / PACKAGED_SCORES] = formats.format_csv((*COLUMNS, "protocol"), rows)
    grids = create_findings({name: published[name] for name in TABLES})
    files[root / PAGE] = replace_marked_sections((root / PAGE).read_text(encoding="utf-8"), grids)
    return files


def publish(root: Path, forced_tables: Collection[str] = ()) -> list[Path]:
    """Write the derived files and figures, and return their paths. The arguments are `select_results`'s."""
    if not (root / PAGE).is_file():
        raise InputError(f"{PAGE} does not exist. Run this command in the repository's root.")
    published = select_results(root, RecordStore(root / PUBLISHED), forced_tables)
    files = render_derived_files(root, published)
    for path, content in files.items():
        write_file(path, content)
    drawings = (
        draw_paper_comparison([published[name] for name in DISTINCT_TABLES]),
        draw_figure_3(published[FIGURE_3.name]),
    )
    return [*files, *(path for drawing in drawings for path in drawing.save(root / PUBLISHED))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--switch",
        nargs="+",
        action="extend",
        default=[],
        choices=PUBLISHED_TABLES,
        metavar="TABLE",
        help="publish these tables under the current protocol even if cells are incomplete",
    )
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        print(*publish(Path(), parser.parse_args().switch), sep="\n")
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
