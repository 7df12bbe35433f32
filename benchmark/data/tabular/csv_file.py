"""Read a CSV file into text columns, in any of the dialects that spreadsheets write."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from benchmark.data.features.column import normalise_name
from benchmark.data.features.numbers import may_contain
from decaf.errors import InputError

# In order of precedence: the cells of a tab-separated file often contain commas, but not the reverse.
DELIMITERS = "\t;|, "
MAX_HEADER_ROW = 50
_BLOCK_BYTES = 1 << 20


def _open_text(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A cell exceeds the csv module's size limit, so the line is not a header.
        return line.split(delimiter)


def _find_header(lines: list[str], known_names: Collection[str], source: str) -> tuple[int, str]:
    """Return the index of the header line, or of the first data line if there is none, and the delimiter."""
    rows = {delimiter: [_split_line(line, delimiter) for line in lines] for delimiter in DELIMITERS}
    indices = [index for index, line in enumerate(lines) if line.strip(DELIMITERS + '"\r\n')]
    if not indices:
        raise InputError(f"{source} is empty.")

    def count_known_names(index: int, delimiter: str) -> int:
        return len({normalise_name(cell) for cell in rows[delimiter][index]} & set(known_names))

    for index in indices:
        for delimiter in DELIMITERS.strip(" "):
            if count_known_names(index, delimiter) >= 2:
                return index, delimiter
    indices = [index for index in indices if not lines[index].startswith(("#", "%", "sep="))] or indices
    candidates = []
    for delimiter in DELIMITERS:
        [(width, line_count)] = Counter(len(rows[delimiter][i]) for i in reversed(indices)).most_common(1)
        if width > 1 and 2 * line_count >= len(indices):
            # A spreadsheet pads a title with empty cells.
            full_indices = [i for i in indices if len(row := rows[delimiter][i]) >= width and any(row[1:])]
            candidates += [(index, delimiter) for index in full_indices[:1]]
    return max(candidates, key=lambda candidate: count_known_names(*candidate), default=(indices[0], ","))


def read_csv(
    content: bytes, source: str, known_names: Collection[str]
) -> tuple[list[pa.Array], np.ndarray, str]:
    """Parse UTF-8 CSV, without its title lines and blank rows.

    Args:
        content: The file's bytes.
        source: The file's name in errors.
        known_names: Lower-case column names. The first line with two of them is the header. If no line has,
            the table starts at the first line that has as many cells as most others.

    Returns:
        The text columns [rows] with the header as first row, each row's 1-based number, and the delimiter.
    """
    try:
        lines = list(islice(_open_text(content), MAX_HEADER_ROW))
        header_index, delimiter = _find_header(lines, known_names, source)
        column_count = len(_split_line(lines[header_index], delimiter))
        start = len("".join(lines[:header_index]).encode()) + 3 * content.startswith(b"\xef\xbb\xbf")
        content = content[start:]
        columns = _read_regular_rows(content, delimiter, column_count)
        if columns is None:
            columns = _read_irregular_rows(content, delimiter, column_count, source, header_index)
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    row_indices = np.arange(len(columns[0]))
    blank_indices = row_indices
    for column in columns:
        cells = column if blank_indices is row_indices else column.take(blank_indices)
        is_blank = pc.equal(pc.utf8_trim_whitespace(cells), "")
        blank_indices = blank_indices[is_blank.to_numpy(zero_copy_only=False)]
    if len(blank_indices):
        row_indices = np.delete(row_indices, blank_indices)
        columns = [column.take(row_indices) for column in columns]
    return columns, row_indices + header_index + 1, delimiter


def _read_regular_rows(content: bytes, delimiter: str, column_count: int) -> list[pa.Array] | None:
    """Parse with PyArrow, or return None if a row needs the stricter quoting rules of the csv module."""
    names = list(map(str, range(column_count)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    if b'"' in content:
        has_padded_quote = b' "' in content and re.search(re.escape(delimiter.encode()) + b' +"', content)
        if has_padded_quote or any(may_contain(column, end) for column in columns for end in "\r\n"):
            return None
    return columns


def _read_irregular_rows(
    content: bytes, delimiter: str, column_count: int, source: str, header_index: int
) -> list[pa.Array]:
    """Parse rows of unequal length or with multi-line cells, and name the first invalid row."""
    rows = csv.reader(_open_text(content), delimiter=delimiter, skipinitialspace=True, strict=True)
    chunks: list[list[pa.Array]] = [[] for _ in range(column_count)]
    row_number = header_index

    def fit_row(cells: list[str]) -> list[str]:
        nonlocal row_number
        row_number += 1
        if not any(map(str.strip, cells)):
            return [""] * column_count
        if len(cells) < column_count or any(map(str.strip, cells[column_count:])):
            hint = f" Quote any value that contains {delimiter!r}." if len(cells) > column_count else ""
            raise InputError(
                f"{source}, row {row_number}: expected {column_count} cells, as in the header, "
                f"found {len(cells)}.{hint}"
            )
        return cells[:column_count]

    try:
        while batch := list(map(fit_row, islice(rows, 10_000))):
            for column_chunks, cells in zip(chunks, zip(*batch, strict=True), strict=True):
                column_chunks.append(pa.array(cells, pa.string()))
    except csv.Error as error:
        raise InputError(f"{source}, row {row_number + 1}: invalid quoting ({error}).") from error
    return [pa.concat_arrays(column_chunks) for column_chunks in chunks]
