"""Conversion of PyG and DGL graphs. Neither library is imported: each is recognised by its attributes."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from decaf.errors import InputError
from decaf.graph import Graph, LabelledNodes, Task

_DGL_NAMES = {"x": ("feat", "x"), "y": ("label", "y"), "val_mask": ("val_mask", "valid_mask")}


def _get_field(data: Any, name: str) -> Any:
    if hasattr(data, "ndata"):
        if name == "edge_index":
            return torch.stack(data.edges())
        return next((data.ndata[key] for key in _DGL_NAMES.get(name, (name,)) if key in data.ndata), None)
    return getattr(data, name, None)


def _read_array(data: Any, name: str) -> Any:
    value = _get_field(data, name)
    if value is None:
        raise InputError(
            f"Expected a PyG `Data` or a DGL graph with `{name}`; this {type(data).__name__} has none."
        )
    if sp.issparse(value):
        return value
    if not isinstance(value, torch.Tensor):
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise InputError(f"`{name}` must be a rectangular array: {error}") from error
        if array.dtype.kind not in "biuf":
            hint = " Number the classes from 0, for example with `np.unique(y, return_inverse=True)`."
            raise InputError(f"`{name}` must be numeric, not of dtype {array.dtype}.{hint * (name == 'y')}")
        return array
    tensor = value.detach().cpu()
    if tensor.is_complex():
        raise InputError(f"`{name}` must be real, not of dtype {tensor.dtype}.")
    if tensor.is_floating_point() and tensor.itemsize < 4:  # NumPy and SciPy lack most of these types.
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), shape=tensor.shape)


def _read_edge_index(data: Any, node_count: int) -> Any:
    if _get_field(data, "edge_index") is not None or (adjacency := _get_field(data, "adj_t")) is None:
        return _read_array(data, "edge_index")
    if hasattr(adjacency, "coo"):  # A `torch_sparse.SparseTensor`.
        return torch.stack(adjacency.coo()[:2]).cpu().numpy()
    if (adjacency := _read_array(data, "adj_t")).shape != (node_count, node_count):
        raise InputError(
            f"`adj_t` must have shape [{node_count}, {node_count}], not {list(adjacency.shape)}."
        )
    return np.stack(adjacency.nonzero())


def to_graph(data: Any) -> Graph:
    """Convert a PyG `Data` or a DGL graph, reading only its features and edges."""
    if isinstance(data, Graph):
        return data
    x = _read_array(data, "x")
    return Graph.from_edges(x, _read_edge_index(data, x.shape[0] if x.ndim else 0))


def _read_mask(data: Any, name: str, node_count: int) -> np.ndarray:
    mask = _read_array(data, name)
    if mask.shape not in ((node_count,), (node_count, 1)) or not np.isin(mask, (0, 1)).all():
        hint = " Pick one column for one split." if mask.ndim == 2 else ""
        actual = f"{mask.dtype} of shape {list(mask.shape)}"
        raise InputError(f"`{name}` must be boolean of shape [{node_count}], not {actual}.{hint}")
    return mask.astype(bool).ravel()


def _require_no_test_nodes(data: Any, mask: np.ndarray, mask_name: str) -> None:
    """Raise if `mask` overlaps `test_mask`, or every column of a `test_mask` that holds several splits."""
    test_mask = _read_array(data, "test_mask")
    if test_mask.ndim == 2 and len(test_mask) == len(mask):
        overlap_count = np.count_nonzero(test_mask[mask], axis=0).min()
    else:
        overlap_count = np.count_nonzero(_read_mask(data, "test_mask", len(mask))[mask])
    if overlap_count:
        raise InputError(f"`{mask_name}` and `test_mask` share {overlap_count} nodes.")


def _read_labelled_nodes(data: Any, graph: Graph, mask_name: str, whole_graph: bool) -> LabelledNodes:
    """Return the labelled nodes under one mask. No label outside the mask is read."""
    node_count = graph.num_nodes
    unmasked = whole_graph and _get_field(data, mask_name) is None
    mask = np.ones(node_count, bool) if unmasked else _read_mask(data, mask_name, node_count)
    if _get_field(data, "test_mask") is not None:
        if unmasked:
            mask &= ~_read_mask(data, "test_mask", node_count)
        else:
            _require_no_test_nodes(data, mask, mask_name)
    y = _read_array(data, "y")
    if y.shape not in ((node_count,), (node_count, 1)):
        raise InputError(
            f"`y` must hold one class for each of {node_count} nodes, not shape {list(y.shape)}."
        )
    index = np.flatnonzero(mask)
    labels = y.ravel()[index]
    is_labelled = labels >= 0
    if (labels[is_labelled] % 1).any() or np.isposinf(labels).any():
        raise InputError("`y` must hold whole class numbers, with a negative one or NaN for no label.")
    return LabelledNodes(graph, index[is_labelled], labels[is_labelled].astype(np.int64))


def _as_list(data: Any) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) else [data]


def to_task(data: Any, valid: Any = None) -> Task:
    """Return a task with one environment per graph in `data`, validated on `valid` or the `val_mask`s."""
    graphs = {
        id(entry): to_graph(entry) for entry in _as_list(data) + _as_list([] if valid is None else valid)
    }

    def read_parts(entries: Any, mask_name: str) -> tuple[LabelledNodes, ...]:
        parts = (
            _read_labelled_nodes(entry, graphs[id(entry)], mask_name, valid is not None)
            for entry in _as_list(entries)
        )
        return tuple(part for part in parts if len(part.index))

    train, validation = (
        read_parts(data, "train_mask"),
        read_parts(data if valid is None else valid, "val_mask"),
    )
    for train_part in train:
        for valid_part in validation:
            if train_part.graph is valid_part.graph and (
                overlap_count := np.intersect1d(train_part.index, valid_part.index).size
            ):
                raise InputError(f"`train_mask` and `val_mask` share {overlap_count} nodes.")
    classes = max((int(part.labels.max()) + 1 for part in train + validation), default=2)
    return Task(train, validation, classes)
