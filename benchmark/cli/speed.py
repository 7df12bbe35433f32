"""`benchmark speed`: time our code against PyG, DGL and hand-tuned torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchmark.cli import options

if TYPE_CHECKING:
    from benchmark.speed.request import SpeedRequest

Backbones = Annotated[
    list[str] | None, typer.Option("--backbone", metavar="B", help="Only this backbone. May be repeated.")
]
SamplingSeconds = Annotated[
    float,
    typer.Option("--seconds", metavar="S", min=0.001, help="How long to time a sweep before extrapolating."),
]
CompiledGraphCount = Annotated[
    int,
    typer.Option(
        "--compiled-graphs", metavar="N", min=0, help="On CUDA, run torch.compile on the first N graphs."
    ),
]


def create_request(
    device_name: str,
    thread_count: int | None,
    sampling_seconds: float,
    data_directory: Path | None,
    dataset_names: list[str] | None,
    backbones: list[str] | None,
    compiled_graph_count: int,
    report_path: Path | None = None,
    timeout_seconds: float | None = None,
) -> "SpeedRequest":
    """Resolve the command line's values. A `thread_count` of None means all cores, or one on CUDA."""
    import joblib

    from benchmark.data.catalog import find_dataset, resolve_data_directory
    from benchmark.speed.measurement import Workload
    from benchmark.speed.report import Report, describe_environment
    from benchmark.speed.request import SpeedRequest
    from benchmark.speed.workers import WorkerPool
    from decaf.device import resolve_device
    from decaf.errors import resolve_name
    from decaf.settings import BACKBONES

    device = resolve_device(device_name)
    thread_count = thread_count or (joblib.cpu_count() if device.type == "cpu" else 1)
    return SpeedRequest(
        Workload(device, thread_count, sampling_seconds),
        WorkerPool(device, thread_count, timeout_seconds),
        Report(describe_environment(device, thread_count), report_path),
        resolve_data_directory(data_directory),
        [find_dataset(name).name for name in dataset_names or ()],
        [resolve_name(name, BACKBONES, "backbone") for name in backbones or BACKBONES],
        compiled_graph_count,
    )


def speed(
    part_names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PART]...",
            help="peers, untuned, methods, threads, scaling, shell (the default); also memory, million.",
        ),
    ] = None,
    dataset_names: options.Datasets = None,
    backbones: Backbones = None,
    sampling_seconds: SamplingSeconds = 0.5,
    compiled_graph_count: CompiledGraphCount = 2,
    device: options.Device = "auto",
    thread_count: Annotated[
        int | None,
        typer.Option(
            "--threads", metavar="N", min=1, help="Threads of every implementation. Default: all cores."
        ),
    ] = None,
    data_directory: options.DataDir = None,
) -> None:
    """Measure time and memory, and print Markdown tables. Leave the machine idle meanwhile."""
    from benchmark.speed.parts import DEFAULT_PARTS, PARTS
    from decaf.errors import resolve_name

    parts = [PARTS[resolve_name(name, PARTS, "part")] for name in part_names or DEFAULT_PARTS]
    request = create_request(
        device, thread_count, sampling_seconds, data_directory, dataset_names, backbones, compiled_graph_count
    )
    try:
        with request.workers:
            for run_part in parts:
                run_part(request)
    finally:
        print(request.report.format_markdown())
    if request.report.failures:
        raise typer.Exit(options.INCOMPLETE)
