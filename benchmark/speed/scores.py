"""Test scores on a GPU against those on the CPU, relative to their spread over seeds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from statistics import fmean, stdev, variance

import joblib
import torch

from baselines import methods
from benchmark.data import Split
from benchmark.speed.request import SpeedRequest
from benchmark.speed.runs import compile_kernels, train_runs
from decaf import metrics
from decaf.training import Run, Trainer

SEED_COUNT = 10
# ERM covers the backbones' kernels. These methods add kernels, stages or random draws of their own.
OTHER_METHODS = ("decaf", "eerm", "cit", "flood")


def compute_test_scores(
    device: torch.device, splits: dict[int, Split], method_name: str, backbone: str
) -> list[float]:
    """Return the test Macro-F1 of one run at the default settings for each seed and its split."""
    trainer, method_class = Trainer(device, thread_count=1), methods()[method_name]
    runs = [Run(method_class(backbone=backbone, seed=seed), split.task) for seed, split in splits.items()]
    train_runs(trainer, runs)
    return [
        fmean(
            metrics.compute_scores(
                part.labels, trainer.compute_probabilities(run.method, part.graph, part.index)
            )["macro_f1"]
            for part in split.test.values()
        )
        for run, split in zip(runs, splits.values(), strict=True)
    ]


def are_within_spread(cpu_scores: Sequence[float], device_scores: Sequence[float]) -> bool:
    """Return whether the means differ by at most the pooled standard deviation over seeds."""
    spread = fmean((variance(cpu_scores), variance(device_scores))) ** 0.5
    return abs(fmean(device_scores) - fmean(cpu_scores)) <= spread


def compare_scores(request: SpeedRequest) -> None:
    """Compare the scores on the first available dataset. The CPU runs are spread over the other cores."""
    workload, workers, report = request.workload, request.workers, request.report
    table = report.add_table(
        f"Test Macro-F1 on the CPU and on {workload.device}",
        (
            "Graph",
            "Method",
            "Backbone",
            "CPU",
            str(workload.device),
            "Difference ± standard error",
            "Verdict",
        ),
        f"Mean ± standard deviation over {SEED_COUNT} seeds at the default settings. "
        "A seed has the same split and initial weights on both devices. "
        "They agree if the means differ by at most the pooled standard deviation.",
    )
    if (first_dataset := next(request.load_datasets(("cora",)), None)) is None:
        return
    dataset_name, dataset = first_dataset
    splits = {seed: dataset.split(seed) for seed in range(SEED_COUNT)}
    cases = [("erm", backbone) for backbone in request.backbones] + [(name, "gcn") for name in OTHER_METHODS]
    if workers.reuses_workers:
        workers.warm_up(
            (index % joblib.cpu_count(), compile_kernels, (workload, splits[0].task, *case))
            for index, case in enumerate(cases)
        )
    cpu_workers = cycle(range(1, max(2, joblib.cpu_count())))
    cpu_futures = {
        case: [
            workers.submit(next(cpu_workers), compute_test_scores, torch.device("cpu"), {seed: split}, *case)
            for seed, split in splits.items()
        ]
        for case in cases
    }
    for case in cases:
        subject = f"Scores of {', '.join(case)}"
        with request.record_failure(subject):
            device_scores = workers.call(0, compute_test_scores, workload.device, splits, *case)
            cpu_scores = [future.result(workers.get_remaining_seconds())[0] for future in cpu_futures[case]]
            differences = [
                score - cpu_score for score, cpu_score in zip(device_scores, cpu_scores, strict=True)
            ]
            cells = [f"{fmean(scores):.2f} ± {stdev(scores):.2f}" for scores in (cpu_scores, device_scores)]
            cells.append(f"{fmean(differences):+.2f} ± {stdev(differences) / SEED_COUNT**0.5:.2f}")
            agree = are_within_spread(cpu_scores, device_scores)
            report.add_row(
                table,
                (dataset_name, *case, *cells, "agree" if agree else "differ"),
                graph=dataset_name, method=case[0], backbone=case[1],
                cpu_scores=cpu_scores, device_scores=device_scores,
            )  # fmt: skip
            if not agree:
                report.add_failure(subject, f"{cells[0]} on the CPU, but {cells[1]} on {workload.device}")
