"""Module proxies that import on first use, so that a method's settings can be read without loading torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["models", "nn", "np", "ops", "torch"]


class LazyModule:
    """A proxy that imports the module `name` on the first attribute access."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        # Inspection and pickling probe for these names, and must not trigger the import.
        if attribute.startswith("__") or attribute == "_name":
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import numpy as np
    import torch
    from torch import nn

    from decaf import models, ops
else:
    np, torch, nn = LazyModule("numpy"), LazyModule("torch"), LazyModule("torch.nn")
    models, ops = LazyModule("decaf.models"), LazyModule("decaf.ops")
