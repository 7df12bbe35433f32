"""The rows that `--method` has added to a table, stored so that later renders keep them.

The file holds each method's searches and labels, and not its path: rendering must not execute a method file
that the command does not name, and that file may have moved.
"""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.experiment.cell import Cell
from benchmark.experiment.profiles import Profile
from benchmark.experiment.protocol import Protocol, decode_searches
from benchmark.experiment.search import Search
from benchmark.report.declaration import MethodInfo, Row, Table
from benchmark.report.entries import Results
from benchmark.report.files import write_file
from decaf.errors import InputError


def restore_added_methods(path: Path, table: Table, profile: Profile) -> tuple[Table, Protocol]:
    """Return the unrestricted `table` and its protocol, both extended by the methods stored in `path`."""
    table = table.remove_restrictions()
    protocol, names = table.create_protocol(profile), {row.method_info.name for row in table.rows}
    rows, searches = list(table.rows), dict(protocol.searches)
    try:
        for name, fields in _read_document(path).items():
            if name not in names:
                info = MethodInfo(name, fields["title"], fields["caveat"])
                rows.append(Row(name, is_added=True, stored_info=info))
                for search in decode_searches(fields["protocol"]):
                    searches[search.cell] = replace(search, **fields["digests"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"Invalid file {path}: {type(error).__name__}: {error}") from error
    return replace(table, rows=tuple(rows)), replace(protocol, searches=searches)


def store_added_methods(path: Path, results: Results) -> None:
    """Add to `path` each method of `results` that the command added to the table, if it has a score."""
    rows = dict.fromkeys(
        entry.row for entry in results if entry.scores and entry.row.is_added and not entry.row.stored_info
    )
    if rows:
        document = _read_document(path) | {row.method_info.name: _encode_row(row, results) for row in rows}
        write_file(path, json.dumps(document, indent=1) + "\n")


def _read_document(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def _encode_row(row: Row, results: Results) -> dict[str, Any]:
    info = row.method_info
    searches: dict[Cell, Search] = {}
    for search in results.get_searches([row]):
        cell = replace(search.cell, method=info.name)
        searches[cell] = replace(search, cell=cell)
    return {
        "title": info.title,
        "caveat": info.caveat,
        "digests": {"code_digest": search.code_digest, "bytewise_revision": search.bytewise_revision},
        "protocol": json.loads(replace(results.protocol, searches=searches).to_json()),
    }
