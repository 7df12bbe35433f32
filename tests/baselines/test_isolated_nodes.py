"""Nodes without edges, in a graph where every labelled node has some."""

from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from baselines import methods
from benchmark import data
from tests.fixtures import SMALL_SETTINGS

DIRECTORY = Path(__file__).with_name("isolated_nodes")


@cache
def compute_isolated_accuracy(name):
    split, expected = data.load(DIRECTORY).split(0), pd.read_csv(DIRECTORY / "expected.csv")
    assert split.whole.adjacency[expected["id"].to_numpy()].nnz == 0
    predicted = (
        methods()[name](**SMALL_SETTINGS, epochs=100).fit_task(split.task).predict(split.whole).numpy()
    )
    return 100 * (predicted[expected["id"]] == expected["label"]).mean()


@pytest.mark.parametrize("name", ["decaf", "decaf-plus"])
def test_a_node_without_edges_is_predicted_from_its_features(name):
    assert compute_isolated_accuracy(name) >= compute_isolated_accuracy("mlp") - 3 > 90
