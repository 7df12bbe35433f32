"""Select the label column, and parse it into classes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from benchmark.data import limits
from benchmark.data.dataset import UNLABELLED
from benchmark.data.features.categories import (
    encode_categories,
    is_mostly_unique,
    normalise_category,
    normalise_text,
)
from benchmark.data.features.column import Column, Table, get_source, quote_excerpt, quote_names
from benchmark.data.features.numbers import MISSING_VALUE_TEXTS
from benchmark.data.tabular.names import LABEL_NAMES, find_column, require_column, split_list
from decaf.errors import InputError

_PLACEHOLDERS = (*MISSING_VALUE_TEXTS, "none", "unknown", "unlabelled", "unlabeled", "missing", "?", "-")
_MAX_SUGGESTED_CLASS_COUNT = 100
_MAX_FRACTIONAL_CLASS_COUNT = 20  # Ratings such as 3.5 are classes.


def _suggest_label_columns(columns: Table) -> str:
    names = []
    for name, column in columns.items():
        if not column.is_list:
            counts = pc.value_counts(column.text).field("counts").to_numpy()
            if 2 <= len(counts) <= _MAX_SUGGESTED_CLASS_COUNT and not is_mostly_unique(counts):
                names.append(name)
    hint = f" Columns that fit: {quote_names(names)}." if names else ""
    value = names[0] if len(names) == 1 else "NAME"
    return f"Select the column of classes with --set label_column={value}.{hint}"


def select_label_column(columns: Table, label_candidates: Sequence[str], settings: Mapping[str, str]) -> str:
    """Return `label_column`, else a column with one of `LABEL_NAMES`, else the only candidate.

    Args:
        columns: The node columns that have no other role.
        label_candidates: See `GraphTables`.
        settings: The dataset's settings.
    """
    if "label_column" in settings:
        return require_column(columns, settings["label_column"], "label_column")
    if len(label_candidates) == 1 and "label" not in columns:
        return label_candidates[0]
    if name := find_column(columns, LABEL_NAMES):
        return name
    raise InputError(f"{get_source(columns)} has no column 'label'. {_suggest_label_columns(columns)}")


def _find_unlabelled_names(
    column: Column, codes: np.ndarray, names: Sequence[str], setting: str | None
) -> list[str]:
    if setting is not None:
        keys = {normalise_category(item): item for item in split_list(setting)}
        if unused_keys := keys.keys() - map(normalise_category, names):
            raise InputError(
                f"'unlabelled' names {quote_excerpt(keys[min(unused_keys)])}, but the labels in "
                f"{column.source} are {quote_names(names)}."
            )
        return [name for name in names if normalise_category(name) in keys]
    placeholders = [name for name in names if name.lower() in _PLACEHOLDERS]
    negatives = [name for name in names if re.fullmatch(r"-[0-9]+", name)]
    others = [name for name in names if name not in negatives]
    if len(negatives) == 1 and len(others) > 1 and not placeholders:
        if "0" in others and all(map(str.isdigit, others)):
            return negatives
        placeholders = negatives
    if placeholders:
        raise column.create_error(
            (codes == names.index(placeholders[0])).argmax(),
            f"the label {quote_excerpt(placeholders[0])} may be a class or mean unlabelled. Use --set "
            f"'unlabelled={','.join(placeholders)}' if it means unlabelled, or --set unlabelled= if only "
            "empty cells do.",
        )
    return []


def parse_labels(
    column: Column, other_columns: Table, unlabelled: str | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each node's class [nodes] or `UNLABELLED`, and the class names in natural order.

    Args:
        column: The label column.
        other_columns: The columns that an error may suggest instead.
        unlabelled: The comma-separated labels that mean unlabelled. With None, a negative number beside
            classes from 0 does, and any other placeholder is an error.
    """
    codes, names = encode_categories(column.text, normalise_text)
    unlabelled_names = _find_unlabelled_names(column, codes, names, unlabelled)
    is_class = np.array([name not in unlabelled_names for name in names], bool)
    labels = np.append(np.where(is_class, is_class.cumsum() - 1, UNLABELLED), UNLABELLED)[codes]
    class_names = tuple(name for name in names if name not in unlabelled_names)
    if not class_names:
        raise InputError(f"{column.source} has no labelled node.")
    if len(class_names) == 1:
        message = f"{quote_excerpt(class_names[0])} is the only class; expected at least two."
        raise column.create_error(labels.argmax(), message)
    if is_mostly_unique(np.bincount(labels[labels != UNLABELLED])):
        raise InputError(
            f"{column.source}: the column {quote_excerpt(column.name)} is unique per node "
            f"({len(class_names):,} values), so it does not hold classes. "
            f"{_suggest_label_columns(other_columns)}"
        )
    fraction_count = sum(bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in class_names)
    if fraction_count > _MAX_FRACTIONAL_CLASS_COUNT and not column.is_categorical:
        raise InputError(
            f"{column.source}: the column {quote_excerpt(column.name)} holds continuous values, not classes. "
            f"If they are codes, name it '{column.name}:category'. "
            f"{_suggest_label_columns(other_columns)}"
        )
    limits.check_limit(limits.MAX_CLASSES, len(class_names), "classes", column.source)
    name_by_key: dict[str, str] = {}
    for label, name in enumerate(class_names):
        if (other_name := name_by_key.setdefault(normalise_category(name).rstrip("."), name)) != name:
            raise column.create_error(
                (labels == label).argmax(),
                f"the labels {quote_names([other_name, name])} differ only in letter case or punctuation. "
                "Use one spelling for one class, or distinct names for two.",
            )
    return labels, class_names
