"""DGL graphs as input. DGL has no wheel for Python 3.14, so `make test-dgl` runs the cases that need it."""

import numpy as np
import pytest
import torch

from decaf import DeCaf, InputError
from decaf.convert import to_task
from tests.fixtures import SMALL_SETTINGS, create_community_data


class FakeDGLGraph:
    """The part of `dgl.DGLGraph`'s interface that the conversion may use."""

    def __init__(self, edges, num_nodes):
        self._edges, self.ndata = edges, {}

    def edges(self):
        return self._edges


@pytest.fixture(params=["fake", "real"])
def create_dgl_graph(request):
    graph_class = FakeDGLGraph if request.param == "fake" else pytest.importorskip("dgl").graph

    def create_dgl_graph(data, **ndata):
        graph = graph_class(tuple(data.edge_index), num_nodes=data.num_nodes)
        graph.ndata.update({key: data[attribute] for key, attribute in ndata.items()})
        return graph

    return create_dgl_graph


def test_dgl_graph_fits_like_pyg_data(create_dgl_graph):
    data = create_community_data()
    graph = create_dgl_graph(data, feat="x", label="y", train_mask="train_mask", val_mask="val_mask")
    actual, expected = (
        DeCaf(**SMALL_SETTINGS, epochs=5).fit(given).predict_proba(given) for given in (graph, data)
    )
    assert torch.equal(actual, expected)


def test_alternative_ndata_keys_are_accepted(create_dgl_graph):
    data = create_community_data()
    task = to_task(create_dgl_graph(data, x="x", y="y", train_mask="train_mask", valid_mask="val_mask"))
    [valid] = task.valid
    assert np.array_equal(valid.index, np.flatnonzero(data.val_mask))
    assert np.array_equal(valid.labels, data.y[data.val_mask]) and np.array_equal(valid.graph.x, data.x)


def test_missing_ndata_key_is_named(create_dgl_graph):
    with pytest.raises(InputError, match="train_mask"):
        to_task(create_dgl_graph(create_community_data(), feat="x", label="y", val_mask="val_mask"))
