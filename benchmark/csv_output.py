"""The writer of every CSV file, which keeps text from being evaluated by a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

# A signed number, such as the label -1, is not a formula.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)([\t\r]|\s*[=+\-@])", re.ASCII)


def write_csv_rows(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Write `rows` to `file`, with an apostrophe before each string that a spreadsheet would evaluate.

    Args:
        file: A text file, opened with `newline=""`.
        rows: The header and the data rows. None becomes an empty field.
    """
    csv.writer(file, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
