"""One record for each run, stored in append-only JSON Lines files."""

from __future__ import annotations

import hashlib
import json
import math
import os
import platform
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from benchmark.experiment.added_settings import (
    ADDED_DATA_SETTINGS,
    ADDED_METHOD_SETTINGS,
    restore_added_settings,
)
from benchmark.experiment.cell import SortedItems, sort_items
from benchmark.experiment.status import Status
from decaf.errors import InputError
from decaf.lazy import np
from decaf.settings import Value

FORMAT = 1


class DatasetKey(NamedTuple):
    """A dataset's name in records, and its settings."""

    dataset: str
    settings: SortedItems


class DataVersion(NamedTuple):
    """The content of a dataset: a digest of the training and validation data, and one for each test graph."""

    digest: str
    test_digests: SortedItems


class RunKey(NamedTuple):
    """A record's identity. `backbone` is empty for a method that uses none."""

    dataset_key: DatasetKey
    data_version: DataVersion
    method: str
    revision: str
    backbone: str
    settings: SortedItems
    seed: int

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.dataset_key.dataset, self.backbone, self.method)))


@dataclass(kw_only=True)
class Record:
    """One run, successful or not. Without `method`, it says why its dataset could not be read.

    None means unknown, as in records that predate a field. docs/records.md describes all fields.

    Attributes:
        status: `reason` explains every status but `OK`.
        missing_tests: The missing file of each test graph that was not scored.
        valid: Scores by metric, averaged over the validation graphs.
        test: Scores by test graph, then by metric. A dataset's only test graph is named "".
        worst: For `valid` and `test`, if they have several graphs, the worst graph's scores by metric.
        confusion: The counts [true class][predicted class] of each test graph.
        class_names: The classes of `confusion`, in order.
        threshold: With two classes on a user's graph, the probability above which the second is predicted.
        environments: Scores of the test nodes by the user's environment, then by metric.
        choices: What the method selected on validation, such as its epoch.
        time: When the record was stored, as Unix time.
    """

    format: int = FORMAT
    dataset: str
    method: str = ""
    backbone: str = ""
    seed: int = 0
    status: Status = Status.OK
    reason: str = ""
    revision: str = ""
    settings: dict[str, Value] = field(default_factory=dict)
    data_settings: dict[str, Value] = field(default_factory=dict)
    data_digest: str = ""
    test_digests: dict[str, Value] = field(default_factory=dict)
    missing_tests: dict[str, str] = field(default_factory=dict)
    selection_metric: str = "macro_f1"
    valid: dict[str, float] = field(default_factory=dict)
    test: dict[str, dict[str, float]] = field(default_factory=dict)
    worst: dict[str, dict[str, float]] = field(default_factory=dict)
    confusion: dict[str, list[list[int]]] = field(default_factory=dict)
    class_names: list[str] = field(default_factory=list)
    threshold: float | None = None
    environments: dict[str, dict[str, float]] = field(default_factory=dict)
    predicts_one_class: bool | None = None
    choices: dict[str, Any] = field(default_factory=dict)
    epochs: int = 0
    reached_epoch_limit: bool | None = None
    train_seconds: float = 0.0
    peak_mb: int = 0
    peak_gpu_mb: int | None = None
    device: str = ""
    threads: int = 0
    versions: dict[str, str] = field(default_factory=dict)
    commit: str = ""
    code_digest: str | None = None
    time: float = 0.0

    def __post_init__(self) -> None:
        self.status = Status(self.status)

    @classmethod
    def from_run_key(cls, key: RunKey, **fields: Any) -> Record:
        """Return a record with the identity `key` and the further `fields`."""
        return cls(
            dataset=key.dataset_key.dataset,
            data_settings=dict(key.dataset_key.settings),
            data_digest=key.data_version.digest,
            test_digests=dict(key.data_version.test_digests),
            method=key.method,
            revision=key.revision,
            backbone=key.backbone,
            settings=dict(key.settings),
            seed=key.seed,
            **fields,
        )

    @property
    def run_key(self) -> RunKey:
        return RunKey(
            DatasetKey(self.dataset, sort_items(self.data_settings)),
            DataVersion(self.data_digest, sort_items(self.test_digests)),
            self.method,
            self.revision,
            self.backbone,
            sort_items(self.settings),
            self.seed,
        )

    @property
    def ok(self) -> bool:
        return self.status == Status.OK

    @property
    def positive_class(self) -> str | None:
        """The name of the positive class, if the task has two classes and their names are known."""
        return self.class_names[1] if self.class_names and "positive_f1" in self.valid else None

    @property
    def device_type(self) -> str:
        """`cpu` or `cuda`, without the GPU's name."""
        return self.device.partition(" ")[0]

    def check_scores(self) -> Record:
        """Return this record, or a failed copy if it is `OK` and a score is missing or not finite."""
        if not self.ok:
            return self
        tests = self.test if isinstance(self.test, dict) else {}
        test_names = [*self.test_digests, *tests] or ([] if self.missing_tests else [""])
        parts: list[tuple[str, object, str]] = [("validation", self.valid, self.selection_metric)]
        parts += [(f"test {name}".strip(), tests.get(name), "macro_f1") for name in test_names]
        for part, scores, required_metric in parts:
            values = {"macro_f1": None, required_metric: None} | (scores if isinstance(scores, dict) else {})
            for metric, value in values.items():
                if not isinstance(value, int | float) or not math.isfinite(value):
                    reason = f"the record's {part} {metric} is {'missing' if value is None else repr(value)}"
                    return replace(self, status=Status.FAILED, reason=reason)
        return self

    def compute_class_scores(self, test: str = "") -> dict[str, list[float]] | None:
        """Return each class's `precision`, `recall` and `f1` on the graph `test`, or None if unknown."""
        from decaf.metrics import compute_class_scores

        return compute_class_scores(np.array(self.confusion[test])) if test in self.confusion else None

    def to_json_line(self) -> bytes:
        """Return the record as one line of JSON, without its empty and unknown fields."""
        fields = {key: value for key, value in vars(self).items() if value not in (None, "", {}, [])}
        return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


