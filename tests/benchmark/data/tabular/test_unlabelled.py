"""A stored feature encoder applied to new files and DataFrames."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmark.data import load
from benchmark.data.features.encoder import FeatureEncoder
from benchmark.data.tabular.graph import create_dataframe_dataset
from benchmark.data.unlabelled import build_unlabelled_graph, read_unlabelled_graph
from decaf.errors import InputError
from tests.benchmark.data.files import INPUTS, get_edge_set, to_dense, write_heterophilous


def restore_encoder(encoder):
    header, arrays = encoder.to_state()
    assert all(array.dtype == np.float64 for array in arrays.values())
    return FeatureEncoder.from_state(json.loads(json.dumps(header)), arrays)


def assert_graphs_equal(actual, expected):
    assert type(actual.x) is type(expected.x) and np.array_equal(to_dense(actual.x), to_dense(expected.x))
    assert get_edge_set(actual) == get_edge_set(expected)


@pytest.mark.parametrize(
    "name", ["vector-cell-dgl", "no-features", "graphland-layout", "mat-file", "table-names"]
)
def test_training_files_give_training_graph(name):
    dataset = load(INPUTS / name)
    node_ids, graph = read_unlabelled_graph(INPUTS / name, restore_encoder(dataset.split(1).encoder))
    assert node_ids == dataset.node_ids
    assert_graphs_equal(graph, dataset.split(1).whole)


def test_dataframes_in_any_column_order_give_training_graph(frames, write_graph):
    nodes, edges = frames
    nodes = nodes.assign(account=nodes.id, id=nodes.id + 1000)
    split = load(write_graph(nodes, edges), settings={"id_column": "account"}).split(0)
    nodes = nodes.drop(columns=["label", "split"]).iloc[:, ::-1].rename(columns=str.upper)
    assert_graphs_equal(build_unlabelled_graph(nodes, edges, restore_encoder(split.encoder))[1], split.whole)


def test_new_nodes_use_training_statistics_and_vocabulary(frames):
    encoder = restore_encoder(create_dataframe_dataset(*frames).split(0).encoder)
    assert encoder.feature_names == ("amount", "member", "city=Oslo", "city=St John's", "city=São Paulo")
    assert encoder.feature_columns == ("amount", "member", "city", "city", "city")
    train = frames[0].query("split == 'train'")
    nodes = pd.DataFrame({"city": ["Lima", "oslo"], "member": [None, True], "amount": [100, None]})
    scaled_amount = (100 - train.amount.mean()) / train.amount.std(ddof=0)
    expected = [[scaled_amount, train.member.mean(), 0, 0, 0], [0, 1, 1, 0, 0]]
    np.testing.assert_allclose(to_dense(encoder.transform(nodes)), expected, rtol=1e-6)
    with pytest.raises(InputError, match="no column 'member', which the model was trained on"):
        encoder.transform(nodes.drop(columns="member"))
    with pytest.raises(InputError, match="row 2: 'high' in the numeric column 'amount'"):
        encoder.transform(nodes.assign(amount=[1, "high"]))


def test_codes_that_lost_leading_zeros_are_rejected(frames):
    nodes = frames[0].assign(city=pd.Categorical(["0150", "4020", "4020"] * 20))
    encoder = create_dataframe_dataset(nodes, frames[1]).split(0).encoder
    with pytest.raises(InputError, match="leading zeros"):
        encoder.transform(nodes.assign(city=nodes.city.astype(int)))


def test_invalid_state_is_rejected(frames):
    header, arrays = create_dataframe_dataset(*frames).split(0).encoder.to_state()
    with pytest.raises(InputError, match="stored feature encoder is invalid"):
        FeatureEncoder.from_state(header, {"statistics": arrays["statistics"][:, 1:]})


def test_npz_needs_no_labels_and_no_encoder(tmp_path):
    arrays = write_heterophilous(tmp_path / "g.npz", node_labels=None)
    assert np.array_equal(read_unlabelled_graph(tmp_path / "g.npz", None)[1].x, arrays["node_features"])
    with pytest.raises(InputError, match=r"needs an \.npz file"):
        read_unlabelled_graph(INPUTS / "control", None)
