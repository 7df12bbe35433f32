"""`benchmark data`: download and check datasets."""

from typing import Annotated

import typer

from benchmark.cli.options import INCOMPLETE, DataDir, parse_assignments
from benchmark.data.catalog import DATASETS, USER_GRAPH_SPEC, find_dataset, resolve_data_directory
from decaf.errors import InputError

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[D]...", help="Names or paths. Default: every built-in dataset."),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting for reading your graph. May be repeated."),
]


def check_datasets(datasets: Names = None, assignments: Assignments = None, data_dir: DataDir = None) -> None:
    """Fetch and check datasets, and print their statistics beside the paper's, or how your graph is read."""
    specs = [find_dataset(name) for name in datasets or DATASETS]
    if assignments and not any(spec.is_user_graph for spec in specs):
        raise InputError("--set applies to the path of your own graph, and none is given.")
    settings = parse_assignments(assignments or (), list(USER_GRAPH_SPEC.settings))
    from benchmark.data.statistics import DatasetStatistics

    statistics = DatasetStatistics(resolve_data_directory(data_dir))
    for spec in specs:
        statistics.add_dataset(spec, settings)
    typer.echo(statistics.format_tables())
    for path in statistics.hash_mismatches:
        typer.echo(f"Warning: {path} has the right counts, but not the upstream file's SHA-256.", err=True)
    if statistics.missing_messages:
        typer.echo("\n" + "\n".join(statistics.missing_messages), err=True)
        raise typer.Exit(INCOMPLETE)
