"""Detection of GPUs and hosts on which Triton kernels cannot run."""

from __future__ import annotations

import traceback
from functools import cache

import torch

from decaf import ops
from decaf.errors import summarize_error


@cache
def get_triton_failure(device: torch.device) -> str | None:
    """Return why a trivial Triton kernel cannot run on the CUDA `device`, or None if it can."""
    try:
        with torch.cuda.device(device), ops.use_backend("triton"):
            ops.sample_uniform((1,), torch.zeros((), dtype=torch.int64, device=device))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton is absent, or lacks a C compiler or support for this GPU.
        return describe_triton_failure(error)
    return None


def is_triton_error(error: BaseException) -> bool:
    """Return whether `error` was raised while Triton compiled or launched a kernel."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.startswith("triton.") for module in modules)


def describe_triton_failure(error: BaseException) -> str:
    """Return one line that gives `error` as the reason not to use Triton."""
    return f"Triton is unavailable ({summarize_error(error)})"
