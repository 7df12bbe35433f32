"""Resolve node ids: select the id column, index the edges, and join further tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmark.data.features.categories import normalise_text, normalise_unicode
from benchmark.data.features.column import (
    Column,
    Table,
    find_true_index,
    get_source,
    normalise_name,
    quote_excerpt,
    quote_names,
)
from benchmark.data.features.numbers import may_contain, try_cast
from benchmark.data.tabular.names import ENDPOINT_NAMES, ID_NAMES, find_column, require_column
from decaf.errors import InputError

_TOTAL_ROW_IDS = ("total", "totals", "grand total", "sum")


def _normalise_ids(text: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    return pa.array([normalise_unicode(cell) for cell in text.to_pylist()], text.type)


def _normalise_float_ids(text: pa.Array) -> pa.Array:
    if may_contain(text, "e+") or may_contain(text, "E+"):  # As numpy.savetxt writes integers.
        return pa.array(map(normalise_text, text.to_pylist()), text.type)
    return pc.replace_substring_regex(text, r"^(-?\d+)[.,]0+$", r"\1")


def _find_integer_indices(texts: pa.Array, id_texts: pa.Array) -> np.ndarray | None:
    """Look up small integer ids in an array, which is faster than hashing. Return None unless all match."""
    id_numbers = try_cast(id_texts, pa.uint32())
    if id_numbers is None or (numbers := try_cast(texts, pa.uint32())) is None:
        return None
    size = int(max(numbers.max(initial=0), id_numbers.max(initial=0))) + 1
    if size > 4 * len(id_numbers):
        return None
    index_by_number = np.full(size, -1, np.int32)
    index_by_number[id_numbers] = np.arange(len(id_numbers))
    indices = index_by_number[numbers]
    lengths, id_lengths = (pc.binary_length(text).to_numpy() for text in (texts, id_texts))
    # Equal numbers of different lengths, such as 007 and 7, are different ids.
    return indices if indices.min(initial=0) >= 0 and (id_lengths[indices] == lengths).all() else None


def find_node_indices(references: Column, ids: Column) -> np.ndarray:
    """Return the index [rows] in `ids` of each of `references`, or -1. `25.0` matches `25`."""
    if (integer_indices := _find_integer_indices(references.text, ids.text)) is not None:
        return integer_indices
    texts, id_texts = _normalise_ids(references.text), _normalise_ids(ids.text)
    indices = pc.index_in(texts, id_texts)
    if indices.null_count:
        id_texts = _normalise_float_ids(id_texts)
        if len(id_texts.unique()) == len(id_texts):
            indices = pc.coalesce(indices, pc.index_in(_normalise_float_ids(texts), id_texts))
    return indices.fill_null(-1).to_numpy()


def check_ids(ids: Column) -> None:
    """Raise an `InputError` if an id is empty or repeated."""
    if (index := find_true_index(pc.equal(ids.text, ""))) >= 0:
        raise ids.create_error(index, "the id is empty.")
    # Dictionary codes count up from 0 until the first repeated value.
    codes = pc.dictionary_encode(_normalise_ids(ids.text)).indices.to_numpy()
    if len(indices := np.flatnonzero(codes != np.arange(len(codes)))):
        first_row = ids.row_numbers[codes[indices[0]]]
        raise ids.create_error(indices[0], f"the id {ids.quote_cell(indices[0])} duplicates row {first_row}.")


def check_total_row(ids: Column, edge_index: np.ndarray) -> None:
    """Raise an `InputError` if the last row is named like a spreadsheet's totals, and has no edge."""
    if ids.text[-1].as_py().lower() in _TOTAL_ROW_IDS and edge_index.max(initial=-1) < len(ids.text) - 1:
        raise ids.create_error(
            -1, "this looks like a row of totals. Delete it, or move it up if it is a node."
        )


def _has_no_header(edges: Table) -> bool:
    return list(edges) == [str(number) for number in range(1, len(edges) + 1)]


def select_endpoints(edges: Table, ids: Column, settings: Mapping[str, str]) -> list[Column]:
    """Return the source and target columns of `edges`.

    Args:
        edges: The edge table. If its columns are named "1", "2", ..., its first row may be a header.
        ids: The node ids.
        settings: May have `source_column` and `target_column`.
    """
    keys = ("source_column", "target_column")
    if _has_no_header(edges) and len(edges) >= 2:
        columns = list(edges.values())
        first_row = [column.text[0].as_py() for column in columns]
        if first_row[:2] == ["0", "1"] and columns[0].delimiter == ",":
            message = "'0,1' may be an edge or pandas' default header. Make the header 'source,target'."
            raise columns[0].create_error(0, message)
        first_cells = replace(columns[0], values=pa.array(first_row[:2]))
        if first_row[0] and (find_node_indices(first_cells, ids) >= 0).any():
            edges = {"source": columns[0], "target": columns[1]} | edges
        else:
            rows = np.arange(1, len(columns[0].values))
            names = [normalise_name(cell) for cell in first_row]
            names = [f"{name}.{i}" if name in names[:i] else name for i, name in enumerate(names)]
            edges = {n: replace(c.take_rows(rows), name=n) for n, c in zip(names, columns, strict=True) if n}
    if settings.keys() & keys:
        return [edges[require_column(edges, settings.get(k, k.removesuffix("_column")), k)] for k in keys]
    for pair in ENDPOINT_NAMES:
        if edges.keys() >= set(pair):
            return [edges[name] for name in pair]
    columns = [column for name, column in edges.items() if name != "unnamed: 0"]
    if len(columns) > 2:
        columns = [column for column in columns if (find_node_indices(column, ids) >= 0).all()]
    if len(columns) != 2:
        raise InputError(
            f"{get_source(edges)} has no columns 'source' and 'target'. Select two of {quote_names(edges)} "
            "with --set source_column=NAME --set target_column=NAME."
        )
    return columns


