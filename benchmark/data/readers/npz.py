"""The .npz formats of Platonov et al. (2023) and Shchur et al. (2018), and users' variants of them."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmark.data import limits
from benchmark.data.compression import READ_ERRORS
from benchmark.data.dataset import UNLABELLED
from benchmark.data.description import Provenance
from benchmark.data.masks import combine_masks, parse_mask_name
from benchmark.data.single_graph import SingleGraph, create_class_names
from decaf.errors import InputError
from decaf.graph import Graph

_CSR_FIELDS = ("data", "indices", "indptr", "shape")
_FEATURE_KEYS = ("node_features", "features", "x", "attr_matrix", "attr_data")
_EDGE_KEYS = ("edges", "edge_index", "adj_data")
_LABEL_KEYS = ("node_labels", "labels", "y", "label")


@contextmanager
def _open_arrays(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    """Open `path`, and name it in errors. Arrays load on access, so unused pickled objects do no harm."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.check_limit(limits.MAX_FILE_BYTES, size, "bytes when decompressed", "the file")
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, TypeError, *READ_ERRORS) as error:
        raise InputError(f"{path} is not a readable .npz file of plain arrays: {error}") from error


def _find_key(arrays: np.lib.npyio.NpzFile, keys: Sequence[str]) -> str:
    for key in keys:
        if key in arrays.files:
            return key
    raise InputError(f"there is no array '{keys[0]}'. It has: {', '.join(arrays.files[:20])}.")


def _build_matrix(arrays: np.lib.npyio.NpzFile, prefix: str) -> sp.csr_array:
    *buffers, shape = (arrays[f"{prefix}_{field}"] for field in _CSR_FIELDS)
    matrix = sp.csr_array(tuple(buffers), shape=tuple(shape))
    matrix.check_format()
    return matrix


def _build_graph(arrays: np.lib.npyio.NpzFile) -> Graph:
    feature_key, edge_key = _find_key(arrays, _FEATURE_KEYS), _find_key(arrays, _EDGE_KEYS)
    x = _build_matrix(arrays, "attr") if feature_key == "attr_data" else arrays[feature_key]
    if x.dtype.kind not in "biuf":
        raise InputError(f"'{feature_key}' must be numeric, not {x.dtype}.")
    limits.check_limit(limits.MAX_NODES, x.shape[0] if x.ndim else 0, "nodes", f"'{feature_key}'")
    edges = _build_matrix(arrays, "adj").nonzero() if edge_key == "adj_data" else arrays[edge_key]
    if edge_key == "edges":
        if edges.ndim != 2 or edges.shape[1] != 2:
            raise InputError(f"'edges' must have shape [edges, 2], not {list(edges.shape)}.")
        edges = edges.T
    return Graph.from_edges(x, edges)


def read_gnn_benchmark(path: Path) -> SingleGraph:
    """Read the gnn-benchmark file `path` (Amazon-Photo, Coauthor-CS), binarising its features as PyG does."""
    with _open_arrays(path) as arrays:
        graph = Graph.from_edges(_build_matrix(arrays, "attr") > 0, _build_matrix(arrays, "adj").nonzero())
        return SingleGraph(graph, arrays["labels"], create_class_names(arrays["labels"].max() + 1))


def read_heterophilous(path: Path) -> SingleGraph:
    """Read the heterophilous-graphs file `path`, without its masks."""
    with _open_arrays(path) as arrays:
        graph = _build_graph(arrays)
        return SingleGraph(graph, *_encode_labels(arrays, _find_key(arrays, _LABEL_KEYS), graph.num_nodes))


def read_unlabelled_npz(path: Path) -> Graph:
    """Read the features and edges of a user's file `path`."""
    with _open_arrays(path) as arrays:
        return _build_graph(arrays)


