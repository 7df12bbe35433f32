"""Load a dataset by name or path."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmark.data import sources
from benchmark.data.catalog import (
    GRAPH_FILE_SUFFIXES,
    TABLE_SETTING_NAMES,
    DatasetSpec,
    find_dataset,
    resolve_data_directory,
)
from benchmark.data.dataset import Dataset
from benchmark.data.download import fetch_files
from benchmark.data.readers.elliptic import load_elliptic
from benchmark.data.readers.facebook import load_facebook
from benchmark.data.readers.npz import read_gnn_benchmark, read_heterophilous, read_user_npz
from benchmark.data.readers.ogb_nodes import read_ogb
from benchmark.data.readers.planetoid import read_planetoid
from benchmark.data.shifts import generate_shift_dataset
from benchmark.data.single_graph import SingleGraph
from benchmark.data.synthetic import SYNTHETIC_CONFIGS, generate_graph
from benchmark.data.user_graph import create_user_dataset
from decaf.errors import InputError


def load(
    name_or_path: str | os.PathLike[str],
    data_dir: str | os.PathLike[str] | None = None,
    settings: Mapping[str, object] | None = None,
) -> Dataset:
    """Read or generate a dataset, downloading the files that `data_dir` lacks.

    Args:
        name_or_path: A dataset name, a directory of tables, or an .npz, .graphml or .mat file.
        data_dir: The data directory. See `resolve_data_directory` for the default.
        settings: Dataset settings such as `inductive`, as values or strings.

    Raises:
        InputError: The name, a setting or a file is invalid.
        MissingData: A file that training needs is missing and could not be downloaded.
    """
    spec = find_dataset(name_or_path)
    data_dir = resolve_data_directory(data_dir)
    values: dict[str, Any] = spec.resolve_settings(settings or {})
    if spec.is_user_graph:
        return create_user_dataset(_read_user_graph(spec, values), spec.name, values)
    match spec.loader:
        case "facebook":
            return load_facebook(spec.name, data_dir, **values)
        case "elliptic":
            return load_elliptic(spec.name, data_dir)
        case "shift":
            return generate_shift_dataset(spec.name, **values)
    return load_single_graph(spec, data_dir).create_dataset(spec.name, **values)


def resolve_graph_path(spec: DatasetSpec, settings: Mapping[str, Any]) -> Path:
    """Return the path of the user's graph `spec`, or the only graph file of a directory without tables."""
    from benchmark.data.tabular.files import find_files

    path = Path(spec.name)
    graph_files = [file for file in path.glob("*") if file.suffix.lower() in GRAPH_FILE_SUFFIXES]
    return graph_files[0] if len(graph_files) == 1 and not find_files(path, settings) else path


def _read_user_graph(spec: DatasetSpec, settings: Mapping[str, Any]) -> SingleGraph:
    # The table readers import PyArrow and pandas, which built-in datasets do without.
    from benchmark.data.tabular.graph import build_graph
    from benchmark.data.tabular.reading import read_tables

    path = resolve_graph_path(spec, settings)
    if path.is_dir() or path.suffix.lower() != ".npz":
        return build_graph(read_tables(path, settings), settings)
    if names := [name for name in TABLE_SETTING_NAMES if name in settings]:
        raise InputError(f"Setting '{names[0]}' applies to tables, but {path} holds arrays.")
    return read_user_npz(path)


def load_single_graph(spec: DatasetSpec, data_dir: Path) -> SingleGraph:
    """Read or generate the graph of `spec`, which must be a built-in single-graph dataset."""
    match spec.loader:
        case "synthetic":
            return generate_graph(SYNTHETIC_CONFIGS[spec.name])
        case "ogb":
            return read_ogb(spec.name, data_dir)
    return _load_published_graph(spec.name, data_dir)


def _load_published_graph(name: str, data_dir: Path) -> SingleGraph:
    files = sources.GRAPH_FILES[name]
    paths = fetch_files(files, data_dir)
    if name in ("cora", "citeseer"):
        graph = read_planetoid(paths, [file.sha256 for file in files])
    elif name in ("amazon-photo", "coauthor-cs"):
        graph = read_gnn_benchmark(paths[0])
    else:
        graph = read_heterophilous(paths[0])
    sources.check_counts(graph.counts, sources.GRAPH_COUNTS[name], paths[0])
    return graph
