"""The feature encoder: statistics and vocabularies fitted to the training nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmark.data.features import numbers, parsing
from benchmark.data.features.categories import normalise_category
from benchmark.data.features.column import Column, Table, convert_dataframe, get_source, quote_names
from benchmark.data.features.parsing import NUMERIC_TYPES, ParsedColumn
from benchmark.data.features.structure import STRUCTURAL_FEATURE_NAMES
from decaf.errors import InputError


@dataclass(frozen=True)
class ColumnEncoding:
    """How one column is encoded.

    Attributes:
        name: The column's name.
        type: See `ParsedColumn`.
        width: The number of features.
        categories: The category of each indicator.
    """

    name: str
    type: str
    width: int
    categories: Sequence[str] = ()

    @property
    def feature_names(self) -> Sequence[str]:
        if self.type == parsing.VECTOR:
            return [f"{self.name}[{index}]" for index in range(self.width)]
        if self.type == parsing.STRUCTURE:
            return STRUCTURAL_FEATURE_NAMES
        if self.type == parsing.NUMBER:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories]

    def parse_column(self, column: Column, decimal_mark: str) -> ParsedColumn:
        """Parse `column` as the type that it had in training."""
        if self.type == parsing.NUMBER:
            return ParsedColumn(self.name, self.type, numbers.parse_numbers(column, decimal_mark)[:, None])
        if self.type == parsing.CATEGORY:
            padded_codes = [text for text in self.categories if text.isdigit() and text[0] == "0" != text]
            if padded_codes and not column.is_text and column.values.null_count < len(column.values):
                raise InputError(
                    f"{column.source}: the column '{self.name}' is numeric, but its categories have leading "
                    f"zeros ({quote_names(padded_codes[:1])}). Provide it as text."
                )
            return parsing.parse_categories(column)
        elements, lengths = numbers.parse_lists(column)
        if self.type == parsing.INDEX_LIST:
            return parsing.convert_index_lists(self.name, elements, lengths)
        matrix = numbers.reshape_vectors(column, elements, lengths, self.width)
        return ParsedColumn(self.name, self.type, matrix)

    def encode_indicators(self, column: ParsedColumn) -> sp.csr_array:
        """Return float32 indicators [nodes, width]. A category that training lacked gets none."""
        index_by_key = {normalise_category(text): index for index, text in enumerate(self.categories)}
        indices = np.array([index_by_key.get(normalise_category(c), -1) for c in column.categories], int)
        codes = np.flatnonzero(indices >= 0)
        entries = np.ones(len(codes), np.float32), (codes, indices[codes])
        return column.values @ sp.csr_array(entries, shape=(len(indices), self.width))


@dataclass(frozen=True, eq=False)
class FeatureEncoder:
    """Encodes a table of nodes as features: the standardised numbers, then the indicators.

    Attributes:
        encodings: One entry per source column, the numeric ones first.
        statistics: The fill value, offset and scale [3, numeric features].
        key_columns: The training tables' column names for the roles `id`, `source` and `target`.
    """

    encodings: tuple[ColumnEncoding, ...]
    statistics: np.ndarray
    key_columns: dict[str, str]

    @classmethod
    def fit(
        cls, columns: Sequence[ParsedColumn], train_index: np.ndarray, key_columns: Mapping[str, str]
    ) -> FeatureEncoder:
        """Fit an encoder to the rows `train_index` of `columns`, which has the numeric ones first."""
        encodings, statistics = [], []
        for column in columns:
            train_values = column.values[train_index]
            if column.type in NUMERIC_TYPES:
                statistics += [_fit_statistics(values) for values in np.ascontiguousarray(train_values.T)]
                encodings.append(ColumnEncoding(column.name, column.type, train_values.shape[1]))
            else:
                categories = [column.categories[code] for code in np.flatnonzero(train_values.sum(axis=0))]
                encodings.append(ColumnEncoding(column.name, column.type, len(categories), categories))
        return cls(tuple(encodings), np.array(statistics, float).reshape(-1, 3).T.copy(), dict(key_columns))

    @property
    def id_column(self) -> str:
        return self.key_columns["id"]

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns that `transform` needs."""
        return tuple(encoding.name for encoding in self.encodings if encoding.type != parsing.STRUCTURE)

    @property
    def feature_columns(self) -> tuple[str, ...]:
        """The source column of each feature."""
        return tuple(encoding.name for encoding in self.encodings for _ in range(encoding.width))

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each feature, such as `amount`, `channel=web` or `embedding[3]`."""
        return tuple(name for encoding in self.encodings for name in encoding.feature_names)

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return a JSON-serialisable header and plain arrays, which `from_state` accepts."""
        header = {"encodings": [asdict(entry) for entry in self.encodings], "key_columns": self.key_columns}
        return header, {"statistics": self.statistics}

    @classmethod
    def from_state(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> FeatureEncoder:
        """Restore an encoder from the output of `to_state`."""
        try:
            encodings = tuple(ColumnEncoding(**entry) for entry in header["encodings"])
            width = sum(encoding.width for encoding in encodings if encoding.type in NUMERIC_TYPES)
            return cls(encodings, arrays["statistics"].reshape(3, width), dict(header["key_columns"]))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The stored feature encoder is invalid: {error!r}.") from error

    def transform(self, nodes: Any, adjacency: sp.csr_array | None = None) -> np.ndarray | sp.csr_array:
        """Return float32 features [nodes, features].

        Args:
            nodes: A pandas DataFrame with `column_names` in any order. Other columns are ignored.
            adjacency: The graph [nodes, nodes]. Only structural features need it.

        Raises:
            InputError: A column is missing, or a cell does not have its column's type.
        """
        return self.transform_table(convert_dataframe(nodes, "The nodes DataFrame"), adjacency)

    def transform_table(self, table: Table, adjacency: sp.csr_array | None) -> np.ndarray | sp.csr_array:
        """Return the result of `transform` for `table`."""
        if missing_names := [name for name in self.column_names if name not in table]:
            raise InputError(
                f"{get_source(table)} has no column {quote_names(missing_names)}, which the model was "
                f"trained on. Its columns are {quote_names(table)}."
            )
        if not self.column_names:
            if adjacency is None:
                raise InputError("The encoder computes structural features, so 'adjacency' is required.")
            return self.encode_columns([parsing.create_structure_column(adjacency)])
        marks = numbers.detect_decimal_marks(
            table[e.name] for e in self.encodings if e.type == parsing.NUMBER
        )
        return self.encode_columns(
            [e.parse_column(table[e.name], marks.get(table[e.name].source, ".")) for e in self.encodings]
        )

    def encode_columns(self, columns: Sequence[ParsedColumn]) -> np.ndarray | sp.csr_array:
        """Return float32 features [nodes, features] from one parsed column for each of `encodings`."""
        transposed = np.empty((self.statistics.shape[1], columns[0].values.shape[0]), np.float32)
        numeric_values = (values for c in columns if c.type in NUMERIC_TYPES for values in c.values.T)
        for output, values, statistics in zip(transposed, numeric_values, self.statistics.T, strict=True):
            fill_value, offset, scale = statistics
            with np.errstate(over="ignore"):
                output[:] = (np.where(np.isnan(values), fill_value, values) - offset) / scale + 0.0
        if len(indices := np.flatnonzero(np.isinf(transposed).any(axis=1))):
            name = self.feature_names[indices[0]]
            raise InputError(
                f"A value of '{name}' is so far from the training mean that it overflows float32."
            )
        blocks = [
            encoding.encode_indicators(column)
            for encoding, column in zip(self.encodings, columns, strict=True)
            if encoding.type not in NUMERIC_TYPES
        ]
        if not blocks:
            return np.ascontiguousarray(transposed.T)
        return sp.hstack([sp.csr_array(transposed.T), *blocks], format="csr")


def _fit_statistics(values: np.ndarray) -> tuple[float, float, float]:
    """Return the fill value, offset and scale for the training `values` [nodes] of one feature."""
    values = values[~np.isnan(values)]
    if not len(values) or values.min() == values.max():
        return 0, 0, np.inf  # A feature that is constant in training has no learnable weight.
    if ((values == 0) | (values == 1)).all():
        return values.mean(), 0, 1  # Standardising would make sparse indicators dense, and rare ones large.
    return values.mean(), values.mean(), values.std()
