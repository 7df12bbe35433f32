"""The process-wide torch state that training and prediction run under."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import torch

from decaf import ops
from decaf.device import use_float32
from decaf.threads import use_cpu_threads


@contextmanager
def use_compute_mode(device: torch.device, thread_count: int | None) -> Iterator[None]:
    """Select `device` and the CPU threads, enable gradients and flush denormals, within the block.

    Weight decay drives the weights of unused features into the denormal range, where a CPU is slow.
    """
    was_flushing = torch.tensor(1e-39, dtype=torch.float32).item() == 0
    torch.set_flush_denormal(True)
    try:
        with (
            torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
            use_cpu_threads(thread_count),
            use_float32(),
            torch.inference_mode(False),
            torch.enable_grad(),
            # Backward then runs on this thread, which has the selected backend and the capture.
            torch.autograd.set_multithreading_enabled(False),
        ):
            yield
    finally:
        torch.set_flush_denormal(was_flushing)


@contextmanager
def use_plain_torch_mode(device: torch.device, thread_count: int, fallback: bool) -> Iterator[None]:
    """Run arbitrary torch code: on `thread_count` threads on the CPU, and deterministically on CUDA.

    Args:
        fallback: use the torch backend for the operators too.
    """
    with ExitStack() as stack:
        if fallback:
            stack.enter_context(ops.use_backend("torch"))
        if device.type != "cuda":
            stack.enter_context(use_cpu_threads(thread_count, parallel_torch=True))
        elif not torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(True, warn_only=True)
            stack.callback(torch.use_deterministic_algorithms, False)
        yield
