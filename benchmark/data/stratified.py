"""The splits of a user's graph that do not shift classes: 60% training, 20% validation and 20% test."""

import numpy as np

from benchmark.data.dataset import UNLABELLED
from benchmark.data.leave_out import MIN_CLASS_SIZE, NO_PART, TRAIN, draw_class_split


def draw_stratified_split(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return each node's part [nodes]. A class of `labels` [nodes] too small for every part only trains."""
    class_sizes = np.bincount(labels[labels != UNLABELLED])
    parts = draw_class_split(labels, [TRAIN] * len(class_sizes), seed, minority_divisor=5)
    parts[np.isin(labels, np.flatnonzero(class_sizes < MIN_CLASS_SIZE))] = TRAIN
    return parts


def split_in_order(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each node's part [nodes], with the lowest `values` [nodes] in training. Ties share a part.

    Args:
        values: The number or time of each node.
        labels: Each node's class, or `UNLABELLED`, of shape [nodes].
    """
    is_labelled = labels != UNLABELLED
    boundaries = np.quantile(values[is_labelled], [0.6, 0.8], method="inverted_cdf")
    return np.where(is_labelled, np.searchsorted(boundaries, values), NO_PART).astype(np.int8)
