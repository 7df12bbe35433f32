"""Memoisation in a dictionary that its owner scopes."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


def get_or_compute(cache: dict[Hashable, Any], key: Hashable, compute: Callable[[], T]) -> T:
    """Return `cache[key]`, storing the result of `compute` there first if `key` is absent."""
    if key not in cache:
        cache[key] = compute()
    return cache[key]
