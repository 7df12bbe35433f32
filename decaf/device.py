"""The device and the floating-point type that tensors are created with."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from decaf.errors import InputError
from decaf.lazy import torch


def parse_device(text: str) -> str:
    """Return `text` as `auto`, `cpu`, `cuda` or `cuda:N`, without importing torch."""
    name = str(text).strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"The device must be auto, cpu or cuda[:N], not '{text}'.")
    return name


def resolve_device(text: str) -> torch.device:
    """Turn `auto`, `cpu` or `cuda[:N]` into a device that exists. `auto` takes CUDA when present."""
    name = parse_device(text)
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index, device_count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= device_count:
        raise InputError(f"Device '{text}' is not available: torch finds {device_count} CUDA devices.")
    return torch.device("cuda", index)


@contextmanager
def use_float32() -> Iterator[None]:
    """Make float32, the only type that the operators take, torch's default dtype within the block."""
    previous_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(previous_dtype)
