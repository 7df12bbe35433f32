"""Saved models, including files written by release 0.1.0."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from baselines import ERM, methods
from decaf import DeCaf, InputError
from decaf.graph import Graph
from tests.fixtures import SMALL_SETTINGS, create_community_data

FIXTURES = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format_1_models/*.npz")), ids=lambda path: path.stem)
def test_a_format_1_model_predicts_as_before_on_nodes_with_edges(path):
    expected = np.load(FIXTURES / "format_1_predictions.npz")
    graph = Graph.from_edges(expected["x"], expected["edge_index"])
    has_edges = graph.adjacency.sum(1) > 0
    probabilities = methods()[path.name.partition(".")[0]].load(path, "cpu").predict_proba(graph).numpy()
    np.testing.assert_allclose(probabilities[has_edges], expected[path.stem][has_edges], atol=1e-4)


def test_loading_leaves_the_callers_random_state():
    initial_state = torch.get_rng_state()
    ERM.load(FIXTURES / "format_1_models/erm.gcn.npz", "cpu")
    assert torch.equal(torch.get_rng_state(), initial_state)


def test_a_file_that_is_not_this_model_is_refused(tmp_path):
    DeCaf(**SMALL_SETTINGS, epochs=1).fit(create_community_data()).save(path := tmp_path / "model")
    with pytest.raises(InputError, match="of 'decaf', not of 'erm'"):
        ERM.load(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        DeCaf.load(path)
    np.savez(tmp_path / "later.npz", header=json.dumps({"format": 3}))
    with pytest.raises(InputError, match="format 3"):
        DeCaf.load(tmp_path / "later.npz")


def test_a_model_of_a_newer_revision_is_refused(tmp_path):
    method = ERM(**SMALL_SETTINGS, epochs=1).fit(create_community_data())
    method.revision = ERM.revision + 1
    method.save(tmp_path / "model.npz")
    with pytest.raises(InputError, match=f"revision {ERM.revision + 1} of 'erm'"):
        ERM.load(tmp_path / "model.npz")
