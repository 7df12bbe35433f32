import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from baselines import methods
from benchmark.data import load, sources
from benchmark.data.catalog import DATASETS, FACEBOOK_TRAIN_SCHOOLS, FACEBOOK_VALID_SCHOOLS
from benchmark.data.loading import load_single_graph
from decaf.metrics import compute_scores
from tests.benchmark.data.files import get_edge_set, to_dense

pytestmark = pytest.mark.real_data


def assert_graph_matches(actual, expected):
    assert np.array_equal(to_dense(actual.graph.x), expected.x.numpy())
    assert get_edge_set(actual.graph) == {(a, b) for a, b in expected.edge_index.T.tolist() if a < b}
    assert np.array_equal(np.maximum(actual.labels, 0), expected.y.numpy())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_planetoid_reader_matches_pyg(name, require_real_files):
    from torch_geometric.io import read_planetoid_data

    extra = [sources.RemoteFile(f"{name}/ind.{name}.{part}", "") for part in "xy"]  # Only PyG reads these.
    data_dir = require_real_files([*sources.GRAPH_FILES[name], *extra])
    assert_graph_matches(
        load_single_graph(DATASETS[name], data_dir), read_planetoid_data(str(data_dir / name), name)
    )


@pytest.mark.parametrize("name", ["amazon-photo", "coauthor-cs"])
def test_gnn_benchmark_reader_matches_pyg(name, require_real_files):
    from torch_geometric.io import read_npz

    [file] = sources.GRAPH_FILES[name]
    data_dir = require_real_files([file])
    assert_graph_matches(load_single_graph(DATASETS[name], data_dir), read_npz(str(data_dir / file.path)))


def test_citeseer_unlabelled_nodes_are_in_graph_but_not_in_split(require_real_files):
    split = load("citeseer", require_real_files(sources.GRAPH_FILES["citeseer"])).split(0)
    used = np.concatenate([part.index for part in (*split.task.train, *split.task.valid, split.test[""])])
    excluded = np.setdiff1d(np.arange(3327), used)
    assert len(used) == 3312 and len(excluded) == 15
    assert split.whole.x[excluded].nnz == 0 and split.whole.adjacency[excluded].nnz > 0


@pytest.mark.parametrize(("name", "directed"), [("tolokers", 1_038_000), ("squirrel", 93_996)])
def test_heterophilous_graphs_are_made_symmetric(name, directed, require_real_files):
    adjacency = load(name, require_real_files(sources.GRAPH_FILES[name])).split(0).whole.adjacency
    assert adjacency.nnz == directed and (adjacency != adjacency.T).nnz == 0


@pytest.mark.parametrize("name", [*sources.GRAPH_FILES, *FACEBOOK_TRAIN_SCHOOLS, "elliptic"])
def test_digest_is_equal_across_processes(name, require_real_files):
    if name in FACEBOOK_TRAIN_SCHOOLS:
        files = [
            sources.SCHOOL_FILES[s]
            for s in (*FACEBOOK_TRAIN_SCHOOLS[name], *FACEBOOK_VALID_SCHOOLS, "Brown11")
        ]
    else:
        files = sources.GRAPH_FILES.get(name, sources.ELLIPTIC_FILES)
    data_dir = require_real_files(files)
    first = load(name, data_dir).digest
    script = "import sys; from benchmark.data import load; print(load(*sys.argv[1:]).digest)"
    assert subprocess.check_output([sys.executable, "-c", script, name, data_dir], text=True).strip() == first


def test_cora_as_shuffled_csv_scores_like_the_built_in_cora(require_real_files, tmp_path):
    built_in = load("cora", require_real_files(sources.GRAPH_FILES["cora"])).split(0)
    parts = {"train": built_in.task.train[0], "valid": built_in.task.valid[0], "test": built_in.test[""]}
    nodes = pd.DataFrame(to_dense(built_in.whole.x).astype(int)).assign(label=0, split="")
    for name, part in parts.items():
        nodes.loc[part.index, "label"], nodes.loc[part.index, "split"] = part.labels, name
    edges = pd.DataFrame(sorted(get_edge_set(built_in.whole)), columns=["source", "target"])
    nodes.sample(frac=1, random_state=0).to_csv(tmp_path / "nodes.csv", index_label="id")
    edges.sample(frac=1, random_state=0).to_csv(tmp_path / "edges.csv", index=False)

    def compute_mean_score(split):
        test = split.test[""]
        fitted = (
            methods()["erm"](seed=seed, device="cpu", epochs=150, lr=0.01).fit_task(split.task)
            for seed in range(3)
        )
        return np.mean(
            [
                compute_scores(test.labels, m.compute_probabilities(test.graph, test.index))["macro_f1"]
                for m in fitted
            ]
        )

    assert compute_mean_score(load(tmp_path).split(0)) == pytest.approx(compute_mean_score(built_in), abs=2.5)
