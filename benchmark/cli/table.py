"""`benchmark table`: train what tables lack, then render them."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

from benchmark.cli import options
from decaf.errors import InputError, resolve_name

if TYPE_CHECKING:
    from benchmark.experiment.records import RunKey
    from benchmark.report.declaration import Table
    from benchmark.sweep.fill import Resources


@options.expand_option_groups
def build_tables(
    *,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="TABLE",
            help="1, 2, 3, 4, 11, 12 or all; a study's name from `benchmark list`, or studies.",
        ),
    ],
    datasets: options.Datasets = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="M",
            help="Only this method; one that the table lacks gains a row. May be repeated.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the runs and estimate the time.")] = False,
    render_only: Annotated[
        bool, typer.Option("--render-only", help="Train nothing; use the records.")
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Train the I-th of N parts, from 1, and render nothing.")
    ] = None,
    profile_options: options.ProfileOptions,
    reuse_stale: options.ReuseStale = False,
    resource_options: options.ResourceOptions,
    output_directory: options.OutputDirectory = options.LOCAL_RESULTS,
) -> None:
    """Train the runs that have no record yet, then write and print the tables."""
    if render_only and (dry_run or shard):
        raise InputError("--render-only cannot be combined with --dry-run or --shard.")
    shard_numbers = _parse_shard(shard) if shard is not None else None

    from benchmark.cli import request
    from benchmark.experiment.records import RecordStore
    from benchmark.experiment.status import Status
    from benchmark.sweep.fill import estimate_remaining_runs, fill
    from benchmark.sweep.planner import select_shard

    tables = _select_tables(names, datasets or [], request.resolve_methods(methods or []))
    cells = list(dict.fromkeys(cell for table in tables for cell in table.get_cells()))
    profile = request.resolve_profile(cells, profile_options)
    if shard_numbers:
        cells = select_shard(cells, profile, *shard_numbers)
    store = RecordStore(output_directory)
    resources = resource_options.create_resources()

    if dry_run:
        published = RecordStore(options.PUBLISHED_RESULTS)
        _print_estimates(estimate_remaining_runs(cells, profile, store, published, reuse_stale), resources)
        return
    if shard_numbers:
        sweep = fill(cells, profile, store, resources, reuse_stale=reuse_stale)
        statuses = [outcome.status for outcome in sweep.outcomes.values()]
        print(f"Shard {shard}: {statuses.count(Status.OK)} of {len(statuses)} cells are complete.")
        raise typer.Exit(options.INCOMPLETE if set(statuses) - {Status.OK, Status.REFUSED} else 0)
    if not render_only:
        fill(cells, profile, store, resources, reuse_stale=reuse_stale)

    from benchmark.report.render import render_table

    incomplete_reasons: list[str] = []
    for table in tables:
        rendered = render_table(table, profile, store, output_directory)
        print(rendered.text, end="\n\n", flush=True)
        incomplete_reasons += rendered.incomplete_reasons
        if backup := rendered.backup_directory:
            typer.echo(f"The previous files had scores that the new ones lack. Backup: {backup}", err=True)
    patterns = ", ".join(f"{table.stem}{profile.file_suffix}.*" for table in tables)
    directories = f"{output_directory / 'tables'} and {output_directory / 'comparisons'}"
    typer.echo(f"The files are {patterns} in {directories}.", err=True)
    if incomplete_reasons:
        typer.echo("Some cells are incomplete. The notes under each table say why.", err=True)
        raise typer.Exit(options.INCOMPLETE)


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard expects I/N with I from 1 to N, such as 1/4, got '{text}'.")
    return int(match[1]), int(match[2])


def _select_tables(names: list[str], datasets: list[str], methods: list[str]) -> list[Table]:
    from benchmark.data.catalog import find_dataset
    from benchmark.report.tables import PAPER_TABLES, TABLES

    groups = {name: [name] for name in TABLES}
    groups |= {"all": list(PAPER_TABLES), "studies": [name for name in TABLES if name not in PAPER_TABLES]}
    requested_tables = [
        TABLES[member] for name in names for member in groups[resolve_name(name, groups, "table")]
    ]
    requested_datasets = [find_dataset(dataset).name for dataset in datasets]
    available_datasets = dict.fromkeys(case.dataset for table in requested_tables for case in table.cases)
    for dataset in requested_datasets:
        if dataset not in available_datasets:
            raise InputError(
                f"Table {', '.join(names)} has no {dataset}, only {', '.join(available_datasets)}."
            )
    tables = [table.restrict(requested_datasets, methods) for table in dict.fromkeys(requested_tables)]
    return [table for table in tables if table.get_cells()]


def _print_estimates(seconds_by_run: dict[RunKey, float], resources: Resources) -> None:
    from benchmark.sweep.costs import format_duration, format_run_count
    from benchmark.sweep.memory import get_available_memory
    from benchmark.sweep.pools import count_cpu_workers

    seconds_by_dataset = defaultdict(list)
    for key, seconds in seconds_by_run.items():
        seconds_by_dataset[key.dataset_key.dataset].append(seconds)
    for dataset, estimates in sorted(seconds_by_dataset.items()):
        print(f"{dataset:<16}{format_run_count(len(estimates)):>12}{format_duration(sum(estimates)):>10}")
    worker_count = resources.jobs or count_cpu_workers(
        resources.threads, resources.memory_bytes or get_available_memory()
    )
    total_time = format_duration(sum(seconds_by_run.values()) / worker_count)
    print(
        f"{format_run_count(len(seconds_by_run))} to train: roughly {total_time} with --jobs {worker_count}."
    )
