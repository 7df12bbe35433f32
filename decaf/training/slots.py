"""The device resources that one run uses at a time, and that successive runs reuse."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import torch

from decaf.training.executors import Capture


class Slot:
    """A slot on the CPU, where work has completed when its call returns.

    Attributes:
        capture: records a graph, on devices that can.
    """

    capture: Capture | None = None

    def use_stream(self) -> AbstractContextManager:
        """Return a context in which operators are submitted to this slot."""
        return nullcontext()

    def mark_submitted(self) -> None:
        """Make `is_idle` depend on all the work submitted so far."""

    def is_idle(self) -> bool:
        """Return whether the work up to the last `mark_submitted` has completed."""
        return True

    def synchronize(self) -> None:
        """Wait for all submitted work."""


class CudaSlot(Slot):
    """A CUDA stream, and a memory pool for its graphs so that later captures need no `cudaMalloc`."""

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self._stream, self._event = stream, torch.cuda.Event()
        self._pool = torch.cuda.graph_pool_handle()
        self._last_graph: torch.cuda.CUDAGraph | None = None  # A pool is freed with its last graph.
        self.capture = self._capture_graph

    def use_stream(self) -> AbstractContextManager:
        return torch.cuda.stream(self._stream)

    def mark_submitted(self) -> None:
        self._event.record(self._stream)

    def is_idle(self) -> bool:
        return self._event.query()

    def synchronize(self) -> None:
        self._stream.synchronize()

    def _capture_graph(self, function: Callable[[], Any]) -> Callable[[], Any]:
        # `torch.cuda.graph` would synchronize the device and empty the allocator's cache.
        graph, gc_was_enabled = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # Destroying another graph or an event would invalidate the capture.
        try:
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                result = function()
            except BaseException:
                self._abort_capture(graph)
                raise
            graph.capture_end()
        finally:
            if gc_was_enabled:
                gc.enable()
        self._last_graph = graph

        def replay() -> Any:
            graph.replay()
            return result

        return replay

    def _abort_capture(self, graph: torch.cuda.CUDAGraph) -> None:
        try:
            graph.capture_end()
        except RuntimeError:
            # After an invalidated capture, the allocator may still route allocations to the pool.
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(self._stream.device.index, self._pool)
