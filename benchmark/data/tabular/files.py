"""Find the files of a graph's directory, and read each into a table."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml

from benchmark.data import limits
from benchmark.data.compression import COMPRESSION_SUFFIXES, READ_ERRORS, open_decompressed
from benchmark.data.features.column import (
    Column,
    Table,
    convert_dataframe,
    create_table,
    normalise_name,
    quote_names,
)
from benchmark.data.features.numbers import try_parse_numbers
from benchmark.data.tabular.csv_file import read_csv
from decaf.errors import InputError

_PARQUET_SUFFIXES = (".parquet", ".pq")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".edges", ".edgelist", ".cites", ".content", *_PARQUET_SUFFIXES)
_FEATURE_SUFFIXES = (".json", ".npy")
# For each role, in order of precedence: a pattern within a file's name, and the standard whole stems.
_FILE_PATTERNS = {
    "edges": (r"(?<![a-z])(edge|links|cites)|edge(s|list)", "edges"),
    "split": (r"split|mask", r"splits?|split_masks"),
    "nodes": (r"feature.*label|\.content", "nodes"),
    "features": (r"feat", r"(node_)?features"),
    "labels": (r"label|target|classes", r"(node_)?(labels|targets)"),
}
_NODES_PATTERN = r"node|vertices"
# Beside a file named "nodes", names such as predicted_labels or feature_importance are not inputs.
_SIDE_FILE_PATTERN = r"(feat|feature|split|mask)s?$|^split_masks"
_CHUNK_BYTES = 1 << 26


def _split_name(path: Path) -> tuple[str, str]:
    """Return the lower-case stem and format suffix of `path`, without a compression suffix."""
    name = Path(path.name.lower())
    name = Path(name.stem) if name.suffix in COMPRESSION_SUFFIXES else name
    return name.stem, name.suffix


def _get_role(path: Path) -> str | None:
    stem, suffix = _split_name(path)
    if stem.startswith((".", "~")) or not path.is_file():
        return None
    role = next((r for r, (pattern, _) in _FILE_PATTERNS.items() if re.search(pattern, stem + suffix)), None)
    if suffix in _TABLE_SUFFIXES:
        return role or ("nodes" if re.search(_NODES_PATTERN, stem) else None)
    return role if role == "features" and suffix in _FEATURE_SUFFIXES else None


def find_files(directory: Path, settings: Mapping[str, str]) -> dict[str, Path]:
    """Return the files of `directory` by role: `edges`, `nodes`, `features`, `labels` and `split`.

    Args:
        directory: The graph's directory.
        settings: `ROLE_file` selects a file, or none if it is empty.

    Raises:
        InputError: Several files fit one role, or a selected file does not exist.
    """
    roles = {path: _get_role(path) for path in sorted(directory.glob("*"))}
    has_nodes_file = any(role and _split_name(path)[0] == "nodes" for path, role in roles.items())
    selected_paths = [directory / value for key, value in settings.items() if key.endswith("_file")]
    files = {}
    for role, (_, standard_stems) in _FILE_PATTERNS.items():
        setting = f"{role}_file"
        if setting in settings:
            paths = [directory / settings[setting]] if settings[setting] else []
            if paths and not paths[0].is_file():
                raise InputError(f"There is no file {paths[0]}, which '{setting}' names.")
        else:
            paths = [path for path in roles if roles[path] == role and path not in selected_paths]
            standard_paths = [path for path in paths if re.fullmatch(standard_stems, _split_name(path)[0])]
            if has_nodes_file and role != "edges":
                paths = [path for path in paths if re.search(_SIDE_FILE_PATTERN, _split_name(path)[0])]
            paths = standard_paths or paths
        if len(paths) > 1:
            raise InputError(
                f"{directory} has several {role} files: {quote_names(path.name for path in paths)}. "
                f"Select one with --set {setting}=NAME."
            )
        if paths:
            files[role] = paths[0]
    return files


def _read_bytes(path: Path) -> bytes:
    if path.suffix.lower() not in COMPRESSION_SUFFIXES:
        return path.read_bytes()
    chunks, byte_count = [], 0
    with open_decompressed(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            chunks.append(chunk)
            byte_count += len(chunk)
            limits.check_limit(limits.MAX_FILE_BYTES, byte_count, "bytes or more when decompressed", path)
    return b"".join(chunks)


def read_table(path: Path, known_names: Collection[str], is_edge_list: bool = False) -> Table:
    """Read a CSV or Parquet table, or JSON or .npy features as the column `features`.

    Args:
        path: The file. CSV and JSON may be compressed.
        known_names: Column names that identify a CSV header.
        is_edge_list: Whether a CSV file may lack a header. Its columns are then named "1", "2", ..., and
            include the first row, unless that has two of `known_names`.
    """
    suffix = _split_name(path)[1]
    try:
        limits.check_limit(limits.MAX_FILE_BYTES, path.stat().st_size, "bytes", path)
        if suffix in _PARQUET_SUFFIXES:
            import pandas as pd

            return convert_dataframe(pd.read_parquet(path, dtype_backend="numpy_nullable"), str(path))
        if suffix == ".npy":
            return _convert_matrix(np.load(path, allow_pickle=False), str(path))
        if suffix == ".json":
            return _convert_json(json.loads(_read_bytes(path)), str(path))
        return _convert_csv(_read_bytes(path), str(path), known_names, is_edge_list)
    except InputError:
        raise
    except (*READ_ERRORS, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {str(error)[:200]}") from error


def _convert_csv(content: bytes, source: str, known_names: Collection[str], is_edge_list: bool) -> Table:
    arrays, row_numbers, delimiter = read_csv(content, source, known_names)
    header = [array[0].as_py() for array in arrays]
    known_header_names = {normalise_name(name) for name in header} & set(known_names)
    if is_edge_list and len(known_header_names) < 2:
        return create_table(range(1, len(header) + 1), arrays, source, row_numbers, delimiter)
    if not known_header_names:
        cells = [Column("", array[:1], source, row_numbers) for array in arrays]
        numbers = [try_parse_numbers(cell) for cell in cells if cell.text[0].as_py()]
        values = [number[0] for number in numbers if number is not None]
        if 2 * len(values) >= len(numbers) and values != list(range(max(len(values), 2))):
            raise InputError(
                f"{source}, row {row_numbers[0]}: the header is absent; the table starts with "
                f"{quote_names(header[:3])}. Add a first line that names every column, with 'id' for the "
                "node ids and 'label' for the classes."
            )
    return create_table(header, [array[1:] for array in arrays], source, row_numbers[1:], delimiter)


def _convert_matrix(matrix: np.ndarray, source: str) -> Table:
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{source} must be numeric [nodes, features], not {matrix.dtype} {list(matrix.shape)}."
        )
    lists = pa.FixedSizeListArray.from_arrays(matrix.astype(np.float64).ravel(), matrix.shape[1])
    return create_table(["features"], [lists], source, np.arange(1, len(matrix) + 1))


def _convert_json(content: object, source: str) -> Table:
    if not isinstance(content, dict) or not all(isinstance(value, list) for value in content.values()):
        raise InputError(f"{source} must be a JSON object that maps each node id to a list of numbers.")
    arrays = pa.array(list(content), pa.string()), pa.array(list(content.values()), pa.list_(pa.float64()))
    return create_table(["id", "features"], arrays, source, np.arange(1, len(content) + 1))


def mark_declared_categories(table: Table, directory: Path) -> Table:
    """Return `table` with the columns that GraphLand's info.yaml in `directory` declares as categorical."""
    path = directory / "info.yaml"
    try:
        info = yaml.safe_load(path.read_bytes()) if path.is_file() else None
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {str(error)[:200]}") from error
    names = info.get("categorical_features_names") if isinstance(info, dict) else None
    declared_names = table.keys() & map(normalise_name, names if isinstance(names, list) else ())
    return table | {name: replace(table[name], is_categorical=True) for name in declared_names}
