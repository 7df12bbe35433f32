"""Elliptic (Weber et al., 2019): Bitcoin transactions in 49 time steps, each of which is a graph."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmark.data import catalog, sources
from benchmark.data.compression import READ_ERRORS, open_decompressed
from benchmark.data.dataset import UNLABELLED, Dataset, create_multi_graph_dataset, select_labelled_nodes
from benchmark.data.download import fetch_files
from decaf.errors import InputError
from decaf.files import write_atomically
from decaf.graph import Graph, LabelledNodes

CLASS_NAMES = ("licit", "illicit")
CACHE_FORMAT = 2
_LABELS = {"2": 0, "1": 1, "unknown": UNLABELLED}


class Transactions(NamedTuple):
    """Features `x` [nodes, 165], time `steps` [nodes], `labels` [nodes] and `edges` [2, edges]."""

    x: np.ndarray
    steps: np.ndarray
    labels: np.ndarray
    edges: np.ndarray


def _read_rows(path: Path, fields: list[tuple], header_line_count: int) -> np.ndarray:
    try:
        with open_decompressed(path) as file:
            return np.loadtxt(file, np.dtype(fields), delimiter=",", skiprows=header_line_count, ndmin=1)
    except READ_ERRORS as error:
        raise InputError(f"{path} is not in Elliptic's format: {error}") from error


def read_transactions(features_path: Path, edges_path: Path, classes_path: Path) -> Transactions:
    """Join Elliptic's three files, each a .csv, .csv.gz or .csv.zip, by transaction id."""
    # Ids are read as integers, since float32 cannot distinguish them.
    fields: list[tuple] = [("id", "i8"), ("step", "f4"), ("x", "f4", (sources.ELLIPTIC_COUNTS.features,))]
    rows = _read_rows(features_path, fields, 0)
    order = np.argsort(rows["id"])
    sorted_ids = rows["id"][order]
    if len(duplicate_ids := sorted_ids[1:][sorted_ids[1:] == sorted_ids[:-1]]):
        raise InputError(f"{features_path} has transaction {duplicate_ids[0]} twice.")

    def find_node_indices(ids: np.ndarray, path: Path) -> np.ndarray:
        if len(unknown_ids := ids[~np.isin(ids, sorted_ids)]):
            raise InputError(f"{path} names transaction {unknown_ids[0]}, which {features_path.name} lacks.")
        return order[np.searchsorted(sorted_ids, ids)]

    edges = find_node_indices(_read_rows(edges_path, [("ids", "i8", (2,))], 1)["ids"].T, edges_path)
    class_rows = _read_rows(classes_path, [("id", "i8"), ("class", "U16")], 1)
    classes = class_rows["class"].tolist()
    if invalid_classes := set(classes) - _LABELS.keys():
        raise InputError(f"{classes_path} has the class '{min(invalid_classes)}'; expected 1, 2 or unknown.")
    if len(classes) != len(rows):
        raise InputError(
            f"{classes_path} has {len(classes):,} transactions; expected {len(rows):,}, "
            f"as in {features_path.name}."
        )
    labels = np.full(len(rows), UNLABELLED)
    labels[find_node_indices(class_rows["id"], classes_path)] = [_LABELS[name] for name in classes]
    return Transactions(np.ascontiguousarray(rows["x"]), rows["step"].astype(np.int64), labels, edges)


def read_cached_transactions(paths: Sequence[Path]) -> Transactions:
    """Return `read_transactions(*paths)`, cached as arrays outside the data directory."""
    cache_key = hashlib.sha256(bytes(paths[0].resolve())).hexdigest()[:16]
    cache_path = catalog.get_cache_directory() / "arrays" / f"elliptic-{cache_key}.npz"
    version = [CACHE_FORMAT, *(n for stat in map(Path.stat, paths) for n in (stat.st_size, stat.st_mtime_ns))]
    with suppress(KeyError, *READ_ERRORS), np.load(cache_path) as arrays:
        if arrays["version"].tolist() == version:
            return Transactions(*(arrays[field] for field in Transactions._fields))
    transactions = read_transactions(*paths)
    with suppress(OSError):  # An unwritable cache only makes the next load slower.
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(cache_path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, version=version, **transactions._asdict())
    return transactions


def load_snapshots(data_dir: Path) -> dict[int, LabelledNodes]:
    """Return the paper's 43 snapshots by time step, downloading the files that `data_dir` lacks."""
    paths = fetch_files(sources.ELLIPTIC_FILES, data_dir)
    x, steps, labels, edges = read_cached_transactions(paths)
    graph = Graph.from_edges(x, edges)
    counts = sources.GraphCounts(graph.num_nodes, graph.num_edges, int(labels.max()) + 1, graph.num_features)
    sources.check_counts(counts, sources.ELLIPTIC_COUNTS, paths[0].parent)
    snapshots = {}
    for step in (*catalog.ELLIPTIC_TRAIN_STEPS, *catalog.ELLIPTIC_VALID_STEPS, *catalog.ELLIPTIC_TEST_STEPS):
        index = np.flatnonzero(steps == step)
        if (labels[index] == UNLABELLED).all():
            raise InputError(f"{paths[0]} has no labelled transaction in step {step}.")
        subgraph = graph.subgraph(index)
        snapshots[step] = select_labelled_nodes(
            Graph(subgraph.x, subgraph.adjacency, str(step)), labels[index]
        )
    return snapshots


def load_elliptic(name: str, data_dir: Path) -> Dataset:
    """Load Elliptic from `data_dir` as the dataset `name`, split by time step."""
    snapshots = load_snapshots(data_dir)
    train = [snapshots[step] for step in catalog.ELLIPTIC_TRAIN_STEPS]
    valid = [snapshots[step] for step in catalog.ELLIPTIC_VALID_STEPS]
    test = {str(step): snapshots[step] for step in catalog.ELLIPTIC_TEST_STEPS}
    return create_multi_graph_dataset(name, train, valid, test, CLASS_NAMES)
