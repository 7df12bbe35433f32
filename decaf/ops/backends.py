"""Selection of the backend that implements the operators on a device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Literal, Protocol

import torch
from torch import Tensor

BackendName = Literal["torch", "numba", "triton"]

_backend_override: ContextVar[BackendName | None] = ContextVar("backend_override", default=None)


class Optimizer(Protocol):
    """An optimizer whose `step` also clears the gradients. `lr` and `weight_decay` may be reassigned."""

    parameters: list[Tensor]
    lr: float
    weight_decay: float

    def step(self) -> None: ...


def get_backend_name(device: torch.device) -> BackendName:
    """Return the backend for `device`: Numba on the CPU, Triton on CUDA if it is installed, else torch."""
    return _backend_override.get() or _get_default_backend_name(device.type)


@cache
def _get_default_backend_name(device_type: str) -> BackendName:
    if device_type == "cpu":
        return "numba"
    return "triton" if device_type == "cuda" and find_spec("triton") else "torch"


def get_backend(tensor: Tensor) -> ModuleType:
    """Return the backend module for the device of `tensor`."""
    return _import_backend(get_backend_name(tensor.device))


@cache
def _import_backend(name: BackendName) -> ModuleType:
    return import_module(f"decaf.ops.{name}_backend")


@contextmanager
def use_backend(name: BackendName) -> Iterator[None]:
    """Use the backend `name` on every device within the block."""
    token = _backend_override.set(name)
    try:
        yield
    finally:
        _backend_override.reset(token)
