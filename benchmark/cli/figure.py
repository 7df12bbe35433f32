"""`benchmark figure`: the paper's Figures 3 and 4, and our scores against the paper's."""

from __future__ import annotations

from typing import Annotated

import typer

from benchmark.cli import options
from benchmark.data.catalog import resolve_data_directory
from decaf.errors import resolve_name

FIGURES = ("3", "4", "paper")


@options.expand_option_groups
def draw_figures(
    *,
    name: Annotated[
        str,
        typer.Argument(
            metavar="FIGURE",
            help="3 (Elliptic's scores), 4 (shift between graphs), paper (the recorded tables against the "
            "paper's) or all.",
        ),
    ],
    render_only: Annotated[
        bool, typer.Option("--render-only", help="Train nothing for Figure 3; use the records.")
    ] = False,
    profile_options: options.ProfileOptions,
    reuse_stale: options.ReuseStale = False,
    resource_options: options.ResourceOptions,
    output_directory: options.OutputDirectory = options.LOCAL_RESULTS,
) -> None:
    """Draw a figure as PNG and PDF. Only Figure 3 trains anything."""
    choice = resolve_name(name, (*FIGURES, "all"), "figure")
    requested_figures = FIGURES if choice == "all" else (choice,)

    from benchmark.cli import request
    from benchmark.experiment.records import RecordStore
    from benchmark.report import figures
    from benchmark.report.entries import Results
    from benchmark.report.tables import DISTINCT_TABLES, FIGURE_3, TABLES
    from benchmark.sweep.fill import fill

    cells = FIGURE_3.get_cells() if "3" in requested_figures else []
    if "paper" in requested_figures:
        cells += [cell for table in DISTINCT_TABLES for cell in TABLES[table].get_cells()]
    profile = request.resolve_profile(cells, profile_options)
    store = RecordStore(output_directory)
    if "3" in requested_figures and not render_only:
        fill(
            FIGURE_3.get_cells(), profile, store, resource_options.create_resources(), reuse_stale=reuse_stale
        )

    draw_functions = {
        "3": lambda: figures.draw_figure_3(Results.from_profile(FIGURE_3, profile, store)),
        "4": lambda: figures.draw_figure_4(resolve_data_directory(resource_options.data_directory)),
        "paper": lambda: figures.draw_paper_comparison(
            [Results.from_profile(TABLES[name], profile, store) for name in DISTINCT_TABLES]
        ),
    }
    is_complete = True
    for key in requested_figures:
        drawing = draw_functions[key]()
        # Figure 4 shows the data, whatever the profile.
        for path in drawing.save(output_directory, "" if key == "4" else profile.file_suffix):
            print(path)
        for reason in drawing.omissions:
            typer.echo(f"{drawing.name}: {reason}", err=True)
            is_complete = False
    if not is_complete:
        raise typer.Exit(options.INCOMPLETE)
