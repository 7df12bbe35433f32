"""The paper's table layout: blocks of methods, with a column for each case of the block."""

from __future__ import annotations

from collections import defaultdict

from benchmark.report.captions import create_caption, describe_effect_spaces, list_incomplete_reasons
from benchmark.report.declaration import Case
from benchmark.report.entries import Results, format_row_title
from benchmark.report.formats import Grid


def group_cases_by_block(results: Results, stacked: bool) -> dict[str, list[Case]]:
    """Return the cases of each block. `stacked` turns spans of columns into blocks, for a narrow layout."""
    blocks = defaultdict(list)
    for case in results.cases:
        blocks[case.group if stacked else case.block].append(case)
    return blocks


def create_scores_grid(results: Results, stacked: bool = False) -> Grid:
    blocks = group_cases_by_block(results, stacked)
    first = next(iter(blocks.values()))
    return Grid(
        caption=f"{create_caption(results)} "
        "Bold, or a star, marks the highest complete mean of a column in its block.",
        headings=["Method", *(case.heading for case in first)],
        spans=() if stacked else ["", *(case.span for case in first)],
        blocks={
            name: [
                [
                    format_row_title(row),
                    *(results.entries[case, row].format_score(results.get_column(case)) for case in cases),
                ]
                for row in results.rows
            ]
            for name, cases in blocks.items()
        },
        block_heading=results.table.block_heading if stacked or not first[0].span else "",
        notes=[*describe_effect_spaces(results), *list_incomplete_reasons(results)],
    )
