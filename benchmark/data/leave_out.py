"""Soft label leave-out: a different group of classes dominates each part (train, valid, test) of a split."""

from collections.abc import Sequence

import numpy as np

from benchmark.data.dataset import UNLABELLED

PARTS = TRAIN, VALID, TEST = 0, 1, 2
PART_NAMES = ("train", "valid", "test")
NO_PART = -1
# In-distribution nodes that a given split holds out, as in GOOD. They are scored, and select nothing.
EXTRA_TEST_PARTS = {"id_val": 3, "id_test": 4}
MIN_CLASS_SIZE = len(PARTS)


def assign_classes_to_parts(num_classes: int, grouping: int = 0) -> np.ndarray:
    """Return the part [num_classes] that receives most nodes of each class.

    Args:
        num_classes: The number of classes.
        grouping: 0 assigns the classes in order. Any other value seeds a permutation of them.
    """
    class_parts = np.minimum(np.arange(num_classes) // max(1, num_classes // 3), TEST)
    return np.random.RandomState(grouping).permutation(class_parts) if grouping else class_parts


def draw_leave_out_split(
    labels: np.ndarray, class_parts: Sequence[int] | np.ndarray, seed: int
) -> np.ndarray:
    """Return the result of `draw_class_split` with 80% of each class in its part."""
    return draw_class_split(labels, class_parts, seed, minority_divisor=10)


def draw_class_split(
    labels: np.ndarray, class_parts: Sequence[int] | np.ndarray, seed: int, minority_divisor: int
) -> np.ndarray:
    """Return each node's part [nodes], or `NO_PART` if it is unlabelled.

    Args:
        labels: Each node's class, or `UNLABELLED`, of shape [nodes].
        class_parts: Each class's part [classes], which gets most of its nodes.
        seed: The seed of the node permutation.
        minority_divisor: Both other parts get a class's size divided by this, and at least one node.
    """
    # NumPy guarantees RandomState's stream across versions, but not Generator's.
    order = np.random.RandomState(seed).permutation(np.flatnonzero(labels != UNLABELLED))
    parts = np.full(len(labels), NO_PART, np.int8)
    for label, majority_part in enumerate(class_parts):
        class_nodes = order[labels[order] == label]
        minority_size = max(1, (len(class_nodes) + minority_divisor // 2) // minority_divisor)
        first_part, second_part = (part for part in PARTS if part != majority_part)
        parts[class_nodes[:minority_size]] = first_part
        parts[class_nodes[minority_size : 2 * minority_size]] = second_part
        parts[class_nodes[2 * minority_size :]] = majority_part
    return parts
