"""Selection of the requests that can start now."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import partial

from benchmark.experiment.cell import Cell
from benchmark.experiment.outcome import Outcome, apply_search_rule
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import DatasetKey, DataVersion, Record, RecordStore, RunKey
from benchmark.experiment.search import Search
from benchmark.experiment.status import Status
from benchmark.sweep.jobs import Request, RequestKey


def select_shard(cells: Sequence[Cell], profile: Profile, shard_number: int, shard_count: int) -> list[Cell]:
    """Return the cells of shard `shard_number`, counted from 1. Cells that may share a run stay together."""
    searches = [Search.from_cell(cell, profile) for cell in cells]
    # Sorting by method spreads the slow methods over all shards.
    groups = sorted({(search.method, search.dataset_key) for search in searches}, key=repr)
    shard_groups = set(groups[shard_number - 1 :: shard_count])
    return [search.cell for search in searches if (search.method, search.dataset_key) in shard_groups]


class Planner:
    """Issues each request once, earlier searches first. Its cost per run does not grow with the sweep.

    Args:
        searches: The searches to complete.
        store: Existing records. Their successful runs are not repeated, and their failures are.
        reuse_stale: Whether that includes the successful runs of other training code.

    Attributes:
        new_records: The records of this sweep, whose failures are final.
        read_failures: The record of each dataset that could not be read.
        stale_keys: The runs seen so far whose successful record is of other training code.
    """

    def __init__(self, searches: Iterable[Search], store: RecordStore, reuse_stale: bool = False) -> None:
        self.new_records: dict[RunKey, Record] = {}
        self.read_failures: dict[DatasetKey, Record] = {}
        self.stale_keys: set[RunKey] = set()
        self._store, self._reuse_stale = store, reuse_stale
        self._data_versions: dict[DatasetKey, DataVersion] = {}
        self._open_searches = dict(enumerate(search for search in searches if not search.unsupported_reason))
        # The indices of the searches that may have a request to issue.
        self._heap = list(self._open_searches)
        self._unissued_keys: dict[int, deque[RequestKey]] = defaultdict(deque)
        self._awaited_counts = Counter[int]()
        self._awaiting_searches: dict[RequestKey, list[int]] = defaultdict(list)

    def pop_request(self) -> Request | None:
        """Return the next request, or None if all searches are complete or await issued requests."""
        while self._heap:
            index = self._heap[0]
            if (key := self._pop_key(index)) is None:
                heapq.heappop(self._heap)
                continue
            search = self._open_searches[index]
            # Another search, or another sweep on the same directory, may have run it meanwhile.
            if not (isinstance(key, RunKey) and self._find_record(search, key)):
                self._awaited_counts[index] += 1
                self._awaiting_searches[key].append(index)
                if len(self._awaiting_searches[key]) == 1:
                    return Request(search.cell, key, search.code_digest)
        return None

    def add_data_version(self, key: DatasetKey, data_version: DataVersion) -> None:
        self._data_versions[key] = data_version
        self._complete_request(key)

    def add_record(self, key: RequestKey, record: Record) -> None:
        """Accept the final result of a run, or the failure to read a dataset."""
        if isinstance(key, RunKey):
            self.new_records[key] = record
        else:
            self.read_failures[key] = record
        self._complete_request(key)

    def get_outcome(self, search: Search) -> Outcome:
        if search.unsupported_reason:
            return Outcome(Status.REFUSED, search.unsupported_reason)
        if failure := self.read_failures.get(search.dataset_key):
            return Outcome(failure.status, failure.reason)
        data_version = self._get_data_version(search.dataset_key)
        return apply_search_rule(search, data_version, partial(self._find_record, search))

    def list_remaining_runs(self) -> set[RunKey]:
        """Return the runs without a record, assuming that an open search selects its first candidate."""
        keys: set[RunKey] = set()
        for search in self._open_searches.values():
            result = self.get_outcome(search)
            keys.update(result.pending_runs)
            if result.pending_runs and not result.records:
                data_version, seeds = result.pending_runs[0].data_version, range(1, search.seed_count)
                seed_keys = (
                    search.create_run_key(data_version, search.candidates[0], seed) for seed in seeds
                )
                keys.update(key for key in seed_keys if not self._find_record(search, key))
        return keys

    def _pop_key(self, index: int) -> RequestKey | None:
        keys, search = self._unissued_keys[index], self._open_searches.get(index)
        if search and not keys and not self._awaited_counts[index]:
            was_read = search.dataset_key in self._data_versions or search.dataset_key in self.read_failures
            keys.extend(self.get_outcome(search).pending_runs if was_read else [search.dataset_key])
            if not keys:
                del self._open_searches[index]
        return keys.popleft() if keys else None

    def _complete_request(self, key: RequestKey) -> None:
        for index in self._awaiting_searches.pop(key, ()):
            self._awaited_counts[index] -= 1
            if not self._awaited_counts[index]:
                heapq.heappush(self._heap, index)

    def _get_data_version(self, key: DatasetKey) -> DataVersion:
        """Return the version that a worker read, or until then the latest recorded one."""
        return self._data_versions.get(key) or next(
            iter(self._store.get_data_versions(key)), DataVersion("", ())
        )

    def _find_record(self, search: Search, key: RunKey) -> Record | None:
        record = search.find_record(self._store, key)
        if record and record.ok:
            if not search.is_stale(record):
                return record
            self.stale_keys.add(key)
            if self._reuse_stale:
                return record
        return self.new_records.get(key)
