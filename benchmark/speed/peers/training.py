"""A peer's training loop, and the measurement of its sweep."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from statistics import median
from typing import TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional

from baselines.erm import ERM
from benchmark.speed.graphs import generate_warmup_task
from benchmark.speed.measurement import (
    VALIDATION_INTERVAL,
    SweepCost,
    Workload,
    start_memory_meter,
    time_call,
)
from benchmark.speed.peers import Peer
from benchmark.speed.peers.model import convert_parameters
from benchmark.speed.runs import ReferenceModel
from decaf.graph import Graph, Task
from decaf.models.two_hop import compute_two_hop_pairs
from decaf.validation import summarize_statistics

T = TypeVar("T")
TwoHopPairs = Mapping[Graph, sp.csr_array]
# The largest permitted difference from our logits, relative to their largest magnitude.
LOGIT_TOLERANCE = 1e-3


def compute_task_pairs(task: Task, backbone: str) -> TwoHopPairs:
    """Return the two-hop pairs of each graph of `task` if `backbone` needs them."""
    graphs = {part.graph for part in task.train + task.valid if backbone == "h2gcn"}
    return {graph: compute_two_hop_pairs(graph.adjacency) for graph in graphs}


def capture_cuda_graph(function: Callable[[], T]) -> Callable[[], T]:
    """Capture `function` as torch's documentation recommends, and return the function that replays it."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            function()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        result = function()

    def replay() -> T:
        graph.replay()
        return result

    return replay


class PeerRun:
    """One run of ERM in a peer, with `method`'s settings, fused Adam, and best-state keeping.

    The constructor includes one eager validation pass, which fills the layers' caches.

    Attributes:
        step: makes one update.
        evaluate: returns the validation logits [nodes, classes] and their `summarize_statistics` input.
    """

    def __init__(
        self,
        peer: Peer,
        method: ERM,
        task: Task,
        pairs: TwoHopPairs,
        initial_parameters: Mapping[str, np.ndarray],
        device: torch.device,
    ) -> None:
        self._metric, self._class_count = method.selection_metric, task.num_classes
        self.parameters = convert_parameters(
            initial_parameters, device, peer.model_class.transposed_parameter_names
        )
        self.best_score, self.best_state = -math.inf, dict[str, Tensor]()
        models = {
            graph: peer.model_class(
                graph, method.backbone, self.parameters, method.dropout, device, pairs.get(graph)
            )
            for graph in {part.graph for part in task.train + task.valid}
        }
        self._train, self._valid = (
            [
                (
                    models[part.graph].create_forward(part.index),
                    torch.tensor(part.labels, device=device).long(),
                )
                for part in parts
            ]
            for parts in (task.train, task.valid)
        )
        self._optimizer = torch.optim.Adam(
            self.parameters.values(), method.lr, weight_decay=method.weight_decay,
            fused=True, capturable=peer.is_captured and device.type == "cuda",
        )  # fmt: skip
        self._loss_function, self._validation_function = self._compute_loss, self._compute_validation
        self.step, self.evaluate = self._step_eagerly, self._evaluate_eagerly
        self.initial_logits = self.evaluate()[0]

    def compile_functions(self) -> None:
        """Compile the loss, its gradient and the validation now, leaving the parameters unchanged."""
        # Several workers compile at once, so each uses one process.
        options: dict = {"compile_threads": 1}
        self._loss_function = torch.compile(self._compute_loss, dynamic=False, options=options)
        self._validation_function = torch.compile(self._compute_validation, dynamic=False, options=options)
        self._loss_function().backward()
        self._optimizer.zero_grad()
        self.initial_logits = self.evaluate()[0]

    def capture_functions(self) -> None:
        """Replace `evaluate` and `step` with CUDA graph replays. Capturing the step trains a few epochs."""
        self.evaluate = capture_cuda_graph(self.evaluate)
        self.initial_logits = self.evaluate()[0].clone()
        self.step = capture_cuda_graph(self.step)

    def validate(self) -> None:
        """Score the validation nodes, and copy the parameters if the score is the best so far."""
        score = summarize_statistics(self.evaluate()[1], self._metric).score
        if score > self.best_score:
            self.best_score = score
            self.best_state = {name: tensor.detach().clone() for name, tensor in self.parameters.items()}

    def train_interval(self) -> None:
        """Train `VALIDATION_INTERVAL` epochs, and validate."""
        for _ in range(VALIDATION_INTERVAL):
            self.step()
        self.validate()

    def _compute_loss(self) -> Tensor:
        risks = [functional.cross_entropy(forward(True), labels) for forward, labels in self._train]
        return risks[0] if len(risks) == 1 else torch.stack(risks).mean()

    def _compute_validation(self) -> tuple[Tensor, Tensor]:
        all_logits, statistics = [], []
        for forward, labels in self._valid:
            logits = forward(False)
            entries = labels * self._class_count + logits.argmax(1)
            counts = logits.new_zeros(self._class_count**2).index_add_(
                0, entries, logits.new_ones(len(labels))
            )
            all_logits.append(logits)
            statistics.append(torch.cat([functional.cross_entropy(logits, labels)[None], counts]))
        return torch.cat(all_logits), torch.stack(statistics)

    def _step_eagerly(self) -> None:
        self._optimizer.zero_grad()
        self._loss_function().backward()
        self._optimizer.step()

    def _evaluate_eagerly(self) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            return self._validation_function()


