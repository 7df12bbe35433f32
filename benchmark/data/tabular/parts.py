"""Parse the split that a node table gives, as one column of part names or as mask columns."""

import re

import numpy as np

from benchmark.data.features.categories import encode_categories
from benchmark.data.features.column import Column, Table, get_source, quote_excerpt, quote_names
from benchmark.data.features.numbers import try_parse_numbers
from benchmark.data.leave_out import NO_PART, PART_NAMES, TRAIN
from benchmark.data.masks import PART_BY_NAME, combine_masks, normalise_part_name, parse_mask_name
from decaf.errors import InputError

_MAX_SPELLING_COUNT = 30


def _parse_part_column(column: Column) -> np.ndarray:
    codes, names = encode_categories(column.text)
    for code, name in enumerate(names):
        if normalise_part_name(name) not in PART_BY_NAME:
            raise column.create_error(
                (codes == code).argmax(),
                f"the split {quote_excerpt(name)} is not one of {', '.join(PART_NAMES)}, or empty. Correct "
                f"it, or use --set ignore_columns={column.name}.",
            )
    return np.array([*(PART_BY_NAME[normalise_part_name(name)] for name in names), NO_PART], np.int8)[codes]


def _holds_part_names(column: Column) -> bool:
    if not column.is_text or len(column.values[:1000].unique()) > _MAX_SPELLING_COUNT:
        return False
    names = {normalise_part_name(name) for name in column.text.unique().to_pylist()} - {""}
    parts = {PART_BY_NAME[name] for name in names if name in PART_BY_NAME}
    return TRAIN in parts and len(parts) > 1  # "train" beside "bus" is a category.


def _parse_mask(column: Column) -> np.ndarray | None:
    values = try_parse_numbers(column, "," if column.delimiter == ";" else ".")
    return values == 1 if values is not None and np.isin(np.nan_to_num(values), (0, 1)).all() else None


def _find_masks(columns: Table) -> dict[str, np.ndarray]:
    masks = {name: _parse_mask(column) for name, column in columns.items() if parse_mask_name(name)}
    for name, mask in masks.items():
        if mask is None and "mask" in name:
            raise InputError(f"{columns[name].source}: the column '{name}' must hold True, False, 1 or 0.")
    valid_masks = {name: mask for name, mask in masks.items() if mask is not None}
    # A Boolean column named "is_test", or a lone one named "train", is a feature.
    is_split = any(
        "mask" in name or ("train" in name and (len(valid_masks) > 1 or name not in PART_BY_NAME))
        for name in valid_masks
    )
    return valid_masks if is_split else {}


def parse_parts(columns: Table) -> tuple[np.ndarray | None, list[str]]:
    """Return each node's part in each given split [splits, nodes] or None, and the columns that give them."""
    names = [
        name
        for name, column in columns.items()
        if re.fullmatch(r"splits?", name) or _holds_part_names(column)
    ]
    splits = [_parse_part_column(columns[name])[None] for name in names]
    if masks := _find_masks(columns):
        try:
            splits.append(combine_masks(masks))
        except InputError as error:
            raise InputError(f"{columns[next(iter(masks))].source}: {error}") from error
    if not all(np.array_equal(parts, splits[0]) for parts in splits):
        raise InputError(
            f"{get_source(columns)}: the columns {quote_names([*names, *masks])} give different splits. "
            "Exclude all but one with --set ignore_columns=NAME,NAME."
        )
    return (splits[0] if splits else None), [*names, *masks]
