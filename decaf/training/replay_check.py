"""Comparison of a replayed graph with the eager call that it stands for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import torch
from torch import Tensor

from decaf.batch import Batch
from decaf.errors import FallbackError
from decaf.models import DeviceGraph

T = TypeVar("T")
_CONSTANT_TYPES = (Batch, DeviceGraph, ModuleType, type, str, int, float)


def check_replay(function: Callable[[], T], replay: Callable[[], T], device: torch.device) -> T:
    """Call `function`, undo its effects, call `replay`, and return the latter's result.

    Raises:
        FallbackError: `function` rebinds a tensor, or the two calls differ in any bit of their results.
    """
    generator = (
        torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    )
    tensors, random_state = find_tensors(function), generator.get_state()
    initial_values = [tensor.detach().clone() for tensor in tensors]
    expected_result = function()
    if set(map(id, find_tensors(function))) != set(map(id, tensors)):
        raise FallbackError("the step rebinds a tensor instead of updating it in place")
    expected_values = [tensor.detach().clone() for tensor in tensors]
    for tensor, initial, expected in zip(tensors, initial_values, expected_values, strict=True):
        if not _are_identical(initial, expected):
            tensor.data.copy_(initial)
    generator.set_state(random_state)
    result = replay()
    pairs = zip(
        [*find_tensors(result), *tensors], [*find_tensors(expected_result), *expected_values], strict=True
    )
    if not all(_are_identical(actual.detach(), expected) for actual, expected in pairs):
        raise FallbackError("a replayed step differs from the eager one")
    return result


def _are_identical(first: Tensor, second: Tensor) -> bool:
    return torch.equal(first, second) or torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)


def find_tensors(root: object) -> list[Tensor]:
    """Return the tensors reachable from `root` through containers, attributes and closures."""
    visited: dict[int, object] = {}
    pending = [root]
    while pending:
        if id(value := pending.pop()) not in visited and not isinstance(value, _CONSTANT_TYPES):
            visited[id(value)] = value
            pending.extend(_get_children(value))
    return [
        value for value in visited.values() if isinstance(value, Tensor) and value.layout == torch.strided
    ]


def _get_children(value: object) -> Iterable[Any]:
    match value:
        case Tensor():
            return [value.grad] if value.is_leaf else []
        case dict():
            return value.values()
        case list() | tuple() | set():
            return value
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__self__, value.__func__
        case FunctionType():
            return [cell.cell_contents for cell in value.__closure__ or ()]
    return getattr(value, "__dict__", {}).values()
