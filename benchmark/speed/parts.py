"""The parts of `benchmark speed`. Each adds its tables to the request's report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import joblib
import torch

from baselines import methods
from benchmark.speed.commands import time_command
from benchmark.speed.comparison import Comparison
from benchmark.speed.graphs import TaskShape
from benchmark.speed.report import format_number
from benchmark.speed.request import SpeedRequest
from benchmark.speed.runs import MethodCost, compile_kernels, measure_fit, measure_method, measure_sweep
from decaf.graph import Task

# The graphs on which the kernels were tuned.
TUNING_DATASETS = (
    "cora", "citeseer", "amazon-photo", "coauthor-cs", "squirrel", "tolokers",
    "h-feat", "qtr-feat", "facebook-1",
)  # fmt: skip
UNTUNED_SHAPES = {
    "sparse graph, sparse features": TaskShape(30_000, 90_000, 3_000, 0.004, class_count=11),
    "dense graph, dense features": TaskShape(5_000, 300_000, 100, class_count=6),
}
SCALING_SHAPE = TaskShape(20_000, 100_000, 64)
MILLION_NODE_SHAPE = TaskShape(1_000_000, 10_000_000, 64)
# The cells in which the paper ran out of memory, with EERM and FLOOD.
MEMORY_BACKBONES = {"coauthor-cs": "gat", "roman-empire": "h2gcn"}
FORWARD_PASS_COUNTS = {"eerm": 3, "flood": 5, "stablegl": 6, "cit": 1}
METHOD_EPOCH_COUNT = 200
THREAD_REPETITION_COUNT = 3


def compare_peers(request: SpeedRequest, default_datasets: Sequence[str] = TUNING_DATASETS) -> None:
    """Compare whole runs with the peers on real graphs."""
    Comparison(request).run("Against the peers", request.load_tasks(default_datasets))


def compare_peers_untuned(request: SpeedRequest) -> None:
    """Compare whole runs with the peers on generated graphs that were not used for tuning."""
    tasks = ((name, shape.generate_task()) for name, shape in UNTUNED_SHAPES.items())
    Comparison(request).run("On graphs that were not used for tuning", tasks)


def compare_methods(
    request: SpeedRequest,
    default_datasets: Sequence[str] = ("cora", "coauthor-cs", "facebook-1"),
    repeats_methods: bool = True,
) -> None:
    """Compare each method's epoch with ERM's.

    Args:
        repeats_methods: if false, a method other than ERM runs only on the first dataset that supports it.
    """
    workload, workers = replace(request.workload, epoch_count=METHOD_EPOCH_COUNT), request.workers
    table = request.report.add_table(
        "Each method against ERM",
        ("Graph", "Method", "Epochs per run", "Runs per second", "ms per epoch", "× ERM", "Forward passes"),
        f"GCN, with {workload.epoch_count} epochs in every stage. "
        "Each run's set-up, validation and capture are included; "
        "the graph's set-up and compilation are not. On CUDA, "
        "runs are interleaved, so an epoch's time is its share of the total.",
    )
    cases: list[tuple[str, Task, str]] = []
    for dataset_name, task in request.load_tasks(default_datasets):
        excluded_names = {"chance", *(name for _, _, name in cases if not repeats_methods)} - {"erm"}
        cases += [
            (dataset_name, task, name)
            for name, method_class in methods().items()
            if name not in excluded_names and not method_class.get_unsupported_reason(len(task.train))
        ]
    if workers.reuses_workers:
        workers.warm_up(
            (index % joblib.cpu_count(), compile_kernels, (workload, task, name, "gcn"))
            for index, (_, task, name) in enumerate(cases)
        )
    costs: dict[tuple[str, str], MethodCost] = {}
    for dataset_name, task, name in cases:
        with request.record_failure(f"{name}, {dataset_name}"):
            costs[dataset_name, name] = cost = workers.call(0, measure_method, workload, task, name, "gcn")
            ratio = cost.epoch_milliseconds / costs[dataset_name, "erm"].epoch_milliseconds
            figures = map(format_number, (cost.run_count / cost.seconds, cost.epoch_milliseconds, ratio))
            cells = str(cost.epoch_count // cost.run_count), *figures, str(FORWARD_PASS_COUNTS.get(name, ""))
            request.report.add_row(
                table, (dataset_name, name, *cells), graph=dataset_name, method=name, **cost._asdict()
            )


def compare_thread_counts(request: SpeedRequest) -> None:
    """Compare one GAT run on one CPU thread and on two."""
    workload = replace(request.workload, device=torch.device("cpu"), epoch_count=METHOD_EPOCH_COUNT)
    table = request.report.add_table(
        "One run on one and on two CPU threads",
        ("Graph", "Seconds, 1 thread", "Seconds, 2 threads", "Speedup"),
        f"ERM with GAT for {workload.epoch_count} epochs. Each time is the minimum of "
        f"{THREAD_REPETITION_COUNT} alternating repetitions.",
    )
    for name, task in request.load_tasks(("tolokers",)):
        times: dict[int, list[float]] = {1: [], 2: []}
        for thread_count in [*times] * THREAD_REPETITION_COUNT:
            arguments = replace(workload, thread_count=thread_count), task, "erm", "gat"
            times[thread_count].append(request.workers.call(0, measure_method, *arguments).seconds)
        serial, parallel = map(min, times.values())
        request.report.add_row(table, (name, *map(format_number, (serial, parallel, serial / parallel))))


def measure_scaling(request: SpeedRequest) -> None:
    """Compare a sweep's time and memory on a generated graph and on one of ten times its size."""
    workload = request.workload
    table = request.report.add_table(
        "Ten times the nodes and edges",
        ("Backbone", "ms per epoch", "at 10×", "Ratio", "MB", "at 10×", "Ratio"),
        f"ERM's sweep, from {SCALING_SHAPE.node_count:,} nodes and {SCALING_SHAPE.edge_count:,} edges.",
    )
    tasks = [SCALING_SHAPE.scale_graph(factor).generate_task() for factor in (1, 10)]
    for backbone in request.backbones:
        costs = [request.workers.call(0, measure_sweep, workload, task, backbone)[0] for task in tasks]
        milliseconds = [1000 * cost.seconds / workload.total_epoch_count for cost in costs]
        pairs = milliseconds, [cost.megabytes for cost in costs]
        figures = (figure for small, large in pairs for figure in (small, large, large / small))
        request.report.add_row(table, (backbone, *map(format_number, figures)))


