"""Parse numbers and vectors. An ambiguous number is an error."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmark.data.features.column import CATEGORY_SUFFIX, Column, find_true_index, quote_excerpt

MISSING_VALUE_TEXTS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
# Any way that a spreadsheet may format a number: 12%, $1,200, (3.5), 1 234,5.
_FORMATTED_NUMBER = (
    r"[-+−(\s$€£¥]*(\d+([.,'’\pZ]\d{2,3})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?[-\pZ%)$€£¥]*|[-+]?inf(inity)?"
)
_GROUPED_NUMBER = r"[-+]?(\d{1,3}([, ]\d{3})+([.,]\d+)?|\d+,\d+)"
_ELEMENT = rf"({_NUMBER}|nan|-?inf|\.\.\.)"
_VECTOR = rf"(tensor\(|array\()?[\[({{]\s*({_ELEMENT}[,;\s]*)*[\])}}]\)?|{_ELEMENT}([,;|\s]+{_ELEMENT})+"
_SAMPLE_SIZE = 1000


def match_cells(text: pa.Array, pattern: str) -> pa.Array:
    """Return whether each cell of `text` matches the whole regular expression `pattern`, in any case."""
    return pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)


def may_contain(text: pa.Array, substring: str) -> bool:
    """Return False if no cell of `text` contains `substring`. This is far faster than a match per cell."""
    buffer = text.buffers()[2]
    return buffer is not None and substring.encode() in buffer.to_pybytes()


def detect_decimal_marks(columns: Iterable[Column]) -> dict[str, str]:
    """Return each source's decimal mark: that of its first number in which it cannot separate thousands.

    If no number is conclusive, the mark is "," for the delimiter ";", and otherwise ".".
    """
    defaults: dict[str, str] = {}
    marks: dict[str, str] = {}
    for column in columns:
        defaults[column.source] = "," if column.delimiter == ";" else "."
        if column.source in marks or column.is_categorical or not column.is_text:
            continue
        if may_contain(column.values, ".") or may_contain(column.values, ","):
            has_mark = match_cells(column.text, r"[-+−]?\d*[.,]\d+(e[-+]?\d+)?")
            is_ambiguous = match_cells(column.text, r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
            if (index := find_true_index(pc.and_not(has_mark, is_ambiguous))) >= 0:
                marks[column.source] = "," if "," in column.text[index].as_py() else "."
    return defaults | marks


def _normalise_numbers(column: Column, decimal_mark: str) -> pa.Array:
    """Return the cells in the syntax of a float literal, or null if missing. Invalid cells stay invalid."""
    text = pc.replace_substring(pc.utf8_lower(column.text), "−", "-")
    if decimal_mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    for word, digit in (("true", "1"), ("false", "0")):
        text = pc.if_else(pc.equal(text, word), digit, text)
    return pc.if_else(pc.is_in(text, pa.array(["", *MISSING_VALUE_TEXTS])), None, text)


def try_cast(values: pa.Array, number_type: pa.DataType) -> np.ndarray | None:
    """Return `values` as `number_type`, or None if a cell is not such a number."""
    try:
        values[:_SAMPLE_SIZE].cast(number_type, safe=False)  # A cast is slow for each cell that fails.
        return values.cast(number_type, safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return None


def try_parse_numbers(column: Column, decimal_mark: str = ".") -> np.ndarray | None:
    """Return the float64 values [rows], with NaN for missing ones, or None unless all are plain numbers.

    Booleans are 0 and 1.
    """
    cells, values = column.values, None
    if column.is_text and pc.min(pc.binary_length(cells)).as_py() == 0:
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if not column.is_text or decimal_mark == ".":
        values = try_cast(cells, pa.float64())
    if values is None and column.is_text:
        sample = replace(column, values=cells[:_SAMPLE_SIZE])
        if try_cast(_normalise_numbers(sample, decimal_mark), pa.float64()) is not None:
            values = try_cast(_normalise_numbers(column, decimal_mark), pa.float64())
    if values is not None:
        _check_finite(column, values)
    return values


def parse_numbers(column: Column, decimal_mark: str = ".") -> np.ndarray:
    """Return the values [rows] as `try_parse_numbers` does, or raise an error that names an invalid cell."""
    if (values := try_parse_numbers(column, decimal_mark)) is not None:
        return values
    index = max(0, find_true_index(pc.invert(match_cells(_normalise_numbers(column, decimal_mark), _NUMBER))))
    raise column.create_error(
        index,
        f"{column.quote_cell(index)} in the numeric column {quote_excerpt(column.name)} is not a plain "
        f"number. Write numbers like 1234{decimal_mark}5, with no thousands separator or unit, and leave a "
        f"missing value empty. If the column is categorical, name it '{column.name}{CATEGORY_SUFFIX}'.",
    )


def _check_finite(column: Column, values: np.ndarray) -> None:
    if len(indices := np.flatnonzero(np.abs(values) > _FLOAT32_MAX)):
        cell, name = column.quote_cell(indices[0]), quote_excerpt(column.name)
        raise column.create_error(indices[0], f"{cell} in column {name} is infinite in float32.")


def matches_mostly(text: pa.Array, pattern: str) -> bool:
    """Return whether most non-empty cells of `text`, or most of its distinct values, match `pattern`."""
    counts = pc.value_counts(text.filter(pc.not_equal(text, "")))
    is_match = match_cells(counts.field("values"), pattern).to_numpy(zero_copy_only=False)
    if not is_match.any():
        return False
    return bool(max(is_match.mean(), np.average(is_match, weights=counts.field("counts").to_numpy())) > 0.5)


def is_mostly_numeric(column: Column) -> bool:
    """Return whether `column` mostly holds numbers, in any format."""
    return matches_mostly(column.text, _FORMATTED_NUMBER)


def is_vector_column(column: Column) -> bool:
    """Return whether the cells are lists of numbers, and not numbers with thousands separators."""
    if column.is_list:
        return True
    if not matches_mostly(column.text, _VECTOR):
        return False
    is_vector = pc.and_not(match_cells(column.text, _VECTOR), match_cells(column.text, _GROUPED_NUMBER))
    return find_true_index(is_vector) >= 0


def parse_lists(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated float64 elements of a column of lists, and each list's length [rows]."""
    lists = column.values
    if not column.is_list:
        text = pc.replace_substring_regex(column.text, r"^(tensor|array)\(", "", max_replacements=1)
        text = pc.utf8_trim(text, "[](){} \t\r\n")
        for separator in ",;|":
            text = pc.replace_substring(text, separator, " ")
        lists = pc.ascii_split_whitespace(pc.if_else(pc.equal(text, ""), None, text))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(lengths)), lengths)
    elements = Column(column.name, lists.flatten(), column.source, column.row_numbers[rows])
    return parse_numbers(elements), lengths


def reshape_vectors(column: Column, elements: np.ndarray, lengths: np.ndarray, width: int) -> np.ndarray:
    """Return the output of `parse_lists` as a matrix [rows, width], with NaN for empty cells."""
    if len(indices := np.flatnonzero((lengths != width) & (lengths != 0))):
        raise column.create_error(
            indices[0],
            f"expected {width} numbers in the column {quote_excerpt(column.name)}, "
            f"found {lengths[indices[0]]}.",
        )
    matrix = np.full((len(lengths), width), np.nan)
    matrix[lengths != 0] = elements.reshape(-1, width)
    return matrix
