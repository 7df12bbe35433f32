"""The unit that tables declare and sweeps train."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cached_property

from benchmark.data.catalog import DatasetSpec, find_dataset
from benchmark.experiment.methods import find_method
from decaf.errors import resolve_name
from decaf.method import Method
from decaf.settings import BACKBONES, Value

SortedItems = tuple[tuple[str, Value], ...]


def sort_items(mapping: Mapping[str, Value]) -> SortedItems:
    """Return the items of `mapping` as a hashable tuple, sorted by key."""
    return tuple(sorted(mapping.items()))


@dataclass(frozen=True)
class Cell:
    """One method on one dataset, over all seeds. Its names are resolved once, on first use.

    Args:
        dataset: A name, or the path of a user's graph.
        method: A name, or the path of a Python file.
        backbones: The backbones that validation selects from. Empty for the dataset's default.
        fixed: Settings of the method or the dataset that are not searched. They override the profile's.
        profile: The name of a profile that replaces the sweep's.
    """

    dataset: str
    method: str
    backbones: tuple[str, ...] = ()
    fixed: SortedItems = ()
    profile: str | None = None

    @cached_property
    def dataset_spec(self) -> DatasetSpec:
        return find_dataset(self.dataset)

    @cached_property
    def method_class(self) -> type[Method]:
        return find_method(self.method)

    @cached_property
    def backbone_names(self) -> tuple[str, ...]:
        names = self.backbones or (self.dataset_spec.backbone,)
        return tuple(resolve_name(name, BACKBONES, "backbone") for name in names)

    def __reduce__(self) -> tuple:
        # Another process resolves the names again: it cannot import a class that was loaded from a file.
        return Cell, astuple(self)