def _measure_fits(
    request: SpeedRequest, title: str, cases: Iterable[tuple[str, Task | TaskShape, str, dict[str, Any]]]
) -> None:
    header = "Graph", "Method", "Backbone", "Epochs", "Seconds", "Peak of the process, GB"
    table = request.report.add_table(title, header)
    for graph_name, task, method_name, options in cases:
        request.workers.stop_worker(0)  # The peak of a process cannot be reset.
        cost = request.workers.call(0, measure_fit, request.workload, task, method_name, options)
        figures = str(cost.epoch_count), *map(format_number, (cost.seconds, cost.process_gigabytes))
        request.report.add_row(table, (graph_name, method_name, options["backbone"], *figures))


def measure_memory(request: SpeedRequest) -> None:
    """Measure the four cells in which the paper ran out of memory, without early stopping."""
    options = {"epochs": request.workload.epoch_count, "patience": 0}
    cases = (
        (name, task, method_name, {"backbone": MEMORY_BACKBONES[name], **options})
        for name, task in replace(request, dataset_names=()).load_tasks(list(MEMORY_BACKBONES))
        for method_name in ("eerm", "flood")
    )
    _measure_fits(request, "The cells in which the paper ran out of memory", cases)


def measure_million_nodes(request: SpeedRequest) -> None:
    """Measure one default run of DeCaf on a million nodes."""
    case = "generated, 10 million edges, 64 features", MILLION_NODE_SHAPE, "decaf", {"backbone": "gcn"}
    _measure_fits(request, "One run on a million nodes", [case])


def time_commands(request: SpeedRequest) -> None:
    """Time whole commands, with and without compiled kernels."""
    table = request.report.add_table("Whole commands", ("Command", "Kernel cache", "Seconds"))
    device_option = f"--device {request.workload.device}"
    one_epoch = f"run --method erm --dataset citeseer --seeds 1 --no-search --set epochs=1 {device_option}"
    cell = f"run --method decaf --dataset citeseer {device_option}"
    sweep = f"table 1 --dataset coauthor-cs --method erm {device_option} --jobs"
    for arguments in (cell, one_epoch):
        time_command(arguments, request.data_directory)
    commands = [("--help", False), (one_epoch, True), (one_epoch, False), (cell, True), (cell, False)]
    for arguments, is_cold in [*commands, (f"{sweep} 1", False), (f"{sweep} 2", False)]:
        seconds = format_number(time_command(arguments, request.data_directory, is_cold))
        request.report.add_row(table, (f"`benchmark {arguments}`", "cold" if is_cold else "warm", seconds))


PARTS: dict[str, Callable[[SpeedRequest], None]] = {
    "peers": compare_peers,
    "untuned": compare_peers_untuned,
    "methods": compare_methods,
    "threads": compare_thread_counts,
    "scaling": measure_scaling,
    "shell": time_commands,
    "memory": measure_memory,
    "million": measure_million_nodes,
}
DEFAULT_PARTS = ("peers", "untuned", "methods", "threads", "scaling", "shell")