def _find_fitting_columns(nodes: Table, edges: Table, settings: Mapping[str, str]) -> list[str]:
    """Return the columns of `nodes` whose values are distinct and include every endpoint."""
    names = []
    for name, column in nodes.items():
        try:
            check_ids(column)
            endpoints = select_endpoints(edges, column, settings)
        except InputError:
            continue
        if all((find_node_indices(endpoint, column) >= 0).all() for endpoint in endpoints):
            names.append(name)
    return names


def select_id_column(nodes: Table, edges: Table, settings: Mapping[str, str]) -> str:
    """Return `id_column`, else a column with one of `ID_NAMES`, else the only one that fits the edges."""
    if "id_column" in settings:
        return require_column(nodes, settings["id_column"], "id_column")
    if name := find_column(nodes, ID_NAMES):
        return name
    if len(names := _find_fitting_columns(nodes, edges, settings)) == 1:
        return names[0]
    raise InputError(
        f"{get_source(nodes)} has no column 'id'. Select one of {quote_names(names or nodes)} with "
        "--set id_column=NAME."
    )


def index_edges(
    nodes: Table, edges: Table, id_name: str, settings: Mapping[str, str]
) -> tuple[np.ndarray, list[str]]:
    """Return the node indices [2, edges] of `edges`, and the names of its endpoint columns.

    Raises:
        InputError: An id is invalid or unknown. The message names another column of `nodes` that fits.
    """
    ids = nodes[id_name]
    try:
        check_ids(ids)
        endpoints = select_endpoints(edges, ids, settings)
        edge_index = np.stack([find_node_indices(column, ids) for column in endpoints])
        if edge_index.min(initial=0) < 0:
            index, side = np.argwhere(edge_index.T < 0)[0]
            raise endpoints[side].create_error(
                index,
                f"the {('source', 'target')[side]} {endpoints[side].quote_cell(index)} is not an id in the "
                f"column {quote_excerpt(id_name)} of {ids.source}.",
            )
    except InputError as error:
        if names := _find_fitting_columns(nodes, edges, settings):
            hint = f"The column {quote_excerpt(names[0])} fits the edges: use --set id_column={names[0]}."
            raise InputError(f"{error} {hint}") from error
        raise
    return edge_index, [column.name for column in endpoints]


def join_table(nodes: Table, id_name: str, table: Table, requires_every_node: bool) -> Table:
    """Return the columns of `table` besides its ids, in the row order of `nodes`.

    Args:
        nodes: The node table.
        id_name: Its id column.
        table: The table to join. One without ids is matched by position.
        requires_every_node: Whether a node without a row is an error. Otherwise its cells are empty.
    """
    ids, source = nodes[id_name], get_source(table)
    node_count = len(ids.values)
    key = id_name if id_name in table else find_column(table, (*ID_NAMES, "unnamed: 0"))
    if key is None:
        _check_positional_join(ids, table)
        return table
    check_ids(table[key])
    node_indices = find_node_indices(table[key], ids)
    if len(rows := np.flatnonzero(node_indices < 0)):
        message = f"{table[key].quote_cell(rows[0])} is not an id in {ids.source}."
        raise table[key].create_error(rows[0], message)
    row_indices = np.full(node_count, -1)
    row_indices[node_indices] = np.arange(len(node_indices))
    if not len(node_indices) or (requires_every_node and row_indices.min() < 0):
        raise InputError(f"{source} has no row for the node {ids.quote_cell(row_indices.argmin())}.")
    return {name: column.take_rows(row_indices) for name, column in table.items() if name != key}


def _check_positional_join(ids: Column, table: Table) -> None:
    column, node_count = next(iter(table.values())), len(ids.values)
    if not column.is_list:
        raise InputError(f"{column.source} has no column {quote_excerpt(ids.name)} to join it by.")
    if len(column.values) != node_count:
        raise InputError(f"{column.source} has {len(column.values):,} rows; expected {node_count:,}.")
    positions = find_node_indices(ids, replace(ids, values=pa.array(np.arange(node_count))))
    if positions.min() >= 0 and (positions != np.arange(node_count)).any():
        raise InputError(
            f"The rows of {column.source} may follow the ids or the rows of {ids.source}, which differ. "
            "Put both files in the order of the ids."
        )
