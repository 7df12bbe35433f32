"""Read files that may be stored as plain or compressed files."""

from __future__ import annotations

import bz2
import gzip
import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, cast

# What reading a missing, truncated or corrupt compressed file raises.
READ_ERRORS = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
COMPRESSION_SUFFIXES = (".zip", *_OPENERS)


def find_archive_member(archive: zipfile.ZipFile, file_name: str) -> str:
    """Return the path of the member of `archive` that is named `file_name`, in any directory."""
    for member in archive.namelist():
        if PurePosixPath(member).name == file_name:
            return member
    raise FileNotFoundError(f"the archive has no member named {file_name!r}")


@contextmanager
def open_decompressed(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open `path` for binary reading. For `NAME` plus a compression suffix, yield the content of `NAME`."""
    if path.suffix.lower() == ".zip":
        with (
            zipfile.ZipFile(path) as archive,
            archive.open(find_archive_member(archive, path.stem)) as member,
        ):
            yield cast(io.BufferedIOBase, member)
    else:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the decompressed content of `path`."""
    with open_decompressed(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