def _check_logits(actual: Tensor, expected: np.ndarray) -> None:
    difference, limit = (
        np.abs(actual.numpy(force=True) - expected).max(),
        LOGIT_TOLERANCE * np.abs(expected).max(),
    )
    if not difference <= limit:
        raise ArithmeticError(
            f"The logits differ from ours by {difference:.2g}; expected at most {limit:.2g}."
        )


def _time_intervals(workload: Workload, run: PeerRun) -> tuple[float, int]:
    """Return the seconds of one validation interval, and the number of epochs timed."""
    device, sampling_seconds = workload.device, workload.sampling_seconds
    step_times = [time_call(device, run.step)[0]]
    if not workload.is_cuda and VALIDATION_INTERVAL * step_times[0] > 2 * sampling_seconds:
        # A whole interval would take too long. The first step may include one-off work.
        if step_times[0] < 4 * sampling_seconds:
            step_times.append(time_call(device, run.step)[0])
        return VALIDATION_INTERVAL * min(step_times) + time_call(device, run.validate)[0], len(step_times)
    interval_times: list[float] = []
    while (
        sum(interval_times) < sampling_seconds
        and len(interval_times) * VALIDATION_INTERVAL < workload.epoch_count
    ):
        interval_times.append(time_call(device, run.train_interval)[0])
    return median(interval_times), len(interval_times) * VALIDATION_INTERVAL


def measure_peer(
    workload: Workload, peer: Peer, task: Task, backbone: str, pairs: TwoHopPairs, reference: ReferenceModel
) -> SweepCost:
    """Extrapolate the workload's time from one set-up, including any capture, and the median interval.

    Raises:
        UnsupportedCaseError: the peer does not apply to this task.
        ArithmeticError: from the reference's parameters, the peer computes other logits than the reference.
    """
    device, method = workload.device, ERM(backbone=backbone)
    warmup_task = generate_warmup_task(task)
    warmup_pairs = compute_task_pairs(warmup_task, backbone)
    PeerRun(peer, method, warmup_task, warmup_pairs, reference.parameters, device).train_interval()

    get_peak_megabytes = start_memory_meter(device)
    setup_seconds, run = time_call(
        device, lambda: PeerRun(peer, method, task, pairs, reference.parameters, device)
    )
    if peer.is_compiled:
        run.compile_functions()
    if peer.is_captured:
        setup_seconds += time_call(device, run.capture_functions)[0]
    _check_logits(run.initial_logits, reference.logits)
    interval_seconds, timed_epoch_count = _time_intervals(workload, run)
    seconds = setup_seconds + interval_seconds * workload.total_epoch_count / VALIDATION_INTERVAL
    return SweepCost(seconds, timed_epoch_count, get_peak_megabytes())
