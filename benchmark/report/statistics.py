"""Paired intervals over seeds, and ranks and corrected tests over cells."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from scipy import stats

BySeed = Mapping[int, float]


class Estimate(NamedTuple):
    """A mean and its 95% interval. One observation gives no interval."""

    mean: float
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        bounds = "no interval" if self.interval is None else ", ".join(map(format_signed, self.interval))
        return f"{format_signed(self.mean)} [{bounds}]"


def format_signed(number: float) -> str:
    return f"{number:+z.2f}"


def subtract_by_seed(first: BySeed, second: BySeed) -> dict[int, float]:
    """Return first - second on the seeds that both have. A seed fixes the split, so these are paired."""
    return {seed: first[seed] - second[seed] for seed in first if seed in second}


def average_by_seed(cells: Sequence[BySeed]) -> dict[int, float]:
    """Return the mean over cells, on each seed that all of them have."""
    seeds = set.intersection(*map(set, cells)) if cells else set()
    return {seed: fmean(cell[seed] for cell in cells) for seed in sorted(seeds)}


def estimate_mean(by_seed: BySeed) -> Estimate:
    """Return the mean over seeds, with Student's t interval."""
    values = list(by_seed.values())
    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean, None)
    margin = float(stats.t.ppf(0.975, len(values) - 1)) * stdev(values) / math.sqrt(len(values))
    return Estimate(mean, (mean - margin, mean + margin))


def compute_mean_ranks(scores: np.ndarray) -> np.ndarray:
    """Return each method's mean rank in `scores` [cells, methods]. The best is 1; ties are averaged."""
    return stats.rankdata(-scores, axis=1).mean(0)


def compute_signed_rank_p(differences: np.ndarray) -> float:
    """Return the two-sided p-value of Wilcoxon's signed-rank test, without zero `differences`."""
    unequal = differences[differences != 0]
    return float(stats.wilcoxon(unequal).pvalue) if len(unequal) else 1.0


def apply_holm_correction(p_values: Sequence[float]) -> np.ndarray:
    """Return `p_values` after Holm's step-down correction, in the order given."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.minimum(1, np.maximum.accumulate(scaled))[np.argsort(order)]
