"""The size of the state of EERM's editors. This module does not import torch."""

# Slots are allocated in blocks of this size, which is the vector width of the Numba kernel.
SLOT_BLOCK_SIZE = 16
# A logit, two moments and a source take 16 bytes. The lookup index of a backend takes up to about 12.
_BYTES_PER_SLOT = 28


def compute_slot_count(node_count: int, flip_count: int, max_step_count: int) -> int:
    """Return the slots per column: the default slot and one per possible source, in whole blocks."""
    return (min(node_count, flip_count * max_step_count) // SLOT_BLOCK_SIZE + 1) * SLOT_BLOCK_SIZE


def estimate_editor_bytes(editor_count: int, node_count: int, flip_count: int, max_step_count: int) -> int:
    """Return the memory that `Editors` with these arguments holds for a graph of `node_count` nodes."""
    slot_count = compute_slot_count(node_count, flip_count, max_step_count)
    return _BYTES_PER_SLOT * editor_count * node_count * slot_count
