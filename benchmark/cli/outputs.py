"""Checks, before any work, that a command's output files can be written and replace none of its inputs."""

from __future__ import annotations

import os
import unicodedata
import zipfile
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path

from benchmark.data.catalog import DatasetSpec, resolve_data_directory
from benchmark.data.predictions import LEADING_COLUMNS
from benchmark.experiment.methods import is_method_file
from decaf.errors import InputError

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_PREDICTIONS_HEADER = ",".join([*LEADING_COLUMNS, ""]).encode()


def check_output_paths(outputs: Mapping[str, Path | None], input_paths: Iterable[Path]) -> None:
    """Raise `InputError` if an output is not writable, or is the same file as an input or another output.

    Args:
        outputs: The path of each option, or None if it was not given.
        input_paths: The files that the command reads.
    """
    paths = {option: path for option, path in outputs.items() if path is not None}
    if not paths:
        return
    for input_path in input_paths:
        for option, path in paths.items():
            if _is_same_file(path, input_path):
                raise InputError(f"{option} {path} would overwrite the input {input_path}.")
    for first, second in combinations(paths, 2):
        if _is_same_file(paths[first], paths[second]):
            raise InputError(f"{first} and {second} name the same file, {paths[second]}.")
    for option, path in paths.items():
        if is_method_file(path.resolve().name) and path.exists():
            raise InputError(f"{option} {path} would overwrite Python source, which a method may import.")
        directory = (path.resolve() if path.is_symlink() else path).parent
        if not path.exists() and not directory.is_dir():
            raise InputError(f"Cannot write {option} {path}: there is no directory {directory}.")
        if not os.access(path if path.exists() else directory, os.W_OK):
            raise InputError(f"Cannot write {option} {path}: permission denied.")


def list_dataset_files(
    spec: DatasetSpec, settings: Mapping[str, object], data_directory: Path | None
) -> Iterable[Path]:
    """Yield the files that reading the dataset `spec` may open.

    In a user's directory, that is every file but the outputs of earlier commands.

    Args:
        settings: Those named `*_file` may select files elsewhere.
        data_directory: The directory of the built-in datasets; None for the default.
    """
    path = Path(spec.name)
    if not path.is_absolute():
        yield from resolve_data_directory(data_directory).rglob("*")
    elif path.is_dir():
        yield from (entry for entry in path.iterdir() if entry.is_file() and not _is_earlier_output(entry))
        yield from (path / str(value) for key, value in settings.items() if key.lower().endswith("_file"))
    else:
        yield path


def list_source_files(names: Iterable[str | None]) -> Iterable[Path]:
    """Yield those of `names` that are Python files, and the neighbouring modules that they can import."""
    for name in names:
        if name and is_method_file(name):
            yield Path(name)
            yield from Path(name).resolve().parent.glob("*.py")


def _is_earlier_output(path: Path) -> bool:
    if path.suffix.lower() in PLOT_SUFFIXES:
        return True
    if not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(len(_PREDICTIONS_HEADER) + 3)
    if start.startswith((_PREDICTIONS_HEADER + b"p_", _PREDICTIONS_HEADER + b'"p_')):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _is_same_file(first: Path, second: Path) -> bool:
    """Return whether the paths are links to one file, or would be one file where letter case is ignored."""
    if first.exists() and second.exists() and first.samefile(second):
        return True
    return not _list_spellings(first).isdisjoint(_list_spellings(second))


def _list_spellings(path: Path) -> set[tuple[Path, str]]:
    aliases = (path.parent.resolve() / path.name, path.resolve())
    return {(alias.parent, unicodedata.normalize("NFC", alias.name).casefold()) for alias in aliases}
