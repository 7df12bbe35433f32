"""A column of a user's table, which knows the file and rows that its cells came from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decaf.errors import InputError

CATEGORY_SUFFIX = ":category"
_MAX_EXCERPT_LENGTH = 40
_MAX_LISTED_COUNT = 12


def quote_excerpt(value: object) -> str:
    """Return the start of `value` in quotes, for an error message."""
    text = str(value)
    return repr(text if len(text) <= _MAX_EXCERPT_LENGTH else f"{text[:_MAX_EXCERPT_LENGTH]}...")


def quote_names(names: Iterable[object]) -> str:
    """Return the first few of `names` in quotes, for an error message."""
    excerpts = [quote_excerpt(name) for name in names]
    return ", ".join(excerpts[:_MAX_LISTED_COUNT]) + ", ..." * (len(excerpts) > _MAX_LISTED_COUNT)


def normalise_name(name: object) -> str:
    """Return the column name `name` in lower case, without surrounding spaces or `CATEGORY_SUFFIX`."""
    return str(name).strip().lower().removesuffix(CATEGORY_SUFFIX)


def find_true_index(mask: pa.Array) -> int:
    """Return the index of the first true entry of `mask`, or -1."""
    return pc.index(mask, True).as_py()


@dataclass(frozen=True, eq=False)
class Column:
    """One column.

    Attributes:
        name: The normalised name.
        values: The cells [rows], as text or in the type that a typed format gave them.
        source: The file, or the description of a DataFrame.
        row_numbers: Each cell's 1-based row in `source`, which also counts header and blank rows.
        delimiter: The delimiter of a text file.
        is_categorical: Whether the column is declared categorical.
    """

    name: str
    values: pa.Array
    source: str
    row_numbers: np.ndarray
    delimiter: str = ""
    is_categorical: bool = False

    @property
    def is_text(self) -> bool:
        return pa.types.is_large_string(self.values.type) or pa.types.is_string(self.values.type)

    @property
    def is_list(self) -> bool:
        return hasattr(self.values, "value_lengths")

    @cached_property
    def text(self) -> pa.Array:
        """The cells [rows] as text without surrounding spaces. A missing value is the empty string."""
        values = self.values
        try:
            if pa.types.is_boolean(values.type):
                values = pc.if_else(values, "True", "False")
            elif pa.types.is_floating(values.type) and _are_integers(values):
                values = values.cast(pa.int64(), safe=False)  # Large floats would print with an exponent.
            return pc.utf8_trim_whitespace(values.cast(pa.large_string()).fill_null(""))
        except pa.ArrowException as error:
            raise InputError(
                f"{self.source}: the column {quote_excerpt(self.name)} has the unsupported type "
                f"{quote_excerpt(values.type)}. Convert it, or use --set ignore_columns={self.name}."
            ) from error

    def create_error(self, index: int | np.integer, message: str) -> InputError:
        """Return an error that prefixes `message` with the source and the row of the cell at `index`."""
        return InputError(f"{self.source}, row {self.row_numbers[index]}: {message}")

    def quote_cell(self, index: int | np.integer) -> str:
        """Return an excerpt of the cell at `index`."""
        return quote_excerpt(self.values[int(index)].as_py())

    def take_rows(self, index: np.ndarray) -> Column:
        """Return the cells at `index` [rows]. A negative index gives an empty cell."""
        values = self.values.take(pa.array(index, mask=index < 0))
        return replace(self, values=values, row_numbers=self.row_numbers[index])


Table = dict[str, Column]


def _are_integers(values: pa.Array) -> bool:
    numbers = values.drop_null().to_numpy()
    return bool(((np.abs(numbers) < 2**63) & (numbers == np.round(numbers))).all())


def get_source(table: Table) -> str:
    """Return the source of the first column of `table`."""
    return next(iter(table.values())).source


def create_table(
    names: Iterable[object],
    arrays: Iterable[pa.Array],
    source: str,
    row_numbers: np.ndarray,
    delimiter: str = "",
) -> Table:
    """Return the columns by normalised name. As in pandas, an unnamed first column is `unnamed: 0`.

    Args:
        names: The header.
        arrays: The cells [rows] of each column.
        source: See `Column`.
        row_numbers: See `Column`.
        delimiter: See `Column`.
    """
    table: Table = {}
    for index, (header, values) in enumerate(zip(names, arrays, strict=True)):
        name = normalise_name(header) or ("" if index else "unnamed: 0")
        is_categorical = str(header).strip().lower().endswith(CATEGORY_SUFFIX)
        if pa.types.is_dictionary(values.type):
            values, is_categorical = values.dictionary_decode(), True
        if pa.types.is_floating(values.type):
            values = values.cast(pa.float64())
            values = pc.if_else(pc.is_nan(values), None, values)
        column = Column(name, values, source, row_numbers, delimiter, is_categorical)
        if name in table:
            raise InputError(f"{source}: two columns are named {quote_excerpt(name)}.")
        if (name and name != "unnamed: 0") or (not index and has_values(column)):
            table[name] = column
        elif has_values(column):
            raise InputError(f"{source}: column {index + 1} has values but no name.")
    if not table:
        raise InputError(f"{source} has no columns.")
    return table


def has_values(column: Column) -> bool:
    """Return whether `column` has a cell with a value."""
    if not column.is_text:
        return column.values.null_count < len(column.values)
    return bool(pc.max(pc.binary_length(column.text)).as_py())


def convert_dataframe(frame: Any, source: str) -> Table:
    """Return the columns of the pandas DataFrame `frame`, with its index if that has a name."""
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise InputError(f"{source} must be a pandas DataFrame, not {type(frame).__name__}.")
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    arrays = []
    for _, series in frame.items():
        try:
            values = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # The column mixes types.
            values = pa.array(series.map(str, na_action="ignore"), pa.large_string(), from_pandas=True)
        arrays.append(values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values)
    return create_table(frame.columns, arrays, source, np.arange(1, len(frame) + 1))
