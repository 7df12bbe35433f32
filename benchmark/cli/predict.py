"""`benchmark predict` and `benchmark explain`: apply a saved model to a graph that needs no labels."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from benchmark.cli import options
from decaf.errors import InputError

if TYPE_CHECKING:
    from benchmark.prediction import Predictor
    from decaf.graph import Graph


@dataclass(frozen=True)
class ModelOptions:
    """The options that, with the model and the dataset, determine what is read."""

    method: Annotated[
        str | None,
        Option(metavar="M", help="The Python file or installed name of a method that is not built in."),
    ] = None
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Select a file or a column. May be repeated."),
    ] = None
    device: options.Device = "auto"
    data_directory: options.DataDir = None


ModelPath = Annotated[Path, Option("--model", dir_okay=False, help="A file that --save wrote.")]


@options.expand_option_groups
def predict_nodes(
    *,
    model_path: ModelPath,
    dataset: options.DatasetName,
    predictions_path: Annotated[
        Path,
        Option(
            "--predictions", dir_okay=False, help="The CSV file for every node's class and probabilities."
        ),
    ],
    model_options: ModelOptions,
) -> None:
    """Predict every node of a graph with a saved model."""
    import numpy as np

    outputs = {"--predictions": predictions_path}
    predictor, node_ids, graph = _read_inputs(model_path, dataset, model_options, outputs)
    predictions = predictor.predict_graph(node_ids, graph)
    predictions.write_csv(predictions_path)
    counts = zip(predictor.class_names, np.bincount(predictions.classes), strict=False)
    typer.echo(
        f"Wrote {predictions_path}: {', '.join(f'{count:,} {name}' for name, count in counts if count)}.",
        err=True,
    )


@options.expand_option_groups
def explain_prediction(
    *,
    model_path: ModelPath,
    dataset: options.DatasetName,
    node_id: Annotated[str, Option("--node", metavar="ID", help="The id of the node to explain.")],
    top_count: Annotated[
        int,
        Option("--top", metavar="N", min=1, max=100, help="The number of columns and of neighbours to list."),
    ] = 5,
    as_json: options.Json = False,
    plot_path: Annotated[
        Path | None,
        Option("--plot", dir_okay=False, help="Draw the explanation in a .png, .pdf or .svg file."),
    ] = None,
    model_options: ModelOptions,
) -> None:
    """Show a node's prediction, and the columns and neighbours that contribute most to it."""
    from benchmark.cli.outputs import PLOT_SUFFIXES

    if plot_path and plot_path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}, got '{plot_path}'.")
    predictor, node_ids, graph = _read_inputs(model_path, dataset, model_options, {"--plot": plot_path})
    explanation = predictor.explain_graph(node_ids, graph, node_id, top_count)
    print(json.dumps(asdict(explanation)) if as_json else explanation.format_text(), flush=True)
    if plot_path:
        from benchmark.prediction.plot import write_plot

        write_plot(explanation, plot_path)


def _read_inputs(
    model_path: Path, dataset: str, model_options: ModelOptions, output_paths: Mapping[str, Path | None]
) -> "tuple[Predictor, list[str], Graph]":
    """Check `output_paths`, and return the model, the node ids and the graph."""
    from benchmark.cli import outputs
    from benchmark.data.catalog import find_dataset
    from benchmark.prediction import Predictor

    spec, data_directory = find_dataset(dataset), model_options.data_directory
    settings = options.parse_assignments(model_options.assignments or (), list(spec.settings))
    dataset_files = outputs.list_dataset_files(spec, settings, data_directory)
    outputs.check_output_paths(
        output_paths, [model_path, *dataset_files, *outputs.list_source_files([model_options.method])]
    )
    predictor = Predictor.load(model_path, model_options.device, model_options.method)
    node_ids, graph = predictor.read_graph(dataset, settings, data_directory)
    typer.echo(f"{spec.title}: {graph.num_nodes:,} nodes, {graph.num_edges:,} edges.", err=True)
    return predictor, node_ids, graph
