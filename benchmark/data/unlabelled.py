"""Build the graph to predict on, with the feature encoding of training. Labels and splits are ignored."""

import os
from collections.abc import Mapping
from typing import Any

from benchmark.data.catalog import USER_GRAPH_SPEC, find_dataset
from benchmark.data.features.encoder import FeatureEncoder
from benchmark.data.loading import resolve_graph_path
from benchmark.data.readers.npz import read_unlabelled_npz
from benchmark.data.tabular.graph import attach_features, create_structure
from benchmark.data.tabular.reading import GraphTables, convert_dataframes, read_tables
from decaf.errors import InputError
from decaf.graph import Graph


def _encode_tables(tables: GraphTables, encoder: FeatureEncoder) -> tuple[list[str], Graph]:
    structure = create_structure(tables)
    x = encoder.transform_table(tables.nodes, structure.adjacency)
    return tables.get_node_ids(), attach_features(structure, x)


def read_unlabelled_graph(
    path: str | os.PathLike[str], encoder: FeatureEncoder | None, settings: Mapping[str, object] | None = None
) -> tuple[list[str], Graph]:
    """Return the node ids and the graph of a user's files.

    Args:
        path: A directory or a graph file.
        encoder: The encoder of the training split, or None if the model was trained on plain arrays.
        settings: Dataset settings that select files and columns, such as `nodes_file`.

    Raises:
        InputError: A file is invalid, or lacks a column that `encoder` needs.
    """
    spec = find_dataset(path)
    if not spec.is_user_graph:
        raise InputError(f"Expected a directory or a graph file, not the built-in dataset '{spec.name}'.")
    values: dict[str, Any] = spec.resolve_settings(settings or {})
    graph_path = resolve_graph_path(spec, values)
    is_npz = graph_path.suffix.lower() == ".npz"
    if is_npz != (encoder is None):
        expected = "tables with named columns" if is_npz else "an .npz file of features"
        raise InputError(f"The model needs {expected}, which {graph_path} is not.")
    if encoder is None:
        graph = read_unlabelled_npz(graph_path)
        return list(map(str, range(graph.num_nodes))), graph
    return _encode_tables(read_tables(graph_path, values, encoder.key_columns), encoder)


def build_unlabelled_graph(
    nodes: Any, edges: Any, encoder: FeatureEncoder, settings: Mapping[str, object] | None = None
) -> tuple[list[str], Graph]:
    """Return the node ids and the graph of pandas DataFrames.

    Args:
        nodes: One row per node, with its id and `encoder.column_names` in any order.
        edges: One row per edge, with the ids of its endpoints.
        encoder: The encoder of the training split.
        settings: Dataset settings that select columns, such as `id_column`.
    """
    values: dict[str, Any] = USER_GRAPH_SPEC.resolve_settings(settings or {})
    return _encode_tables(convert_dataframes(nodes, edges, values, encoder.key_columns), encoder)
