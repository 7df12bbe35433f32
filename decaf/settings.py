"""Typed settings, each declared once with its default, its limits and its search values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from numbers import Integral, Real
from typing import Any, TypeVar

from decaf.errors import InputError

Value = bool | int | float | str
T = TypeVar("T", bool, int, float, str)

BACKBONES = ("sgc", "gcn", "gat", "h2gcn")
SEARCHES = ("none", "standard", "paper")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class SettingSpec:
    """One setting. Its type is its default's. Numbers lie in [low, high]; text is one of `choices`."""

    default: Value
    standard: Sequence[Value] = ()
    paper: Sequence[Value] = ()
    low: float = 0
    high: float = math.inf
    choices: Sequence[str] = ()

    def parse(self, name: str, value: object) -> Value:
        """Return `value`, a value or its text, in this setting's type."""
        text = str(value).strip().lower()
        if isinstance(self.default, bool):
            if text in _BOOLEANS:
                return _BOOLEANS[text]
            expected = "true or false"
        elif isinstance(self.default, str):
            if not self.choices:
                return str(value)
            if text in self.choices:
                return text
            expected = f"one of {', '.join(self.choices)}"
        else:
            is_integer = isinstance(self.default, Integral)
            number = _parse_number(value)
            if math.isfinite(number) and self.low <= number <= self.high and not (is_integer and number % 1):
                return int(number) if is_integer else number
            limits = f"from {self.low:g} " + (f"to {self.high:g}" if self.high < math.inf else "up")
            expected = f"a {'whole ' * is_integer}number {limits}"
        raise InputError(f"Setting '{name}' must be {expected}, not '{value}'.")


def _parse_number(value: object) -> float:
    try:
        return float(value) if isinstance(value, str | Real) and not isinstance(value, bool) else math.nan
    except ValueError:
        return math.nan


def setting(default: T, **declaration: Any) -> T:
    """Declare a method's setting. The keywords are the other fields of `SettingSpec`."""
    return field(default=default, metadata={"setting": SettingSpec(default, **declaration)})


def create_grid(settings: Mapping[str, SettingSpec], search: str) -> list[dict[str, Value]]:
    """Return every combination of the values that `settings` declare for this search."""
    axes = {name: values for name, spec in settings.items() if (values := getattr(spec, search, ()))}
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
