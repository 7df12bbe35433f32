"""Recognise the names of a split's parts and masks, and combine masks into parts."""

import re
from collections.abc import Mapping

import numpy as np

from benchmark.data.leave_out import EXTRA_TEST_PARTS, NO_PART, PART_NAMES, TEST, TRAIN, VALID
from decaf.errors import InputError

PART_BY_NAME = {name: part for part, name in enumerate(PART_NAMES)} | EXTRA_TEST_PARTS
PART_BY_NAME |= {"training": TRAIN, "val": VALID, "dev": VALID, "validation": VALID, "testing": TEST}
PART_BY_NAME |= {"ood_val": VALID, "ood_test": TEST, "id_valid": EXTRA_TEST_PARTS["id_val"]}
_MASK_NAME = re.compile(
    rf"(?:is_|masks?_|idx_)?({'|'.join(PART_BY_NAME)})(?:_?(?:masks?|idx|index|indices|set))?(?:_?(\d+))?"
)


def normalise_part_name(name: str) -> str:
    """Return `name` in lower case, with underscores between its words."""
    return re.sub(r"[- .]", "_", name.lower())


def parse_mask_name(name: str) -> tuple[int, int] | None:
    """Return the part and split number of a name such as `val_mask` or `train_3`, or None for any other."""
    match = _MASK_NAME.fullmatch(normalise_part_name(name))
    return (PART_BY_NAME[match[1]], int(match[2] or 0)) if match else None


def combine_masks(masks: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return each node's part in each split [splits, nodes].

    Args:
        masks: Boolean masks [nodes] by a name that `parse_mask_name` accepts.

    Raises:
        InputError: Two masks of one split overlap.
    """
    keys = {name: key for name in masks if (key := parse_mask_name(name))}
    numbers = sorted({number for _, number in keys.values()})
    parts = np.full((len(numbers), len(next(iter(masks.values())))), NO_PART, np.int8)
    for name, (part, number) in keys.items():
        split_parts = parts[numbers.index(number)]
        if len(nodes := np.flatnonzero(masks[name] & (split_parts != NO_PART) & (split_parts != part))):
            other_name = next(other for other in keys if keys[other] == (split_parts[nodes[0]], number))
            raise InputError(f"the node at index {nodes[0]} is in both '{other_name}' and '{name}'.")
        split_parts[masks[name]] = part
    return parts
