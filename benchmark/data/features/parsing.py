"""Infer the type of each feature column, and parse it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from benchmark.data.features import numbers
from benchmark.data.features.categories import (
    EMPTY_CODE,
    encode_categories,
    get_natural_sort_key,
    is_mostly_unique,
)
from benchmark.data.features.column import Column, has_values
from benchmark.data.features.dates import are_serial_dates, is_date_column
from benchmark.data.features.structure import compute_structural_features

NUMBER, VECTOR, STRUCTURE, CATEGORY, INDEX_LIST = "number", "vector", "structure", "category", "index list"
NUMERIC_TYPES = (NUMBER, VECTOR, STRUCTURE)
# Integer lists are vectors with corrupt rows, not index lists, if this share of them has one length.
_MIN_VECTOR_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """A feature column before anything is fitted to it.

    Attributes:
        name: The source column's name.
        type: One of `NUMERIC_TYPES`, `CATEGORY` or `INDEX_LIST`.
        values: For `NUMERIC_TYPES`, float64 [nodes, width] with NaN for missing values. Otherwise, boolean
            indicators [nodes, categories].
        categories: The name of each indicator.
    """

    name: str
    type: str
    values: np.ndarray | sp.csr_array
    categories: tuple[str, ...] = ()


def _create_indicators(rows: np.ndarray, codes: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    return sp.csr_array((np.ones(len(rows), bool), (rows, codes)), shape=shape)


def parse_categories(column: Column) -> ParsedColumn:
    """Parse `column` as one category per cell."""
    codes, categories = encode_categories(column.text)
    rows = np.flatnonzero(codes != EMPTY_CODE)
    indicators = _create_indicators(rows, codes[rows], (len(codes), len(categories)))
    return ParsedColumn(column.name, CATEGORY, indicators, categories)


def convert_index_lists(name: str, elements: np.ndarray, lengths: np.ndarray) -> ParsedColumn:
    """Convert the output of `parse_lists` to one indicator for each distinct element."""
    indices, codes = np.unique(elements, return_inverse=True)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    indicators = _create_indicators(rows, codes, (len(lengths), len(indices)))
    return ParsedColumn(name, INDEX_LIST, indicators, tuple(f"{index:.17g}" for index in indices))


def create_structure_column(adjacency: sp.csr_array) -> ParsedColumn:
    """Return the structural features of `adjacency` [nodes, nodes] as a column."""
    return ParsedColumn(STRUCTURE, STRUCTURE, compute_structural_features(adjacency))


def _infer_list_column(column: Column) -> ParsedColumn | str:
    elements, lengths = numbers.parse_lists(column)
    if not len(elements):
        return "empty"
    length_counts = np.bincount(lengths[lengths > 0])
    is_ragged = length_counts.max() < _MIN_VECTOR_SHARE * length_counts.sum()
    if is_ragged and ((elements >= 0) & (elements % 1 == 0)).all():
        return convert_index_lists(column.name, elements, lengths)
    matrix = numbers.reshape_vectors(column, elements, lengths, int(length_counts.argmax()))
    return ParsedColumn(column.name, VECTOR, matrix)


def _infer_column(column: Column, decimal_mark: str) -> ParsedColumn | str:
    """Return the parsed column, or the reason to drop it."""
    if column.is_list:
        return _infer_list_column(column)
    if column.is_categorical:
        return parse_categories(column) if has_values(column) else "empty"
    if (values := numbers.try_parse_numbers(column, decimal_mark)) is not None:
        if np.isnan(values).all():
            return "empty"
        return (
            "dates"
            if are_serial_dates(column.name, values)
            else ParsedColumn(column.name, NUMBER, values[:, None])
        )
    if is_date_column(column):
        return "dates"
    if numbers.is_vector_column(column):
        return _infer_list_column(column)
    if numbers.is_mostly_numeric(column):
        return ParsedColumn(column.name, NUMBER, numbers.parse_numbers(column, decimal_mark)[:, None])
    cells: pa.Array = column.text.filter(pc.not_equal(column.text, ""))
    if is_mostly_unique(pc.value_counts(cells).field("counts").to_numpy()):
        return "text that is unique per node"
    return parse_categories(column)


def infer_columns(columns: Iterable[Column]) -> tuple[list[ParsedColumn], dict[str, str]]:
    """Return the usable `columns` and the reason for dropping each other one.

    The numeric columns come first. Both groups are sorted by name, so a file's column order has no effect.

    Raises:
        InputError: A column is mostly numeric, but has a cell that is not a plain, finite number.
    """
    columns = list(columns)
    decimal_marks = numbers.detect_decimal_marks(columns)
    results = {column.name: _infer_column(column, decimal_marks[column.source]) for column in columns}
    parsed_columns = [result for result in results.values() if isinstance(result, ParsedColumn)]
    parsed_columns.sort(
        key=lambda column: (column.type not in NUMERIC_TYPES, get_natural_sort_key(column.name))
    )
    return parsed_columns, {name: result for name, result in results.items() if isinstance(result, str)}
