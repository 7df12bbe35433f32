"""Measurements of our own runs, all through `Trainer.train`. Workers execute these functions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from baselines import methods
from benchmark.speed.graphs import TaskShape, generate_warmup_task
from benchmark.speed.measurement import (
    VALIDATION_INTERVAL,
    SweepCost,
    Workload,
    get_peak_resident_bytes,
    start_memory_meter,
    time_call,
)
from decaf import Method
from decaf.graph import Task
from decaf.training import Run, Trainer

_WARMUP_EPOCH_COUNT = 2 * VALIDATION_INTERVAL


class ReferenceModel(NamedTuple):
    """The parameters of a briefly trained backbone, and its logits [validation nodes, classes]."""

    parameters: dict[str, np.ndarray]
    logits: np.ndarray


class MethodCost(NamedTuple):
    """The seconds of `run_count` runs, their epochs over all stages, and the process's peak memory."""

    seconds: float
    run_count: int
    epoch_count: int
    process_gigabytes: float

    @property
    def epoch_milliseconds(self) -> float:
        return 1000 * self.seconds / self.epoch_count


def train_runs(trainer: Trainer, runs: Iterable[Run]) -> None:
    """Train `runs`, and raise the error of any that fails or falls back to the torch backend."""
    for run in trainer.train(runs):
        if run.error is not None:
            raise run.error
        if run.fallback_reason:
            raise RuntimeError(f"{run.method.title} fell back to eager execution: {run.fallback_reason}")


def _time_runs(
    trainer: Trainer, task: Task, method_name: str, run_count: int, **options: Any
) -> tuple[float, list[Method]]:
    seeded_methods = [methods()[method_name](seed=seed, **options) for seed in range(run_count)]
    runs = (Run(method, task) for method in seeded_methods)
    return time_call(trainer.device, lambda: train_runs(trainer, runs))[0], seeded_methods


def _get_fixed_length_options(backbone: str, epoch_count: int) -> dict[str, Any]:
    return {"backbone": backbone, "epochs": epoch_count, "patience": 0, "eval_every": VALIDATION_INTERVAL}


def _create_trainer(workload: Workload) -> Trainer:
    return Trainer(workload.device, workload.thread_count)


def _warm_up(trainer: Trainer, task: Task, method_name: str, backbone: str) -> Method:
    options = _get_fixed_length_options(backbone, _WARMUP_EPOCH_COUNT)
    if "warmup_epochs" in methods()[method_name].get_setting_specs():
        options["warmup_epochs"] = 2  # The epochs after the method's own warm-up use other kernels.
    return _time_runs(trainer, task, method_name, 1, **options)[1][0]


def compile_kernels(workload: Workload, task: Task, method_name: str, backbone: str) -> None:
    """Fill the on-disk caches with the kernels that a run needs."""
    _warm_up(_create_trainer(workload), task, method_name, backbone)


def train_reference_model(workload: Workload, task: Task, backbone: str) -> ReferenceModel:
    """Train ERM for a few epochs, so that no bias is still 0."""
    trainer = _create_trainer(workload)
    method = _warm_up(trainer, task, "erm", backbone)
    logits = [trainer.evaluate(method, method.final_logits, part.graph, part.index) for part in task.valid]
    parameters = {name: tensor.numpy(force=True) for name, tensor in method.model.named_parameters()}
    return ReferenceModel(parameters, np.concatenate([tensor.numpy(force=True) for tensor in logits]))


def measure_sweep(workload: Workload, task: Task, backbone: str) -> tuple[SweepCost, ReferenceModel]:
    """Measure the workload on a new trainer, so that all set-up is included and compilation is not.

    On CUDA the whole sweep is timed. On the CPU, runs are sequential, so the sweep is extrapolated from a
    first short run, which includes the graph's set-up, and the rate of a second, longer one.
    """
    if not workload.is_cuda:
        compile_kernels(workload, generate_warmup_task(task), "erm", backbone)
    get_peak_megabytes = start_memory_meter(workload.device)
    reference = train_reference_model(workload, task, backbone)
    trainer = _create_trainer(workload)

    def time_erm(run_count: int, epoch_count: int) -> float:
        return _time_runs(
            trainer, task, "erm", run_count, **_get_fixed_length_options(backbone, epoch_count)
        )[0]

    if workload.is_cuda:
        seconds, timed_epoch_count = (
            time_erm(workload.run_count, workload.epoch_count),
            workload.total_epoch_count,
        )
    else:
        seconds = time_erm(1, VALIDATION_INTERVAL)
        interval_count = 1 + int(workload.sampling_seconds / time_erm(1, VALIDATION_INTERVAL))
        timed_epoch_count = min(workload.epoch_count, interval_count * VALIDATION_INTERVAL)
        epoch_seconds = time_erm(1, timed_epoch_count) / timed_epoch_count
        seconds += epoch_seconds * (workload.total_epoch_count - VALIDATION_INTERVAL)
    return SweepCost(seconds, timed_epoch_count, get_peak_megabytes()), reference


def _summarize_runs(seconds: float, fitted_methods: list[Method]) -> MethodCost:
    epoch_count = sum(method.epochs_run for method in fitted_methods)
    return MethodCost(seconds, len(fitted_methods), epoch_count, get_peak_resident_bytes() / 1e9)


def measure_method(workload: Workload, task: Task, method_name: str, backbone: str) -> MethodCost:
    """Time runs of `workload.epoch_count` epochs per stage, on a trainer that already holds the graphs.

    There is one run on the CPU, and `workload.run_count` on CUDA.
    """
    trainer = _create_trainer(workload)
    _warm_up(trainer, task, method_name, backbone)
    options = _get_fixed_length_options(backbone, workload.epoch_count)
    run_count = workload.run_count if workload.is_cuda else 1
    return _summarize_runs(*_time_runs(trainer, task, method_name, run_count, **options))


def measure_fit(
    workload: Workload, task: Task | TaskShape, method_name: str, options: dict[str, Any]
) -> MethodCost:
    """Time one run with the constructor arguments `options`, including its set-up and a prediction."""
    task, trainer = task.generate_task() if isinstance(task, TaskShape) else task, _create_trainer(workload)
    seconds, fitted_methods = _time_runs(trainer, task, method_name, 1, **options)
    graph = task.valid[0].graph
    seconds += time_call(workload.device, lambda: trainer.compute_probabilities(fitted_methods[0], graph))[0]
    return _summarize_runs(seconds, fitted_methods)
