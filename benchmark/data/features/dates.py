"""Recognise and parse dates."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmark.data.features.column import Column, quote_excerpt
from benchmark.data.features.numbers import matches_mostly

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|(19|20)\d\d-(0[1-9]|1[0-2])"
    rf"|(\d\d?\.?[- ])?{_MONTH}[- ](\d\d?(st|nd|rd|th)?,? )?(\d\d|\d{{4}})"
)
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\pZ?([ap]m|z|utc|gmt|[-+]\d\d(:?\d\d)?)?"
_DATE = rf"([a-z]+,? )?({_DAY})(,?[t ]+{_TIME})?"
_SERIAL_DAYS = 7_306, 73_051  # The years 1920 to 2100.


def is_date_column(column: Column) -> bool:
    """Return whether `column` holds dates, in any common spelling."""
    return pa.types.is_temporal(column.values.type) or (column.is_text and matches_mostly(column.text, _DATE))


def are_serial_dates(name: str, values: np.ndarray) -> bool:
    """Return whether the column `name` is named like a date, and its `values` [rows] are spreadsheet days."""
    is_date_name = re.search(r"(?<![a-z])(date|datetime|timestamp)(?![a-z])|_(at|on)$", name)
    return bool(
        is_date_name and _SERIAL_DAYS[0] <= np.nanmin(values) and np.nanmax(values) <= _SERIAL_DAYS[1]
    )


def parse_dates(column: Column) -> np.ndarray:
    """Return ISO 8601 dates as Unix seconds [rows], with NaN for empty cells. UTC is the default zone."""
    text = column.text.to_pandas()
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if len(indices := np.flatnonzero(dates.isna() & (text != ""))):
        raise column.create_error(
            indices[0],
            f"{column.quote_cell(indices[0])} in the column {quote_excerpt(column.name)} is not an ISO 8601 "
            "date. Write dates like 2025-01-31 or 2025-01-31 14:30:00.",
        )
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
