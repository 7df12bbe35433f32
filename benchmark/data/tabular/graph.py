"""Give each node column its role, and build the graph of a user's tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from benchmark.data.catalog import USER_GRAPH_SPEC
from benchmark.data.dataset import UNLABELLED, Dataset, compute_digest
from benchmark.data.description import Provenance
from benchmark.data.features import numbers, parsing
from benchmark.data.features.categories import EMPTY_CODE, encode_categories
from benchmark.data.features.column import Column, Table, get_source, quote_excerpt, quote_names
from benchmark.data.features.dates import is_date_column, parse_dates
from benchmark.data.features.encoder import FeatureEncoder
from benchmark.data.features.parsing import ParsedColumn
from benchmark.data.leave_out import TRAIN
from benchmark.data.single_graph import SingleGraph
from benchmark.data.stratified import split_in_order
from benchmark.data.tabular import names
from benchmark.data.tabular.labels import parse_labels, select_label_column
from benchmark.data.tabular.parts import parse_parts
from benchmark.data.tabular.reading import GraphTables, convert_dataframes
from benchmark.data.user_graph import COLUMN_SPLIT_PREFIX, create_user_dataset, parse_split_setting
from decaf.errors import InputError
from decaf.graph import Graph

_UNUSED_COLUMN_REASONS = {
    "id": "not the id column",
    "label": "not the label column",
    "unnamed: 0": "row index",
}


def create_structure(tables: GraphTables) -> Graph:
    """Return the graph of `tables` with one placeholder feature."""
    node_count = len(tables.nodes[tables.key_columns["id"]].values)
    return Graph.from_edges(np.ones((node_count, 1), np.float32), tables.edge_index)


def attach_features(structure: Graph, x: Any) -> Graph:
    """Return the graph `structure` with the features `x` [nodes, features]."""
    return Graph(Graph.from_edges(x, np.empty((2, 0), int)).x, structure.adjacency)


def _split_by_column(column: Column, labels: np.ndarray) -> np.ndarray:
    if is_date_column(column):
        values = parse_dates(column)
    else:
        values = numbers.parse_numbers(column, numbers.detect_decimal_marks([column])[column.source])
    if len(indices := np.flatnonzero(np.isnan(values) & (labels != UNLABELLED))):
        message = f"the split column {quote_excerpt(column.name)} is empty for a labelled node."
        raise column.create_error(indices[0], message)
    return split_in_order(values, labels)[None]


def _parse_environments(column: Column, is_trainable: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    text = column.text
    is_placeholder = pc.equal(text, "-1")  # GOOD gives it to the nodes outside training.
    if not is_placeholder.to_numpy(zero_copy_only=False)[is_trainable].any():
        text = pc.if_else(is_placeholder, "", text)
    environments, environment_names = encode_categories(text)
    if len(indices := np.flatnonzero(is_trainable & (environments == EMPTY_CODE))):
        message = f"the column {quote_excerpt(column.name)} is empty for a possible training node."
        raise column.create_error(indices[0], message)
    return environments, environment_names


def _compute_content_digest(columns: Sequence[ParsedColumn], class_names: Sequence[str]) -> str:
    """Hash the raw values in full precision: standardising or float32 would hide differences."""
    arrays = [np.frombuffer("\0".join(class_names).encode(), np.uint8)]
    for column in columns:
        if isinstance(column.values, np.ndarray):
            arrays += [
                np.where(np.isnan(values), np.inf, values + 0.0).astype("<f8", copy=False).view("<i4")
                for values in column.values.T
            ]
        else:
            arrays.append(column.values)
    return compute_digest(*arrays)


def build_graph(tables: GraphTables, settings: Mapping[str, Any]) -> SingleGraph:
    """Parse the labels, split, environments and features of `tables`, as docs/own-graph.md describes.

    Args:
        tables: The graph's tables.
        settings: The dataset's resolved settings.
    """
    roles = dict(tables.key_columns)
    ignored_names = names.split_list(settings.get("ignore_columns", ""))
    dropped_columns = {
        names.require_column(tables.nodes, n, "ignore_columns"): "ignored" for n in ignored_names
    }
    columns: Table = {n: c for n, c in tables.nodes.items() if n != roles["id"] and n not in dropped_columns}
    parts, split_names = parse_parts(columns)
    if split_names:
        roles["split"] = ", ".join(split_names)
    columns = {name: column for name, column in columns.items() if name not in split_names}
    if not columns:
        raise InputError(f"{get_source(tables.nodes)} has no column 'label'.")
    candidates = [name for name in tables.label_candidates if name in columns]
    roles["label"] = select_label_column(columns, candidates, settings)
    label_column = columns.pop(roles["label"])
    labels, class_names = parse_labels(label_column, columns, settings.get("unlabelled"))

    split = parse_split_setting(settings, parts is not None)
    if split != "given":
        dropped_columns |= dict.fromkeys(split_names, f"replaced by split={split}")
        roles.pop("split", None)
        parts = None
    if split.startswith(COLUMN_SPLIT_PREFIX):
        roles["split"] = names.require_column(tables.nodes, split.removeprefix(COLUMN_SPLIT_PREFIX), "split")
        parts = _split_by_column(tables.nodes[roles["split"]], labels)
        columns.pop(roles["split"], None)

    environments = None
    environment_names: tuple[str, ...] = ()
    if environment_name := next((name for name in names.ENVIRONMENT_NAMES if name in columns), None):
        roles["environment"] = environment_name
        is_trainable = (labels != UNLABELLED) & (True if parts is None else (parts == TRAIN).any(axis=0))
        environments, environment_names = _parse_environments(columns.pop(environment_name), is_trainable)

    dropped_columns |= {name: reason for name, reason in _UNUSED_COLUMN_REASONS.items() if name in columns}
    features, unusable_columns = parsing.infer_columns(
        c for n, c in columns.items() if n not in dropped_columns
    )
    structure = create_structure(tables)
    features = features or [parsing.create_structure_column(structure.adjacency)]
    key_columns, source = tables.key_columns, get_source(tables.nodes)

    def encode_graph(train_index: np.ndarray) -> tuple[Graph, FeatureEncoder]:
        encoder = FeatureEncoder.fit(features, train_index, key_columns)
        if not any(encoding.width for encoding in encoder.encodings):
            raise InputError(f"{source}: {quote_names(encoder.column_names)} is empty on all training nodes.")
        return attach_features(structure, encoder.encode_columns(features)), encoder

    provenance = Provenance(
        files=tuple(map(str, tables.files)),
        roles=roles,
        used_columns={column.name: column.type for column in features},
        dropped_columns=dropped_columns | unusable_columns,
        content_digest=_compute_content_digest(features, class_names),
    )
    return SingleGraph(
        structure,
        labels,
        class_names,
        parts,
        environments,
        tables.get_node_ids(),
        encode_graph,
        environment_names=environment_names,
        provenance=provenance,
    )


def create_dataframe_dataset(
    nodes: Any, edges: Any, settings: Mapping[str, object] | None = None, name: str = "dataframes"
) -> Dataset:
    """Create a dataset from pandas DataFrames, as `load` does from files.

    Args:
        nodes: One row per node, with the columns of nodes.csv.
        edges: One row per edge, with the columns of edges.csv.
        settings: Dataset settings such as `label_column`.
        name: The dataset's name.
    """
    values: dict[str, Any] = USER_GRAPH_SPEC.resolve_settings(settings or {})
    return create_user_dataset(build_graph(convert_dataframes(nodes, edges, values), values), name, values)
