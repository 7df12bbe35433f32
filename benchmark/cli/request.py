"""Conversion of a command's arguments to cells and a profile, with all validation before any training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from baselines import methods
from benchmark.cli.options import ProfileOptions, parse_assignments
from benchmark.data.catalog import DATASETS
from benchmark.experiment.cell import Cell
from benchmark.experiment.methods import find_method, get_method_locator, get_method_names
from benchmark.experiment.profiles import Profile, load_profile
from decaf.configurable import METRICS
from decaf.errors import InputError, resolve_name


def create_cells(dataset: str, method_names: Sequence[str], backbone: str | None) -> list[Cell]:
    """Return one cell for each distinct method. A `backbone` of None means the dataset's default."""
    return [
        Cell(dataset, method, (backbone,) if backbone else ()) for method in resolve_methods(method_names)
    ]


def resolve_profile(cells: Sequence[Cell], options: ProfileOptions, metric: str | None = None) -> Profile:
    """Return the profile that `options` describe. Each `--set` must apply to at least one of `cells`.

    Args:
        metric: The value of `--metric`, which is short for `--set metric=`.
    """
    if metric is not None:
        assignment = f"metric={resolve_name(metric, METRICS, 'metric')}"
        options = replace(options, assignments=[*(options.assignments or ()), assignment])
    method_classes = dict.fromkeys(cell.method_class for cell in cells)
    applicable_settings = [key for method in method_classes for key in method.get_setting_specs()]
    applicable_settings += [key for cell in cells for key in cell.dataset_spec.settings]

    name = options.profile_name
    profile = load_profile(name)
    built_in_settings = [key for method in methods().values() for key in method.get_setting_specs()]
    built_in_settings += [key for spec in DATASETS.values() for key in spec.settings]
    for key in profile.fixed:
        resolve_name(key, applicable_settings + built_in_settings, f"setting in {name}:")
    for method_name in profile.per_method.keys() - methods().keys():
        known_names = get_method_names() + [method.name for method in method_classes]
        resolve_name(method_name, known_names, f"method in {name}:")

    fixed = parse_assignments(options.assignments or (), applicable_settings)
    return profile.apply_overrides(options.seed_count, options.no_search, fixed)


def resolve_methods(names: Sequence[str]) -> list[str]:
    """Return the locator of each distinct method. Two files may not use one name, which records go by."""
    locators: dict[str, str] = {}
    for locator in map(get_method_locator, names):
        method = find_method(locator)
        if (other := locators.setdefault(method.name, locator)) != locator and find_method(
            other
        ) is not method:
            raise InputError(f"{other} and {locator} both define a method named '{method.name}'.")
    return list(locators.values())
