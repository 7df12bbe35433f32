"""Scheduling of runs on one device."""

from __future__ import annotations

import gc
import logging
import time
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from decaf.errors import DivergedError, FallbackError, InputError
from decaf.graph import Graph
from decaf.models import DeviceGraph
from decaf.randomness import RandomState
from decaf.trainable import Trainable
from decaf.training.compute_mode import use_compute_mode, use_plain_torch_mode
from decaf.training.executors import EagerExecutor, ReplayExecutor
from decaf.training.run import Run
from decaf.training.run_queue import ActiveRun, RunQueue
from decaf.training.slots import CudaSlot, Slot
from decaf.training.triton_support import describe_triton_failure, get_triton_failure, is_triton_error

T = TypeVar("T")

CUDA_CONCURRENT_RUNS = 16
_logger = logging.getLogger("decaf")


class Trainer:
    """Train runs on `device`, and predict with their methods, on one cached copy of each graph.

    On the CPU, runs execute eagerly, one at a time. On CUDA they are interleaved, each on its own stream,
    and their steps are replayed as CUDA graphs. A run's result does not depend on the other runs.

    Args:
        thread_count: CPU threads; None means the idle cores, or torch's thread count for a method that is
            not `capturable`, since its plain torch operators may depend on the count.
        max_concurrent_runs: by default 1 on the CPU and `CUDA_CONCURRENT_RUNS` on CUDA.
    """

    def __init__(
        self, device: torch.device, thread_count: int | None = None, max_concurrent_runs: int | None = None
    ) -> None:
        self.device, self._is_cuda = device, device.type == "cuda"
        self._thread_count = 1 if self._is_cuda else thread_count
        self._torch_thread_count = thread_count or torch.get_num_threads()
        self.max_concurrent_runs = max_concurrent_runs or (CUDA_CONCURRENT_RUNS if self._is_cuda else 1)
        self._triton_failure = get_triton_failure(device) if self._is_cuda else None
        self._views: WeakKeyDictionary[Graph, DeviceGraph] = WeakKeyDictionary()
        self._idle_slots: list[Slot] = []
        self._verified_kinds: set[Hashable] = set()
        self._fallback_reasons: dict[Hashable, str] = {}
        self._logged_messages: set[str] = set()

    def get_view(self, graph: Graph) -> DeviceGraph:
        """Return the device copy of `graph`, which is cached for as long as `graph` lives."""
        if graph not in self._views:
            self._views[graph] = DeviceGraph.from_graph(graph, self.device)
        return self._views[graph]

    def release_memory(self) -> None:
        """Free the cached graphs, the idle slots' memory pools and torch's cached GPU memory."""
        self._views.clear()
        self._idle_slots.clear()
        if self._is_cuda:
            gc.collect()
            torch.cuda.empty_cache()

    def train(self, runs: Iterable[Run]) -> Iterator[Run]:
        """Train `runs`, which is consumed lazily, and yield each when it has finished or has an `error`.

        A run that exhausts GPU memory restarts with fewer concurrent runs, and fails only if it ran alone.
        """
        queue = RunQueue(runs, self.max_concurrent_runs, self._get_memory_budget())
        try:
            while self._admit_runs(queue):
                with use_compute_mode(self.device, self._thread_count):
                    ended_runs = self._advance_until_slot_is_free(queue)
                for run in ended_runs:
                    queue.mark_ended(run)
                    yield run
        finally:
            for active in queue.active:
                active.slot.synchronize()
                active.run.reset()

    def evaluate(
        self,
        method: Trainable,
        function: Callable[[DeviceGraph, Tensor | None], T],
        graph: Graph,
        index: Any = None,
    ) -> T:
        """Return `function(view, rows)` of the fitted `method`, repeatably and without gradients.

        Args:
            index: selects the nodes of `graph`; None selects all.
        """
        method.require_fitted()
        if graph.num_features != method.num_features:
            raise InputError(f"The model takes {method.num_features} features, not {graph.num_features}.")
        with (
            use_compute_mode(self.device, self._thread_count),
            self._select_mode(method, self._triton_failure is not None),
            RandomState(method.seed, self.device),
            torch.no_grad(),
        ):
            rows = (
                None if index is None else torch.tensor(np.arange(graph.num_nodes)[index], device=self.device)
            )
            return function(self.get_view(graph), rows)

    def compute_probabilities(self, method: Trainable, graph: Graph, index: Any = None) -> np.ndarray:
        """Return the class probabilities [nodes, classes] of the nodes `index` of `graph` (default: all)."""
        probabilities = self.evaluate(
            method,
            lambda view, rows: method.final_logits(view, rows).softmax(1).numpy(force=True),
            graph,
            index,
        )
        if not np.isfinite(probabilities).all():
            raise DivergedError("The trained model gives probabilities that are not finite.")
        return probabilities

    def create_slot(self) -> Slot:
        """Create the resources for one more concurrent run."""
        return CudaSlot(torch.cuda.Stream(self.device)) if self._is_cuda else Slot()

    def _select_mode(self, method: Trainable, fallback: bool) -> AbstractContextManager:
        if method.supports_capture() and not fallback:
            return nullcontext()
        return use_plain_torch_mode(self.device, self._torch_thread_count, fallback)

    def _get_memory_budget(self) -> float:
        if not self._is_cuda:
            return float("inf")
        return torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved(self.device)

    def _admit_runs(self, queue: RunQueue) -> bool:
        """Give slots to as many runs as the limits allow, and return whether any run is active."""
        while admitted := queue.pop_admissible_run():
            run, memory_bytes = admitted
            slot = self._idle_slots.pop() if self._idle_slots else self.create_slot()
            random_state = RandomState(run.method.seed, self.device)
            queue.active.append(
                ActiveRun(run, slot, self._create_executor(run, slot), random_state, memory_bytes)
            )
        return bool(queue.active)

    def _create_executor(self, run: Run, slot: Slot) -> EagerExecutor:
        run_kind = _get_run_kind(run)
        run.fallback_reason = self._triton_failure or self._fallback_reasons.get(run_kind)
        if run.fallback_reason:
            self._log_once(f"{run.method.title} trains eagerly on the torch backend: {run.fallback_reason}.")
        elif slot.capture and run.method.supports_capture():
            return ReplayExecutor(slot.capture, self.device, run_kind, self._verified_kinds)
        return EagerExecutor()

    def _advance_until_slot_is_free(self, queue: RunQueue) -> list[Run]:
        """Advance the active runs in turn until one leaves its slot. Return it, unless it must restart."""
        start_time, sharing_runs = time.perf_counter(), list(queue.active)
        while True:
            active = queue.active[0]
            queue.active.rotate(-1)
            error = self._advance_run(active) if active.slot.is_idle() else None
            if error is not None or active.run.finished:
                break
        for other in sharing_runs:
            other.seconds += (time.perf_counter() - start_time) / len(sharing_runs)
        queue.active.pop()
        active.executor = EagerExecutor()  # Frees the graphs.
        if error is None:
            active.run.method.train_seconds = active.seconds
            self._idle_slots.append(active.slot)
            return [active.run]
        run = active.run
        del active, other, sharing_runs  # The slot goes too: a failed capture leaves its pool unusable.
        return [] if self._handle_error(run, error, queue) else [run]

    def _advance_run(self, active: ActiveRun) -> BaseException | None:
        run, executor, slot = active.run, active.executor, active.slot
        eager_call_count = executor.eager_call_count
        mode = self._select_mode(run.method, run.fallback_reason is not None)
        try:
            with slot.use_stream(), active.random_state, mode:
                if not active.started:
                    active.started = True
                    run.start(self.device, self.get_view)
                run.advance(executor)
        except (Exception, SystemExit) as error:
            slot.synchronize()
            return error
        slot.mark_submitted()
        # An eager call may have filled a graph's cache, which runs on other streams will read.
        if run.finished or executor.eager_call_count > eager_call_count:
            slot.synchronize()
        return None

    def _handle_error(self, run: Run, error: BaseException, queue: RunQueue) -> bool:
        """Reset `run`, and return whether it was queued for a restart."""
        run.reset()
        if not run.fallback_reason and (isinstance(error, FallbackError) or is_triton_error(error)):
            if isinstance(error, FallbackError):
                self._fallback_reasons[_get_run_kind(run)] = str(error)
            else:
                self._triton_failure = describe_triton_failure(error)
            queue.push_restart(run)
            return True
        if isinstance(error, torch.OutOfMemoryError):
            traceback.clear_frames(error.__traceback__)
            self.release_memory()
            if queue.restart_after_out_of_memory(run):
                self._log_once("Out of GPU memory: a run restarts, with fewer runs beside it.")
                return True
        run.error = error
        return False

    def _log_once(self, message: str) -> None:
        if message not in self._logged_messages:
            self._logged_messages.add(message)
            _logger.warning(message)


def _get_run_kind(run: Run) -> Hashable:
    """Return a value that is equal for runs that call the same operators."""
    method, task = run.method, run.task
    # A rate or a penalty selects no code, except by being 0.
    settings = tuple(bool(value) if isinstance(value, float) else value for value in method.settings.values())
    owner: Any = type(method)
    return owner, method.backbone, settings, task.num_features, task.num_classes, len(task.train)
