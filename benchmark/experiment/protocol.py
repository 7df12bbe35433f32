"""The searches of a set of cells, as data that outlives changes to defaults and revisions."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmark.experiment.added_settings import (
    ADDED_DATA_SETTINGS,
    ADDED_METHOD_SETTINGS,
    omit_added_settings,
    restore_added_settings,
)
from benchmark.experiment.cell import Cell, sort_items
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import DatasetKey
from benchmark.experiment.search import Candidate, Search
from decaf.errors import InputError


@dataclass(frozen=True)
class Protocol:
    """The search of each cell of a table.

    Attributes:
        profile_name: The profile of the cells that do not name their own.
        seed_count: That profile's number of seeds.
        is_current: Whether the current code defines the same searches.
    """

    profile_name: str
    seed_count: int
    searches: Mapping[Cell, Search]
    is_current: bool = True

    @classmethod
    def from_profile(cls, cells: Iterable[Cell], profile: Profile) -> Protocol:
        """Return the protocol that the current code defines for `cells` under `profile`."""
        searches = {cell: Search.from_cell(cell, profile) for cell in dict.fromkeys(cells)}
        return cls(profile.name, profile.seed_count, searches)

    @classmethod
    def load(cls, path: Path, current: Protocol) -> Protocol:
        """Read a file that holds the output of `to_json`.

        Args:
            path: The file.
            current: The current code's protocol. It is returned if it includes every stored search.
        """
        try:
            document = json.loads(path.read_text(encoding="utf-8"))
            searches = {search.cell: search for search in decode_searches(document)}
            stored = cls(document["profile"], document["seeds"], searches, is_current=False)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"Invalid protocol file {path}: {type(error).__name__}: {error}") from error
        is_current = all(current.searches.get(cell, search) == search for cell, search in searches.items())
        return current if is_current else stored

    def drop_code_digests(self) -> Protocol:
        """Return this protocol with no record stale, so that only a method's `revision` invalidates any."""
        searches = {cell: replace(search, code_digest=None) for cell, search in self.searches.items()}
        return replace(self, searches=searches)

    def to_json(self) -> str:
        """Return a JSON document with one line for each group of cells that differ in their dataset only."""
        groups: dict[str, dict[str, Any]] = defaultdict(dict)
        for cell, search in self.searches.items():
            groups[json.dumps(_encode(search))][cell.dataset] = omit_added_settings(
                dict(search.dataset_key.settings), cell.dataset, ADDED_DATA_SETTINGS
            )
        lines = (json.dumps({"datasets": datasets} | json.loads(text)) for text, datasets in groups.items())
        header = f'"profile": {json.dumps(self.profile_name)}, "seeds": {self.seed_count}'
        return "{" + header + ', "searches": [\n' + ",\n".join(lines) + "\n]}\n"


def decode_searches(document: Mapping[str, Any]) -> Iterator[Search]:
    """Yield the searches of the parsed output of `Protocol.to_json`."""
    return (search for group in document["searches"] for search in _decode(group))


def _encode(search: Search) -> dict[str, Any]:
    cell = search.cell
    shared_items = set.intersection(*(set(candidate.settings) for candidate in search.candidates))
    return {
        "cell": {"method": cell.method, "backbones": cell.backbones, "fixed": dict(cell.fixed)}
        | {"profile": cell.profile},
        "method": search.method,
        "revision": search.revision,
        "profile": search.profile_name,
        "seeds": search.seed_count,
        "unsupported_reason": search.unsupported_reason,
        "settings": omit_added_settings(dict(sorted(shared_items)), search.method, ADDED_METHOD_SETTINGS),
        "candidates": [
            [backbone, dict(sorted(set(settings) - shared_items))] for backbone, settings in search.candidates
        ],
    }


def _decode(group: dict[str, Any]) -> Iterator[Search]:
    cell = group["cell"]
    shared_settings = restore_added_settings(group["settings"], group["method"], ADDED_METHOD_SETTINGS)
    candidates = tuple(
        Candidate(backbone, sort_items(shared_settings | settings))
        for backbone, settings in group["candidates"]
    )
    for dataset, stored_settings in group["datasets"].items():
        data_settings = restore_added_settings(stored_settings, dataset, ADDED_DATA_SETTINGS)
        yield Search(
            Cell(
                dataset, cell["method"], tuple(cell["backbones"]), sort_items(cell["fixed"]), cell["profile"]
            ),
            DatasetKey(dataset, sort_items(data_settings)),
            group["method"],
            group["revision"],
            candidates,
            group["seeds"],
            group["profile"],
            group["unsupported_reason"],
        )
