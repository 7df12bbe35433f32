"""Size limits for a user's graph. Full-batch training runs out of memory well below them."""

from pathlib import Path

from decaf.errors import InputError
from decaf.graph import MAX_CLASS_COUNT

MAX_FILE_BYTES = 2_000_000_000
MAX_NODES = 20_000_000
MAX_CLASSES = MAX_CLASS_COUNT


def check_limit(limit: int, count: int, unit: str, source: Path | str) -> None:
    """Raise an `InputError` if `count`, the number of `unit` in `source`, exceeds `limit`."""
    if count > limit:
        raise InputError(f"{source} has {count:,} {unit}; the limit is {limit:,}.")
