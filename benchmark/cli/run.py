"""`benchmark run`: train one cell, ignoring existing records."""

import json
from dataclasses import replace
from typing import Annotated

import typer

from benchmark.cli import options
from benchmark.cli.export import ExportOptions
from decaf.errors import InputError


@options.expand_option_groups
def run_cell(
    *,
    method: Annotated[str, typer.Option(metavar="M", help="A name from `benchmark list`, or a Python file.")],
    dataset: options.DatasetName,
    backbone: options.Backbone = None,
    metric: options.Metric = None,
    profile_options: options.ProfileOptions,
    as_json: options.Json = False,
    export_options: ExportOptions,
    resource_options: options.ResourceOptions,
    output_directory: options.OutputDirectory = options.LOCAL_RESULTS,
) -> None:
    """Train one method on one dataset, and print its score beside the paper's."""
    from benchmark.cli import request, summary
    from benchmark.experiment.records import RecordStore
    from benchmark.experiment.search import Search
    from benchmark.experiment.status import Status
    from benchmark.sweep.fill import fill

    (cell,) = request.create_cells(dataset, [method], backbone)
    profile = request.resolve_profile([cell], profile_options, metric)
    if reason := Search.from_cell(cell, profile).unsupported_reason:
        raise InputError(reason)

    resources = resource_options.create_resources(default_thread_count=None)
    export_options.check_paths([cell], profile, profile_options.profile_name, resources, output_directory)
    if resources.jobs in (None, 1):
        resources = replace(resources, jobs=0)
    sweep = fill([cell], profile, RecordStore(output_directory), resources, retrain=True)
    outcome = sweep.outcomes[cell]
    if outcome.status == Status.REFUSED:
        raise InputError(outcome.reason)
    exit_status = summary.get_exit_status(sweep)
    if exit_status != options.BAD_INPUT:
        result = summary.create_summary(cell, profile, sweep)
        print(json.dumps(result) if as_json else "\n".join(summary.format_summary(result)), flush=True)
    if export_options.is_requested and outcome.records:
        export_options.write_files(cell, outcome.records[0], resources)
    raise typer.Exit(exit_status)
