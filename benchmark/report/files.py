"""Output of a report's files."""

import csv
import hashlib
import io
from collections.abc import Mapping
from pathlib import Path

from decaf.files import write_atomically

_CELL_COLUMNS = ("dataset", "test", "backbone", "method", "variant")


def write_file(path: Path, content: str | bytes) -> None:
    """Replace `path` with `content` atomically, creating its directory if necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def replace_table_files(directory: Path, files: Mapping[str, str], csv_name: str) -> Path | None:
    """Write a table's files, after a backup of the existing ones if they have scores that `files` lack.

    Args:
        directory: The output directory.
        files: The new content, by path in `directory`.
        csv_name: The key of `files` whose rows are all the cells.

    Returns:
        The directory of the backup, or None if none was needed.
    """
    previous_files = {name: path.read_bytes() for name in files if (path := directory / name).exists()}
    backup_directory = None
    if _loses_scores(previous_files.get(csv_name, b""), files[csv_name]):
        digest = hashlib.sha256(b"".join(previous_files.values())).hexdigest()[:8]
        backup_directory = directory / "backups" / f"{Path(csv_name).stem}-{digest}"
        for name, previous_content in previous_files.items():
            write_file(backup_directory / name, previous_content)
    for name, content in files.items():
        write_file(directory / name, content)
    return backup_directory


def _loses_scores(previous_csv: bytes, new_csv: str) -> bool:
    try:
        previous_counts = _read_seed_counts(previous_csv.decode())
    except (ValueError, KeyError, TypeError, csv.Error):  # Edited by hand, so its content is unknown.
        return True
    new_counts = _read_seed_counts(new_csv)
    return any(count > new_counts.get(cell, 0) for cell, count in previous_counts.items())


def _read_seed_counts(text: str) -> dict[tuple[str, ...], int]:
    rows = csv.DictReader(io.StringIO(text))
    return {tuple(row[column] for column in _CELL_COLUMNS): int(row["seeds"]) for row in rows}
