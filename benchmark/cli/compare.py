"""`benchmark compare`: several methods on one dataset, ranked."""

import json
from dataclasses import replace
from typing import Annotated

import typer

from benchmark.cli import options
from benchmark.cli.export import ExportOptions

# The paper's methods, and the control that shows how much of a gain is due to class weights.
DEFAULT_METHODS = ("erm", "irm", "rex", "eerm", "cit", "flood", "stablegl", "decaf", "erm-balanced")


@options.expand_option_groups
def compare_methods(
    *,
    dataset: options.DatasetName,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="M",
            help="A name or a Python file. May be repeated. Default: the paper's, and erm-balanced.",
        ),
    ] = None,
    backbone: options.Backbone = None,
    metric: options.Metric = None,
    profile_options: options.ProfileOptions,
    reuse_stale: options.ReuseStale = False,
    as_json: options.Json = False,
    export_options: ExportOptions,
    resource_options: options.ResourceOptions,
    output_directory: options.OutputDirectory = options.LOCAL_RESULTS,
) -> None:
    """Rank several methods on one dataset, reusing finished runs.

    --predictions and --save use the method with the best validation score.
    """
    from benchmark.cli import details, request, summary
    from benchmark.experiment.records import RecordStore
    from benchmark.experiment.status import Status
    from benchmark.report.render import render_ranking
    from benchmark.sweep.fill import fill

    cells = request.create_cells(dataset, methods or DEFAULT_METHODS, backbone)
    profile, spec = request.resolve_profile(cells, profile_options, metric), cells[0].dataset_spec

    resources = resource_options.create_resources(default_thread_count=None)
    export_options.check_paths(cells, profile, profile_options.profile_name, resources, output_directory)
    sweep = fill(cells, profile, RecordStore(output_directory), resources, reuse_stale=reuse_stale)
    outcomes = {
        cell: outcome
        for cell, outcome in sweep.outcomes.items()
        if methods or outcome.status != Status.REFUSED
    }
    exit_status = summary.get_exit_status(replace(sweep, outcomes=outcomes))
    if exit_status == options.BAD_INPUT:
        raise typer.Exit(exit_status)
    metric = summary.get_profile_metric(cells[0], profile)
    results = {cell: summary.create_summary(cell, profile, sweep) for cell in outcomes}
    scored_cells = sorted(
        (cell for cell, result in results.items() if metric in result["valid"]),
        key=lambda cell: -results[cell]["valid"][metric],
    )
    selected = results[scored_cells[0]] if scored_cells else None
    if as_json:
        ranking = sorted(
            results.values(), key=lambda result: (result["mean"] is None, -(result["mean"] or 0))
        )
        document = {"dataset": spec.name, "metric": metric, "selected": selected and selected["method"]}
        print(json.dumps(document | {"results": ranking}), flush=True)
    else:
        print(render_ranking({cell.method: outcome for cell, outcome in outcomes.items()}, metric))
        if selected:
            print(f"\n{details.format_method_scores([results[cell] for cell in scored_cells], metric)}\n")
            print(
                f"best on validation: {selected['method']}",
                *details.format_details(selected),
                sep="\n",
                flush=True,
            )
    if export_options.is_requested and scored_cells:
        record = outcomes[scored_cells[0]].records[0]
        typer.echo(f"Using {record.method}, the best on validation.", err=True)
        export_options.write_files(scored_cells[0], record, resources)
    raise typer.Exit(exit_status)
