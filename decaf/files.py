"""Atomic file replacement."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted otherwise.

    The name is random, since processes on several machines may write the same `path` at once.
    """
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def open_output_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that a user named, so that it changes only if the block succeeds.

    A symbolic link is followed, and an existing file keeps its permissions. A pipe, a device or an open file
    descriptor cannot be replaced, and is written directly.
    """
    if path.exists() and (not path.is_file() or str(path).startswith(("/dev/std", "/dev/fd/"))):
        with path.open("ab") as file:
            yield file
        return
    with write_atomically(path.resolve()) as temporary_path, temporary_path.open("wb") as file:
        if path.exists():
            shutil.copymode(path, temporary_path)
        yield file
