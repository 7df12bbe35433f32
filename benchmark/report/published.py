"""The results of published tables, each under the protocol that is stored for it."""

from __future__ import annotations

from pathlib import Path

from benchmark.experiment.profiles import Profile
from benchmark.experiment.protocol import Protocol
from benchmark.experiment.records import RecordStore
from benchmark.experiment.status import Status
from benchmark.report.declaration import Table
from benchmark.report.entries import Results


def get_protocol_path(results_directory: Path, table: Table) -> Path:
    return results_directory / "protocols" / f"{table.stem}.json"


def load_published_results(
    results_directory: Path, table: Table, profile: Profile, store: RecordStore
) -> Results:
    """Return the results of `table` under its stored protocol.

    Args:
        results_directory: The parent of the `protocols` directory.
        table: The table, possibly restricted.
        profile: The profile of the current protocol, which applies if none is stored.
        store: The records of `results_directory`.
    """
    protocol = table.create_protocol(profile).drop_code_digests()
    if (path := get_protocol_path(results_directory, table)).exists():
        protocol = Protocol.load(path, protocol)
    if protocol.is_current:
        return Results.from_protocol(table, protocol, store)
    # Records of other revisions may have a later data version, which would hide this protocol's records.
    revisions = {(search.method, search.revision) for search in protocol.searches.values()}
    records = store.select_records(
        lambda record: not record.method or (record.method, record.revision) in revisions
    )
    return Results.from_protocol(table, protocol, records)


def count_pending_entries(published: Results, current: Results) -> int:
    """Return the number of entries that must still be run before `current` can replace `published`.

    Those are the incomplete entries, except unsupported ones and those that lack their data in both.
    """
    return sum(
        entry.status not in (Status.OK, Status.REFUSED)
        and (entry.status != Status.MISSING_DATA or published.entries[key].is_complete)
        for key, entry in current.entries.items()
    )
