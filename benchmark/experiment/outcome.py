"""The search rule, and the result of a cell under it.

Every candidate trains on seed 0. The best on validation, or the first in a tie, trains on the other seeds.
A candidate that diverges is not selected. Any other failure of a candidate makes the cell partial.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from benchmark.experiment.cell import Cell
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import DataVersion, Record, RecordStore, RunKey
from benchmark.experiment.search import Search
from benchmark.experiment.status import Status
from decaf.settings import Value

RecordLookup = Callable[[RunKey], Record | None]


@dataclass(frozen=True)
class Outcome:
    """A cell's result.

    Attributes:
        status: Only `OK` and `PARTIAL` outcomes have records.
        records: The selected candidate's records, one for each finished seed, in seed order.
        backbone: The selected backbone; empty for a method that uses none.
        missing_tests: The missing file of each test graph that was not scored.
        pending_runs: The runs that have no record and can start now.
        is_stale: Whether other training code produced any record that the scores depend on.
        is_searched: Whether the settings were selected among several candidates.
    """

    status: Status
    reason: str = ""
    records: tuple[Record, ...] = ()
    backbone: str = ""
    settings: dict[str, Value] = field(default_factory=dict)
    missing_tests: dict[str, str] = field(default_factory=dict)
    pending_runs: tuple[RunKey, ...] = ()
    is_stale: bool = False
    is_searched: bool = False

    def scores(self, test: str | None = None, metric: str = "macro_f1") -> dict[int, float]:
        """Return the test scores by seed.

        Args:
            test: The name of a test graph. None means the one named "" if there is one, and otherwise the
                mean over all graphs that have `metric`.
            metric: A key of the records' scores.
        """
        scores_by_seed = {
            record.seed: [
                scores[metric]
                for name, scores in record.test.items()
                if (name == (test or "") or (test is None and "" not in record.test)) and metric in scores
            ]
            for record in self.records
        }
        return {seed: fmean(values) for seed, values in scores_by_seed.items() if values}


def outcome(cell: Cell, profile: Profile, store: RecordStore) -> Outcome:
    """Return the result of `cell` under `profile` and the current code, from the records in `store`."""
    return evaluate_search(Search.from_cell(cell, profile), store)


def evaluate_search(search: Search, store: RecordStore) -> Outcome:
    """Return the result of `search` from the records in `store` that share its latest data version."""
    if search.unsupported_reason:
        return Outcome(Status.REFUSED, search.unsupported_reason)
    versions = store.get_data_versions(search.dataset_key)
    results = [
        apply_search_rule(search, version, partial(search.find_record, store))
        for version in versions
        if _is_same_data(version, versions[0])
    ]
    if scored_results := [result for result in results if result.records]:
        return scored_results[0]
    if failure := store.get_read_failure(search.dataset_key):
        return Outcome(failure.status, failure.reason)
    return results[0] if results else Outcome(Status.NOT_RUN, "not run yet")


def _is_same_data(first: DataVersion, second: DataVersion) -> bool:
    """Return whether the versions agree in the training data and in the test graphs that both have."""
    test_digests = dict(second.test_digests)
    return first.digest == second.digest and all(
        test_digests.get(name, digest) == digest for name, digest in first.test_digests
    )


def apply_search_rule(search: Search, data_version: DataVersion, find_record: RecordLookup) -> Outcome:
    """Return the state of `search` on `data_version`, given the records that `find_record` returns."""
    trial_keys = [search.create_run_key(data_version, candidate, 0) for candidate in search.candidates]
    trials, pending_runs = _partition_runs(trial_keys, find_record)
    if pending_runs:
        progress = f"search unfinished: {len(trials)} of {len(trial_keys)} candidates tried"
        return Outcome(Status.NOT_RUN, progress if trials else "not run yet", pending_runs=pending_runs)
    successful_trials = [record for record in trials if record.ok]
    if not successful_trials:
        status = trials[0].status
        return Outcome(Status.FAILED if status == Status.DIVERGED else status, trials[0].reason)
    best = max(successful_trials, key=lambda record: record.valid[record.selection_metric])
    best_key = trial_keys[trials.index(best)]
    seed_keys = [best_key._replace(seed=seed) for seed in range(search.seed_count)]
    repeats, pending_runs = _partition_runs(seed_keys, find_record)
    records = tuple(record for record in repeats if record.ok)
    reasons = [f"{len(records)} of {search.seed_count} seeds"] if len(records) < search.seed_count else []
    reasons += [f"seed {record.seed}: {record.reason}" for record in repeats if not record.ok][:1]
    reasons += [
        f"a candidate did not finish: {record.reason}"
        for record in trials
        if record.status not in (Status.OK, Status.DIVERGED)
    ][:1]
    status = Status.PARTIAL if reasons else Status.OK
    return Outcome(
        status,
        "; ".join(reasons),
        records,
        best_key.backbone,
        best.settings,
        best.missing_tests,
        pending_runs,
        is_stale=any(map(search.is_stale, trials + repeats)),
        is_searched=search.has_several_settings,
    )


def _partition_runs(keys: list[RunKey], find_record: RecordLookup) -> tuple[list[Record], tuple[RunKey, ...]]:
    """Return the records that exist for `keys`, and the keys that have none."""
    records = {key: find_record(key) for key in keys}
    pending_runs = tuple(key for key, record in records.items() if record is None)
    return [record for record in records.values() if record], pending_runs
