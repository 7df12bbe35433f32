"""Map text to category codes, whatever its spelling."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

EMPTY_CODE = -1
_FLOAT_LITERAL = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+|([.,][0-9]+)?e[-+][0-9]+)", re.I)
_ASCII_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")


def normalise_unicode(text: str) -> str:
    """Return `text` in Unicode NFC, with ASCII spaces and minus signs."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("−", "-")


def normalise_text(text: str) -> str:
    """Return `text` with normalised Unicode, and with `1.0` as `1` and `TRUE` as `True`."""
    text = normalise_unicode(text)
    if _FLOAT_LITERAL.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return text.capitalize() if text.lower() in ("true", "false") else text


def normalise_category(text: str) -> str:
    """Return the key under which spellings of the category `text` are equal."""
    return normalise_text(unicodedata.normalize("NFKC", text)).translate(_ASCII_PUNCTUATION).casefold()


def get_natural_sort_key(text: str) -> tuple[list[str | tuple[int, str]], str]:
    """Return a key that sorts 'class 9' before 'class 10'."""
    tokens = re.split(r"([0-9]+)", text)
    return [(len(t.lstrip("0")), t.lstrip("0")) if i % 2 else t for i, t in enumerate(tokens)], text


def encode_categories(
    text: pa.Array, get_key: Callable[[str], str] = normalise_category
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the codes [rows] of `text` [rows], and each code's first spelling, in natural order.

    Args:
        text: The cells. An empty one gets `EMPTY_CODE`.
        get_key: Cells with equal keys share a code.
    """
    encoded = pc.dictionary_encode(text)
    spellings = encoded.dictionary.to_pylist()
    keys = [get_key(spelling) for spelling in spellings]
    spelling_by_key = dict(zip(reversed(keys), reversed(spellings), strict=True))
    sorted_keys = sorted(filter(None, spelling_by_key), key=get_natural_sort_key)
    code_by_key = {key: code for code, key in enumerate(sorted_keys)} | {"": EMPTY_CODE}
    codes = np.array([code_by_key[key] for key in keys], np.int64)[encoded.indices.to_numpy()]
    return codes, tuple(normalise_text(spelling_by_key[key]) for key in sorted_keys)


def is_mostly_unique(counts: np.ndarray) -> bool:
    """Return whether most cells have a value of their own, given each value's cell count [values]."""
    return bool(2 * (counts == 1).sum() > counts.sum())
