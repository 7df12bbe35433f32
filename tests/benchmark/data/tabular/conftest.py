import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frames():
    """Return the nodes and edges of a graph with one column of each type, in which 'fraud' is rare."""
    rng = np.random.default_rng(0)
    count = 60
    nodes = pd.DataFrame(
        {
            "id": np.arange(count),
            "label": np.where(np.arange(count) % 5, "legit", "fraud"),
            "split": ["train", "train", "valid", "test"] * (count // 4),
            "amount": np.append(rng.normal(0, 2000, count - 1).round(2), np.nan),
            "member": rng.random(count) < 0.5,
            "city": rng.choice(["São Paulo", "Oslo", "St John's"], count),
            "opened": pd.Timestamp("2025-01-03") + pd.to_timedelta(rng.permutation(count), "D"),
            "name": [f"customer {index}" for index in range(count)],
        }
    )
    return nodes, pd.DataFrame(rng.integers(0, count, (90, 2)), columns=["source", "target"])


@pytest.fixture
def write_graph(tmp_path_factory):
    def write_graph(nodes, edges):
        directory = tmp_path_factory.mktemp("graph")
        nodes.to_csv(directory / "nodes.csv", index=False)
        edges.to_csv(directory / "edges.csv", index=False)
        return directory

    return write_graph
