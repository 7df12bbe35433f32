"""Datasets: from files or a generator to graphs, and from graphs to tasks.

`catalog` lists them without importing NumPy. The rest is imported lazily, which keeps `--help` fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.data.dataset import Dataset, Split
    from benchmark.data.loading import load

__all__ = ["Dataset", "Split", "load"]
_SUBMODULES = {
    "Dataset": "dataset",
    "Split": "dataset",
    "load": "loading",
}


def __getattr__(name: str) -> Any:
    if name not in _SUBMODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_SUBMODULES[name]}"), name)
