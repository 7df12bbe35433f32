"""The baselines, controls and variants of DeCaf. Each module holds one method, discovered at import."""

import functools
import pkgutil
from importlib import import_module

from decaf import DeCaf, Method

_TABLE_ORDER = ("erm", "irm", "rex", "eerm", "cit", "flood", "stablegl", "decaf")


@functools.cache
def _discover_methods() -> tuple[type[Method], ...]:
    method_classes: list[type[Method]] = [DeCaf]
    for entry in pkgutil.iter_modules(__path__):
        module = import_module(f"{__name__}.{entry.name}")
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, Method) and value.__module__ == module.__name__:
                if any(value.name == other.name for other in method_classes):
                    raise ValueError(f"{module.__name__} repeats the method name '{value.name}'.")
                method_classes.append(value)
    return tuple(method_classes)


def methods() -> dict[str, type[Method]]:
    """Return every built-in method by name: the paper's in its order, then the others."""
    by_name = {method.name: method for method in _discover_methods()}
    return {name: by_name[name] for name in (*_TABLE_ORDER, *sorted(by_name))}


def __getattr__(name: str) -> type[Method]:
    """Allow `from baselines import ERM`."""
    if name[:1].isupper():
        for method in _discover_methods():
            if method.__name__ == name:
                return method
    raise AttributeError(f"module 'baselines' has no attribute '{name}'")
