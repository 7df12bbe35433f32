"""Retraining of recorded cells from their records alone."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from benchmark.experiment.cell import Cell, sort_items
from benchmark.experiment.methods import get_revision
from benchmark.experiment.outcome import Outcome
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import RecordStore
from benchmark.experiment.status import Status
from benchmark.sweep.fill import Resources, fill

# Datasets whose files exist in equivalent versions with different digests, and the note for a verdict.
_EQUIVALENT_FILES = {"elliptic": "another features file"}


@dataclass(frozen=True)
class Verification:
    """A cell's published outcome and the outcome of retraining it."""

    cell: Cell
    published: Outcome
    retrained: Outcome

    def compute_means(self) -> tuple[float, float | None]:
        """Return the published and the retrained mean over their common test graphs; None without any."""
        tests = self._get_common_tests()
        if not tests:
            return fmean(self.published.scores().values()), None
        published_mean, retrained_mean = (
            fmean(score for test in tests for score in result.scores(test).values())
            for result in (self.published, self.retrained)
        )
        return published_mean, retrained_mean

    def is_within_tolerance(self, tolerance: float) -> bool:
        published_mean, retrained_mean = self.compute_means()
        return retrained_mean is not None and abs(retrained_mean - published_mean) <= tolerance

    def format_verdict(self, tolerance: float) -> str:
        if self.retrained.status != Status.OK:
            return f"{self.retrained.status}: {self.retrained.reason}"
        published, retrained = self.published.records[0], self.retrained.records[0]
        published_mean, retrained_mean = self.compute_means()
        if retrained_mean is None:
            digests = f"data_digest {retrained.data_digest}, published {published.data_digest}"
            return f"not the published data ({digests})"
        difference = retrained_mean - published_mean
        verdict = "agrees" if self.is_within_tolerance(tolerance) else f"differs by {difference:+.2f}"
        if published.data_digest != retrained.data_digest:
            return f"{verdict} ({_EQUIVALENT_FILES[published.dataset]})"
        return verdict

    def _get_common_tests(self) -> list[str]:
        if self.retrained.status != Status.OK:
            return []
        published, retrained = self.published.records[0], self.retrained.records[0]
        if published.dataset in _EQUIVALENT_FILES:
            return [name for name in published.test if name in retrained.test]
        if published.data_digest != retrained.data_digest:
            return []
        return [
            name
            for name, digest in published.test_digests.items()
            if retrained.test_digests.get(name) == digest
        ]


def filter_verifiable_cells(
    outcomes: Iterable[tuple[Cell, Outcome]], device_type: str | None, max_seconds: float
) -> tuple[dict[Cell, Outcome], list[str]]:
    """Select the complete cells that the current code can retrain.

    Args:
        outcomes: Published cells with their outcomes. A cell may occur once for each protocol.
        device_type: `cpu` or `cuda` to accept only cells recorded on that type of device; None for any.
        max_seconds: The limit on the recorded training time of a cell's seeds.

    Returns:
        The cells, fixed to their selected backbone and settings, and one message for each reason for
        which complete cells were excluded.
    """
    complete_cells = {
        (_fix_selected_settings(cell, result), result.records[0].revision): result
        for cell, result in outcomes
        if result.status == Status.OK
    }
    verifiable_cells, exclusion_counts = {}, Counter[str]()
    for (cell, revision), result in complete_cells.items():
        device_types = {record.device_type for record in result.records}
        if revision != (current_revision := get_revision(cell.method_class)):
            reason = (
                f"published at method revision {revision}, and this code has revision {current_revision}. "
                "To verify them, check out the `commit` of their records"
            )
        elif device_type and device_types != {device_type}:
            reason = (
                f"recorded on {' and '.join(sorted(device_types))}, and this run uses {device_type}. "
                "Change --device, or pass --any-device and a --tolerance that covers the seeds' spread"
            )
        elif sum(record.train_seconds for record in result.records) > max_seconds:
            reason = f"their seeds took more than --max-seconds {max_seconds:g}"
        else:
            verifiable_cells[cell] = result
            continue
        exclusion_counts[reason] += 1
    return verifiable_cells, [
        f"{count} cells are excluded: {reason}." for reason, count in exclusion_counts.items()
    ]


def _fix_selected_settings(cell: Cell, result: Outcome) -> Cell:
    fixed = sort_items(result.settings | result.records[0].data_settings)
    return replace(cell, backbones=(result.backbone or cell.backbones[0],), fixed=fixed)


def verify_cells(
    cells: Mapping[Cell, Outcome],
    sample_size: int,
    sample_seed: int,
    store: RecordStore,
    resources: Resources,
) -> list[Verification]:
    """Retrain a random sample of `cells`, from `filter_verifiable_cells`, into `store`."""
    sample = dict(random.Random(sample_seed).sample(list(cells.items()), min(sample_size, len(cells))))
    seed_count = max(len(result.records) for result in sample.values())
    sweep = fill(list(sample), Profile("verify", seed_count, "none"), store, resources, retrain=True)
    return [Verification(cell, result, sweep.outcomes[cell]) for cell, result in sample.items()]
