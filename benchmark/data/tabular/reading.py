"""Read a user's directory, graph file or DataFrames into joined node columns and indexed edges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.data import limits
from benchmark.data.features.column import Table, convert_dataframe, get_source, quote_excerpt, quote_names
from benchmark.data.tabular import ids
from benchmark.data.tabular.files import find_files, mark_declared_categories, read_table
from benchmark.data.tabular.graph_files import read_graph_file
from benchmark.data.tabular.names import get_known_names
from decaf.errors import InputError

_NODE_ROLES = ("nodes", "labels", "features", "split")


@dataclass(frozen=True, eq=False)
class GraphTables:
    """A graph whose ids are resolved, and whose other columns are not yet parsed.

    Attributes:
        nodes: All node columns, in one row order.
        edge_index: Node indices [2, edges].
        key_columns: The column names for the roles `id`, `source` and `target`.
        label_candidates: The columns of `nodes` that come from a file of labels, or that the format defines.
        files: The files that were read.
    """

    nodes: Table
    edge_index: np.ndarray
    key_columns: dict[str, str]
    label_candidates: Sequence[str] = ()
    files: Sequence[Path] = field(default_factory=list)

    def get_node_ids(self) -> list[str]:
        """Return the user's ids in node order."""
        return self.nodes[self.key_columns["id"]].text.to_pylist()


def _link_tables(
    node_tables: Mapping[str, Table], edges: Table, settings: Mapping[str, str], defaults: Mapping[str, str]
) -> GraphTables:
    (first_role, nodes), *other_tables = node_tables.items()
    source, node_count = get_source(nodes), len(next(iter(nodes.values())).values)
    if not node_count:
        raise InputError(f"{source} has no rows under its header.")
    limits.check_limit(limits.MAX_NODES, node_count, "nodes", source)
    settings = {
        f"{role}_column": name
        for role, name in defaults.items()
        if name in (nodes if role == "id" else edges)
    } | dict(settings)
    id_name = ids.select_id_column(nodes, edges, settings)
    edge_index, (source_name, target_name) = ids.index_edges(nodes, edges, id_name, settings)
    ids.check_total_row(nodes[id_name], edge_index)
    label_candidates = [name for name in nodes if name != id_name] if first_role == "labels" else []
    for role, table in other_tables:
        columns = ids.join_table(nodes, id_name, table, requires_every_node=role == "features")
        columns.pop("unnamed: 0", None)
        if shared_names := sorted(columns.keys() & nodes.keys()):
            raise InputError(
                f"{nodes[shared_names[0]].source} and {get_source(table)} both have a column "
                f"{quote_excerpt(shared_names[0])}. Rename one, or skip the latter with --set {role}_file=."
            )
        nodes = nodes | columns
        label_candidates += list(columns) if role == "labels" else []
    key_columns = {"id": id_name}
    if not source_name.isdigit():  # Otherwise the edges have no header.
        key_columns |= {"source": source_name, "target": target_name}
    return GraphTables(nodes, edge_index, key_columns, label_candidates)


def convert_dataframes(
    nodes: Any, edges: Any, settings: Mapping[str, str], defaults: Mapping[str, str] | None = None
) -> GraphTables:
    """Link the pandas DataFrames `nodes` and `edges`. See `read_tables` for the other arguments."""
    node_table = convert_dataframe(nodes, "The nodes DataFrame")
    edge_table = convert_dataframe(edges, "The edges DataFrame")
    return _link_tables({"nodes": node_table}, edge_table, settings, defaults or {})


def read_tables(
    path: Path, settings: Mapping[str, str], defaults: Mapping[str, str] | None = None
) -> GraphTables:
    """Read a directory of tables, or a GraphML or MATLAB file.

    Args:
        path: The directory or file.
        settings: The settings that select files and columns.
        defaults: Column names by role, as in `GraphTables.key_columns`, to use where the tables have them.

    Raises:
        InputError: A file is missing or invalid. The message names the file and the row.
    """
    if path.is_file():
        nodes, edges = read_graph_file(path)
        tables = _link_tables({"nodes": nodes}, edges, settings, defaults or {})
        return replace(tables, files=[path], label_candidates=["gender"] * (path.suffix.lower() == ".mat"))
    files = find_files(path, settings)
    for role, is_found in (("nodes", files.keys() & _NODE_ROLES), ("edges", "edges" in files)):
        if not is_found:
            names = quote_names(sorted(file.name for file in path.glob("*"))) or "nothing"
            raise InputError(
                f"{path} has no {role}.csv. It has {names}. Select a file with --set {role}_file=NAME."
            )
    known_names = get_known_names(settings) | set((defaults or {}).values())
    node_tables = {role: read_table(files[role], known_names) for role in _NODE_ROLES if role in files}
    if "nodes" not in files and len(node_tables.get("features", ())) > 2:
        # A table of features has every node, whereas one of labels may not.
        node_tables = {"features": node_tables["features"]} | node_tables
    edges = read_table(files["edges"], known_names, is_edge_list=True)
    tables = _link_tables(node_tables, edges, settings, defaults or {})
    return replace(tables, nodes=mark_declared_categories(tables.nodes, path), files=list(files.values()))
