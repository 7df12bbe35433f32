"""A model's features, grouped and named as the user's columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmark.data.features import parsing
from benchmark.data.features.encoder import FeatureEncoder
from decaf.graph import Graph


@dataclass(frozen=True, eq=False)
class NamedInput:
    """A categorical column, or one number of any other column.

    Attributes:
        features: Its feature indices.
        value: The text of one node's value, in the units of the user's file.
    """

    name: str
    features: np.ndarray
    value: str


def compute_feature_means(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Return the mean features, float32 [features], of the node indices `nodes`."""
    return (graph.x[nodes].sum(axis=0, dtype=np.float64) / len(nodes)).astype(np.float32)


def list_inputs(encoder: FeatureEncoder | None, x: np.ndarray) -> Iterator[NamedInput]:
    """Yield the inputs of the node whose encoded features are `x` [features].

    Args:
        encoder: None if the features are used as given. They are then named `x[0]`, `x[1]`, ...
    """
    if encoder is None:
        yield from (NamedInput(f"x[{i}]", np.array([i]), f"{value:.6g}") for i, value in enumerate(x))
        return
    start = 0
    for encoding in encoder.encodings:
        features = np.arange(start, start := start + encoding.width)
        if encoding.type != parsing.CATEGORY:
            for name, index in zip(encoding.feature_names, features.tolist(), strict=True):
                yield NamedInput(name, np.array([index]), _format_number(encoder, index, float(x[index])))
        elif encoding.width:
            categories = [encoding.categories[code] for code in np.flatnonzero(x[features]).tolist()]
            yield NamedInput(encoding.name, features, categories[0] if categories else "empty or unseen")


def _format_number(encoder: FeatureEncoder, index: int, value: float) -> str:
    if index >= encoder.statistics.shape[1]:  # An indicator, which is not standardised.
        return f"{value:g}"
    fill_value, offset, scale = encoder.statistics[:, index]
    if np.isinf(scale):
        return "constant in training"
    if np.float32((fill_value - offset) / scale) == value:
        return "empty, or the mean"
    # The feature is float32, so digits far below the column's scale are rounding errors.
    decimal_count = 5 - int(np.ceil(np.log10(scale * max(1, abs(value)))))
    return f"{round(value * scale + offset, decimal_count) + 0.0:.12g}"
