import numpy as np
import pandas as pd
import pytest

from tests.benchmark.sweep.helpers import workspace  # noqa: F401


@pytest.fixture(scope="package")
def tables():
    """Nodes and edges. A node is `bad` exactly if its own `risk` is high or a neighbour is `flagged`."""
    rng, count = np.random.default_rng(0), 1200
    pairs = np.unique(np.sort(rng.integers(count, size=(2 * count, 2)), 1), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    risk, flagged = (
        np.where(rng.random(count) < 0.12, 90, 10) + rng.integers(9, size=count),
        rng.random(count) < 0.04,
    )
    flagged_count = np.bincount(pairs.ravel(), flagged[pairs[:, ::-1].ravel()], count)
    ids = np.array([f"n{index}" for index in range(count)])
    columns = {
        "id": ids,
        "label": np.where((risk > 50) | (flagged_count > 0), "bad", "good"),
        "split": rng.choice(["train", "valid", "test"], count, p=[0.6, 0.2, 0.2]),
        "age": rng.normal(40, 10, count).round(1),
        "risk": risk,
        "flagged": flagged.astype(int),
        "colour": rng.choice(["red", "$blue$", "green"], count),
    }
    return pd.DataFrame(columns), pd.DataFrame(ids[pairs], columns=["source", "target"])
