"""Estimates of a run's training time, from the records of the most similar runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from benchmark.experiment.records import Record, RunKey
from decaf.settings import Value

# Per epoch of the epoch limit, where no record is similar.
DEFAULT_SECONDS_PER_EPOCH = 0.02


def _list_groups(dataset: str, backbone: str, method: str, settings: Mapping[str, Value]) -> list[tuple]:
    """Return the groups of similar runs that a run belongs to, the most specific first."""
    # Other schedules predict poorly: short runs are mostly overhead, and long ones stop early.
    schedule, names = (settings["epochs"], settings["patience"]), (dataset, backbone, method)
    return [*((*names[:length], key) for length in (3, 2, 1) for key in (schedule, None)), (schedule,)]


class CostModel:
    """The mean time per epoch of the successful `records`, by group of similar runs."""

    def __init__(self, records: Iterable[Record]) -> None:
        samples = defaultdict(list)
        for record in records:
            if record.ok:
                seconds_per_epoch = record.train_seconds / max(1, int(record.settings["epochs"]))
                for group in _list_groups(record.dataset, record.backbone, record.method, record.settings):
                    samples[group].append(seconds_per_epoch)
        self._means = {group: fmean(values) for group, values in samples.items()}

    def estimate_run_seconds(self, key: RunKey) -> float:
        settings = dict(key.settings)
        groups = _list_groups(key.dataset_key.dataset, key.backbone, key.method, settings)
        means = (self._means[group] for group in groups if group in self._means)
        return next(means, DEFAULT_SECONDS_PER_EPOCH) * int(settings["epochs"])


def format_run_count(count: int) -> str:
    return f"{count} run{'s' * (count != 1)}"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
