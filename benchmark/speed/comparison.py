"""Whole runs per second: ours against the fastest stock peer and the fastest tuned peer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean
from typing import NamedTuple

import psutil
import torch

from benchmark.speed.measurement import VALIDATION_INTERVAL, SweepCost, Workload
from benchmark.speed.peers import Peer, select_peers
from benchmark.speed.peers.model import UnsupportedCaseError
from benchmark.speed.peers.training import compute_task_pairs, measure_peer
from benchmark.speed.report import format_number
from benchmark.speed.request import SpeedRequest
from benchmark.speed.runs import compile_kernels, measure_sweep, train_reference_model
from decaf.graph import Task

OURS, FAILED = "Ours", "failed"
_MAX_BUSY_CORES = 0.5
# The cost to each implementation, or the reason why it has none.
Results = dict[str, SweepCost | str]


class Case(NamedTuple):
    """A backbone on a graph. `compilation_worker` serves its compiled peers, which None excludes."""

    graph_name: str
    task: Task
    backbone: str
    compilation_worker: int | None


def _warm_up_compiled_peer(workload: Workload, peer: Peer, task: Task, backbone: str) -> None:
    reference = train_reference_model(workload, task, backbone)
    measure_peer(workload, peer, task, backbone, compute_task_pairs(task, backbone), reference)


class Comparison:
    """The measurement of all implementations on all cases.

    Worker 0 runs ours, and each uncompiled peer has its own worker. The compiled peers have one worker for
    each case, so that all compilation happens in parallel before any timing.
    """

    def __init__(self, request: SpeedRequest) -> None:
        self._request, self._peers = request, select_peers(request.workload.is_cuda)
        self._compiled_peers = [peer for peer in self._peers if peer.is_compiled]
        self._uncompiled_worker_count = 1 + len(self._peers) - len(self._compiled_peers)
        self._failed_peers: set[tuple[Peer, str]] = set()

    def run(self, title: str, tasks: Iterable[tuple[str, Task]]) -> None:
        """Add the tables of rates, ratios and their summary to the report, one case at a time."""
        request, report = self._request, self._request.report
        summary_table = report.add_table(
            f"{title}: summary of the ratios",
            ("Backbone", "Cases", "× stock, geometric mean", "minimum", "× tuned, geometric mean", "minimum"),
            "A ratio is our runs per second over those of the fastest peer of its kind in that case.",
        )
        names = [OURS, *(peer.name for peer in self._peers)]
        header = ("Graph", "Backbone", *names, "× stock", "× tuned", "Ours, MB", "Stock, MB")
        table = report.add_table(f"{title}: runs per second", header, self._describe_method())
        cases: Iterable[Case] = self._generate_cases(tasks)
        if request.workers.reuses_workers:
            cases = list(cases)
            self._warm_up_workers(cases)
        ratios: list[tuple[str, float | None, float | None]] = []
        for case in cases:
            results = self._measure_case(case)
            if not request.workload.is_cuda and (load := _measure_busy_cores()) > _MAX_BUSY_CORES:
                report.add_note(
                    f"Other processes used {load:.1f} cores after {case.graph_name}, {case.backbone}. "
                    "That slows torch's threads more than ours, so this case's ratios may be too high."
                )
            stock, tuned = (self._get_costs(results, is_stock) for is_stock in (True, False))
            case_ratios = _compute_ratio(results[OURS], stock), _compute_ratio(results[OURS], tuned)
            ratios.append((case.backbone, *case_ratios))
            summary_table.rows = summarize_ratios(ratios)
            our_cost = results[OURS]
            megabytes = (
                None if isinstance(our_cost, str) else our_cost.megabytes,
                min((cost.megabytes for cost in stock), default=None),
            )
            cells = [self._format_rate(results.get(name, "–")) for name in names]
            cells += map(_format_optional, (*case_ratios, *megabytes))
            report.add_row(
                table,
                (case.graph_name, case.backbone, *cells),
                graph=case.graph_name,
                backbone=case.backbone,
                costs={
                    name: cost if isinstance(cost, str) else cost._asdict() for name, cost in results.items()
                },
            )

    def _generate_cases(self, tasks: Iterable[tuple[str, Task]]) -> Iterator[Case]:
        worker = self._uncompiled_worker_count
        for graph_index, (name, task) in enumerate(tasks):
            is_compiled = bool(self._compiled_peers) and graph_index < self._request.compiled_graph_count
            for backbone in self._request.backbones:
                yield Case(name, task, backbone, worker if is_compiled else None)
                worker += 1

    def _warm_up_workers(self, cases: Sequence[Case]) -> None:
        workload = self._request.workload
        calls: list = [
            (
                index % self._uncompiled_worker_count,
                compile_kernels,
                (workload, case.task, "erm", case.backbone),
            )
            for index, case in enumerate(cases)
        ]
        brief_workload = replace(workload, epoch_count=VALIDATION_INTERVAL)
        calls += [
            (
                case.compilation_worker,
                _warm_up_compiled_peer,
                (brief_workload, peer, case.task, case.backbone),
            )
            for case in cases
            if case.compilation_worker is not None
            for peer in self._compiled_peers[:1]  # The others reuse its compiled code.
        ]
        errors = self._request.workers.warm_up(calls)
        for case in cases:
            if case.compilation_worker in errors:
                subject = f"torch.compile, {case.graph_name}, {case.backbone}"
                self._request.report.add_failure(subject, errors[case.compilation_worker])
                self._failed_peers |= {(peer, case.backbone) for peer in self._compiled_peers}

    def _measure_case(self, case: Case) -> Results:
        request, workload = self._request, self._request.workload
        results: Results = {OURS: FAILED}
        with request.record_failure(f"{OURS}, {case.graph_name}, {case.backbone}"):
            results[OURS], reference = request.workers.call(
                0, measure_sweep, workload, case.task, case.backbone
            )
        if results[OURS] == FAILED:
            return results
        pairs = compute_task_pairs(case.task, case.backbone)
        for index, peer in enumerate(self._peers, 1):
            worker = case.compilation_worker if peer.is_compiled else index
            if worker is None:
                continue
            if (peer, case.backbone) in self._failed_peers:
                results[peer.name] = "skipped after a failure"
                continue
            results[peer.name] = FAILED
            with request.record_failure(f"{peer.name}, {case.graph_name}, {case.backbone}"):
                arguments = workload, peer, case.task, case.backbone, pairs, reference
                results[peer.name] = request.workers.call(worker, _measure_supported_peer, *arguments)
            if results[peer.name] == FAILED and request.workers.reuses_workers:
                # Each further failure would cost a worker's start-up.
                self._failed_peers.add((peer, case.backbone))
        return results

    def _get_costs(self, results: Results, is_stock: bool) -> list[SweepCost]:
        costs = [results.get(peer.name) for peer in self._peers if peer.is_stock == is_stock]
        return [cost for cost in costs if isinstance(cost, SweepCost)]

    def _format_rate(self, cost: SweepCost | str) -> str:
        if isinstance(cost, str):
            return cost
        rate = format_number(self._request.workload.run_count / cost.seconds)
        is_extrapolated = cost.timed_epoch_count < self._request.workload.total_epoch_count
        return f"{rate} ({cost.timed_epoch_count})" if is_extrapolated else rate

    def _describe_method(self) -> str:
        workload = self._request.workload
        stock_names = ", ".join(peer.name for peer in self._peers if peer.is_stock)
        sentences = [
            f"A sweep is {workload.run_count} runs of ERM on one split,",
            f"each of {workload.epoch_count} epochs,",
            f"validating every {VALIDATION_INTERVAL} epochs and keeping the best state.",
            f"The stock peers are {stock_names}; the others are tuned.",
            "Every peer reproduced our logits from our weights, or is marked as failed.",
            "A rate followed by (N) is extrapolated from the measured set-up and N timed epochs.",
            "Set-up and capture are included. Loading libraries and compiling are excluded for all.",
            "A peer is charged for one set-up per sweep, and not for finding H2GCN's two-hop pairs;",
            "ours is charged for both, and sets up each run separately.",
            "MB is the peak memory on the device; for the stock peers, the lowest.",
        ]
        if workload.is_cuda:
            sentences += [
                "Ours holds all its runs at once, interleaved on CUDA streams; a peer runs one at a time.",
                f"The compiled peers run on the first {self._request.compiled_graph_count} graphs only.",
            ]
        return " ".join(sentences)


def _measure_busy_cores() -> float:
    return sum(psutil.cpu_percent(0.1, percpu=True)) / 100


def _measure_supported_peer(*arguments: object) -> SweepCost | str:
    """Return the result of `measure_peer`, or the reason for an expected absence of one."""
    try:
        return measure_peer(*arguments)  # type: ignore[arg-type]
    except UnsupportedCaseError as error:
        return str(error)
    except torch.OutOfMemoryError:
        return "out of memory"


def _compute_ratio(our_cost: SweepCost | str, peer_costs: Sequence[SweepCost]) -> float | None:
    if isinstance(our_cost, str) or not peer_costs:
        return None
    return min(cost.seconds for cost in peer_costs) / our_cost.seconds


def _format_optional(value: float | None) -> str:
    return "–" if value is None else format_number(value)


def summarize_ratios(ratios: Sequence[tuple[str, float | None, float | None]]) -> list[Sequence[str]]:
    """Return one row per backbone, and one for all, from each case's (backbone, stock ratio, tuned ratio)."""
    rows: list[Sequence[str]] = []
    for group in (*dict.fromkeys(backbone for backbone, _, _ in ratios), "all"):
        cases = [case_ratios for backbone, *case_ratios in ratios if group in (backbone, "all")]
        cells = [group, str(len(cases))]
        for column in zip(*cases, strict=True):
            values = [value for value in column if value is not None]
            cells += map(_format_optional, (geometric_mean(values), min(values)) if values else (None, None))
        rows.append(cells)
    return rows