def read_user_npz(path: Path) -> SingleGraph:
    """Read a user's file `path`, with its masks if it has any. docs/own-graph.md lists the arrays."""
    with _open_arrays(path) as arrays:
        graph, label_key = _build_graph(arrays), _find_key(arrays, _LABEL_KEYS)
        labels, class_names = _encode_labels(arrays, label_key, graph.num_nodes)
        limits.check_limit(limits.MAX_CLASSES, len(class_names), "classes", f"'{label_key}'")
        mask_keys = [key for key in arrays.files if parse_mask_name(key)]
        other_keys = [key for key in arrays.files if key not in mask_keys]
        if not mask_keys and (keys := [key for key in other_keys if re.search("train|split", key.lower())]):
            raise InputError(
                f"'{keys[0]}' may be a split. Provide it as 'train_mask', 'val_mask' and 'test_mask', or "
                "remove it."
            )
        parts = _convert_masks({key: arrays[key] for key in mask_keys}, labels) if mask_keys else None
        roles = {"features": _find_key(arrays, _FEATURE_KEYS), "edges": _find_key(arrays, _EDGE_KEYS)}
    roles |= {"label": label_key} | ({"split": ", ".join(mask_keys)} if mask_keys else {})
    unused_keys = [k for k in other_keys if k not in roles.values() and not k.startswith(("adj_", "attr_"))]
    provenance = Provenance(
        files=(str(path),), roles=roles, dropped_columns=dict.fromkeys(unused_keys, "unknown array")
    )
    return SingleGraph(graph, labels, class_names, parts, provenance=provenance)


def _encode_labels(
    arrays: np.lib.npyio.NpzFile, key: str, node_count: int
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return consecutive labels [nodes] and their names. A negative or NaN raw label means unlabelled."""
    raw_labels = arrays[key]
    if raw_labels.shape not in ((node_count,), (node_count, 1)):
        raise InputError(f"'{key}' must have shape [{node_count}], not {list(raw_labels.shape)}.")
    if raw_labels.dtype.kind not in "biuf":
        raise InputError(f"'{key}' must contain integers, not {raw_labels.dtype}.")
    is_labelled = raw_labels.ravel() >= 0
    labels = np.full(node_count, UNLABELLED)
    values, labels[is_labelled] = np.unique(raw_labels.ravel()[is_labelled], return_inverse=True)
    if len(fractions := values[values % 1 != 0]):
        raise InputError(f"'{key}' must contain integers, not {fractions[0]}.")
    if len(values) < 2:
        raise InputError(f"'{key}' must have at least two classes, not {len(values)}.")
    return labels, tuple(str(int(value)) for value in values)


def _convert_mask(key: str, array: np.ndarray, node_count: int) -> np.ndarray:
    """Return booleans [splits, nodes] from a mask in either orientation, or from node indices."""
    if re.search("idx|ind", key.lower()) and array.dtype.kind in "iu" and array.ndim == 1:
        if array.size and not 0 <= array.min() <= array.max() < node_count:
            raise InputError(f"'{key}' must hold node indices from 0 to {node_count - 1}.")
        return np.isin(np.arange(node_count), array)[None]
    mask = np.atleast_2d(array)
    mask = mask if mask.shape[1] == node_count else mask.T
    if mask.shape[1:] != (node_count,) or not mask.size:
        raise InputError(f"'{key}' has shape {list(array.shape)}; expected [splits, {node_count}].")
    if len(invalid_values := mask[~np.isin(mask, (0, 1))]):
        raise InputError(f"'{key}' must be boolean, but contains {invalid_values[0]}.")
    return mask.astype(bool)


def _convert_masks(arrays: dict[str, np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Return each node's part in each split [splits, nodes]. A mask with one row applies to every split."""
    masks = {key: _convert_mask(key, array, len(labels)) for key, array in arrays.items()}
    split_count = max(map(len, masks.values()))
    for key, mask in masks.items():
        if len(mask) not in (1, split_count):
            raise InputError(f"'{key}' has {len(mask)} splits; expected {split_count}.")
    is_labelled = labels != UNLABELLED
    rows = (
        {k: mask[row % len(mask)] & is_labelled for k, mask in masks.items()} for row in range(split_count)
    )
    return np.concatenate([combine_masks(row_masks) for row_masks in rows])
