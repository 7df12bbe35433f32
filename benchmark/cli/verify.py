"""`benchmark verify`: retrain published cells, and compare."""

from pathlib import Path
from typing import Annotated

import typer

from benchmark.cli import options
from decaf.errors import InputError


@options.expand_option_groups
def verify_published(
    *,
    cell_count: Annotated[
        int, typer.Option("--cells", metavar="N", min=1, help="The number of cells to draw.")
    ] = 5,
    sample_seed: Annotated[
        int, typer.Option("--draw", metavar="SEED", help="Another value draws other cells.")
    ] = 0,
    tolerance: Annotated[
        float, typer.Option(metavar="POINTS", min=0, help="The largest difference allowed in a cell's mean.")
    ] = 1.0,
    max_seconds: Annotated[
        float, typer.Option(metavar="S", min=0, help="Draw only cells whose seeds took at most this long.")
    ] = 60,
    datasets: options.Datasets = None,
    methods: Annotated[
        list[str] | None, typer.Option("--method", metavar="M", help="Only this method. May be repeated.")
    ] = None,
    published: Annotated[
        Path,
        typer.Option(
            show_default=False, help="The results to check. Default: the checkout's results/published."
        ),
    ] = options.PUBLISHED_RESULTS,
    any_device: Annotated[
        bool,
        typer.Option("--any-device", help="Also draw cells that were recorded on another type of device."),
    ] = False,
    profile_name: options.ProfileName = "standard",
    resource_options: options.ResourceOptions,
    output_directory: options.OutputDirectory = options.LOCAL_RESULTS,
) -> None:
    """Retrain a sample of published cells, and fail if any differs by more than the tolerance."""
    from tabulate import tabulate

    from benchmark.data.catalog import find_dataset
    from benchmark.experiment.profiles import load_profile
    from benchmark.experiment.records import RecordStore
    from benchmark.report.published import load_published_results
    from benchmark.report.tables import FIGURE_3, PAPER_TABLES, TABLES
    from benchmark.sweep.verification import filter_verifiable_cells, verify_cells
    from decaf.device import resolve_device

    dataset_names = [find_dataset(dataset).name for dataset in datasets or ()]
    tables = [
        table.restrict(dataset_names, methods or ())
        for table in (*(TABLES[name] for name in PAPER_TABLES), FIGURE_3)
    ]
    store, default_profile = RecordStore(published), load_profile(profile_name)
    outcomes = [
        (entry.case.create_cell(entry.row), entry.outcome)
        for table in tables
        for entry in load_published_results(published, table, default_profile, store)
    ]
    device_type = None if any_device else resolve_device(resource_options.device).type
    verifiable_cells, exclusions = filter_verifiable_cells(outcomes, device_type, max_seconds)
    for message in exclusions:
        typer.echo(message, err=True)
    if not verifiable_cells:
        raise InputError(f"{published} has no complete cell that matches these options and can be retrained.")
    resources = resource_options.create_resources()
    verifications = verify_cells(
        verifiable_cells, cell_count, sample_seed, RecordStore(output_directory), resources
    )

    rows = [
        [
            verification.cell.dataset,
            verification.published.backbone or None,
            verification.published.records[0].method,
            *verification.compute_means(),
            verification.format_verdict(tolerance),
        ]
        for verification in verifications
    ]
    headers = ["dataset", "backbone", "method", "published", "retrained", "verdict"]
    print(tabulate(rows, headers, floatfmt=".2f", missingval="-"))
    passed_count = sum(verification.is_within_tolerance(tolerance) for verification in verifications)
    print(f"\n{passed_count} of {len(rows)} cells agree within {tolerance:g} points of mean test macro-F1.")
    if passed_count < len(rows):
        raise typer.Exit(options.INCOMPLETE)
