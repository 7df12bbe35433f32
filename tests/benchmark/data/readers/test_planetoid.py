import pickle

import numpy as np
import pytest
import scipy.sparse as sp

from benchmark.data import load, sources
from benchmark.data.compression import compute_sha256
from benchmark.data.readers.planetoid import read_planetoid
from decaf.errors import InputError
from tests.benchmark.data.files import get_edge_set, to_dense


@pytest.fixture
def paths(tmp_path):
    """Five nodes. The test rows are nodes 4 and 2, so node 3 has no row."""
    (tmp_path / "cora").mkdir()
    paths = [tmp_path / file.path for file in sources.GRAPH_FILES["cora"]]
    allx, tx = sp.csr_matrix([[1, 0], [0, 1]]), sp.csr_matrix([[4, 4], [2, 2]])
    ally, ty = np.eye(3, dtype=int)[[1, 0]], np.eye(3, dtype=int)[[2, 1]]
    for path, content in zip(paths, (allx, ally, tx, ty, {0: [1, 1, 0], 3: [4]}), strict=False):
        path.write_bytes(pickle.dumps(content, protocol=2))
    paths[-1].write_text("4\n2\n")
    return paths


def test_rows_follow_test_index_and_skipped_nodes_are_unlabelled(paths):
    result = read_planetoid(paths, [compute_sha256(path) for path in paths])
    assert to_dense(result.graph.x).tolist() == [[1, 0], [0, 1], [2, 2], [0, 0], [4, 4]]
    assert result.labels.tolist() == [1, 0, 1, -1, 2]
    assert get_edge_set(result.graph) == {(0, 1), (3, 4)}


def test_hash_mismatch_prevents_unpickling(paths, tmp_path, monkeypatch):
    monkeypatch.setattr(pickle, "loads", lambda *_, **__: pytest.fail("The file was unpickled."))
    with pytest.raises(InputError, match=r"ind\.cora\.allx: expected SHA-256 9419ba2f"):
        load("cora", tmp_path)