class RecordStore:
    """A set of records, one for each `RunKey` and `code_digest`.

    A successful run takes precedence over a failed one, and then a later record over an earlier one.

    Args:
        output_directory: The parent of the `records` directory. With None, records are kept in memory only.
    """

    def __init__(self, output_directory: str | Path | None = None) -> None:
        self.directory = None if output_directory is None else Path(output_directory) / "records"
        self._records: dict[RunKey, dict[str | None, Record]] = defaultdict(dict)
        self._latest: dict[DatasetKey, dict[DataVersion, Record]] = defaultdict(dict)
        self._file_offsets: dict[Path, int] = defaultdict(int)
        self._latest_time = 0.0
        self.refresh()

    def __iter__(self) -> Iterator[Record]:
        return (record for records in self._records.values() for record in records.values())

    def __len__(self) -> int:
        return sum(map(len, self._records.values()))

    def get(self, key: RunKey, code_digest: str | None = None) -> Record | None:
        """Return the record of `key` with this `code_digest`, or else the one that takes precedence."""
        records = self._records.get(key, {})
        if code_digest and code_digest in records:
            return records[code_digest]
        return max(records.values(), key=_get_precedence, default=None)

    def select_records(self, predicate: Callable[[Record], bool]) -> RecordStore:
        """Return an in-memory store of the records that satisfy `predicate`."""
        selection = RecordStore()
        for record in filter(predicate, self):
            selection._index_record(record.run_key, record)
        return selection

    def get_data_versions(self, dataset_key: DatasetKey) -> list[DataVersion]:
        """Return the versions of this dataset that have records, the latest first."""
        latest = self._latest[dataset_key]
        versions = (version for version in latest if version.digest)
        return sorted(versions, key=lambda version: (-latest[version].time, version))

    def get_read_failure(self, dataset_key: DatasetKey) -> Record | None:
        """Return the record of a failure to read this dataset, unless a later run has used the dataset."""
        latest = max(self._latest[dataset_key].values(), key=lambda record: record.time, default=None)
        return latest if latest and not latest.method else None

    def set_current_data_version(self, dataset_key: DatasetKey, version: DataVersion) -> None:
        """Make `version` the latest if it is an earlier one, so that reports use its records again."""
        if version in self.get_data_versions(dataset_key)[1:]:
            self.add(self._latest[dataset_key][version])

    def add(self, *records: Record) -> None:
        """Store `records` as the latest, despite clock skew, with one `fsync` for each dataset."""
        start_time = max(time.time(), self._latest_time + 0.001)
        self._write_records(
            [
                replace(record, time=round(start_time + index / 1000, 3))
                for index, record in enumerate(records)
            ]
        )

    def check_writable(self) -> None:
        """Raise `InputError` if the directory cannot be created or written to."""
        if self.directory:
            try:
                self.directory.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=self.directory).close()
            except OSError as error:
                raise InputError(f"Cannot write records to {self.directory}: {error.strerror}.") from error

    def merge(self, records: Iterable[Record]) -> int:
        """Store the `records` that take precedence, with their own times, and return their count."""
        new_records = [record for record in records if self._has_precedence(record.run_key, record)]
        self._write_records(new_records)
        return len(new_records)

    def refresh(self) -> None:
        """Read the lines that any process has appended since the previous call."""
        for path in sorted(self.directory.rglob("*.jsonl")) if self.directory else ():
            if path.stat().st_size == self._file_offsets[path]:
                continue
            with path.open("rb") as file:
                file.seek(self._file_offsets[path])
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._file_offsets[path] += len(line)
                    self._read_line(line, path)

    def _read_line(self, line: bytes, path: Path) -> None:
        try:
            fields = json.loads(line.decode())
        except ValueError:
            return  # A truncated write. Its run counts as not done.
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise InputError(
                f"Invalid line in {path}: expected a record of format {FORMAT}, got {line[:60]!r}."
            )
        try:
            record = Record(**fields)
            record.settings = restore_added_settings(record.settings, record.method, ADDED_METHOD_SETTINGS)
            record.data_settings = restore_added_settings(
                record.data_settings, record.dataset, ADDED_DATA_SETTINGS
            )
            self._index_record(record.run_key, record)
        except (TypeError, AttributeError, ValueError) as error:
            raise InputError(f"Invalid record in {path}: {error}") from error

    def _has_precedence(self, key: RunKey, record: Record) -> bool:
        existing = self._records.get(key, {}).get(record.code_digest)
        return existing is None or _get_precedence(record) > _get_precedence(existing)

    def _index_record(self, key: RunKey, record: Record) -> None:
        if self._has_precedence(key, record):
            self._records[key][record.code_digest] = record
        latest = self._latest[key.dataset_key]
        if record.time >= latest.get(key.data_version, record).time:
            latest[key.data_version] = record
        self._latest_time = max(self._latest_time, record.time)

    def _write_records(self, records: list[Record]) -> None:
        if self.directory:
            lines_by_dataset = defaultdict(list)
            for record in records:
                lines_by_dataset[record.dataset].append(record.to_json_line())
            for dataset, lines in lines_by_dataset.items():
                _append_lines(self.directory, dataset, b"".join(lines))
        for record in records:
            self._index_record(record.run_key, record)


def _get_precedence(record: Record) -> tuple[bool, bool, float]:
    return record.check_scores().ok, record.ok, record.time


def _append_lines(directory: Path, dataset: str, lines: bytes) -> None:
    # File names are unique to a host and a directory. Directories can therefore be merged by copying,
    # and the hosts of a job array never append to the same file over a network.
    writer_id = hashlib.sha256(os.fsencode(f"{platform.node()}:{directory.resolve()}")).hexdigest()[:8]
    stem = re.sub(r"[^\w-]", "_", dataset)[:60]
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / ".lock"), (directory / f"{stem}.{writer_id}.jsonl").open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        is_truncated = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * is_truncated + lines)
        file.flush()
        os.fsync(file.fileno())
