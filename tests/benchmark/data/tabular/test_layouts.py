"""Published file layouts. Most directories in inputs/ hold the graph `control`."""

import gzip
import json
import pickle
import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

from benchmark.data import limits, load
from decaf.errors import InputError
from tests.benchmark.data.conftest import DATA_DIR
from tests.benchmark.data.files import INPUTS, get_edge_set, to_dense

NODES, EDGES = (pd.read_csv(INPUTS / "control" / name) for name in ("nodes.csv", "edges.csv"))
FEATURE_NAMES = ["f0", "f1", "f2", "f3"]


def assert_is_control(dataset):
    split, ids = dataset.split(0), np.array(dataset.node_ids, int)
    nodes = NODES.loc[ids]
    train_features = nodes.loc[nodes.split == "train", FEATURE_NAMES]
    expected_x = (nodes[FEATURE_NAMES] - train_features.mean()) / train_features.std(ddof=0)
    np.testing.assert_allclose(split.whole.x, expected_x, atol=1e-6)
    edges = {frozenset(ids[list(edge)]) for edge in get_edge_set(split.whole)}
    assert edges == {frozenset(edge) for edge in EDGES.to_numpy() if edge[0] != edge[1]}
    assert split.class_names == ("0", "1", "2")
    for name, part in {
        "train": split.task.train[0],
        "valid": split.task.valid[0],
        "test": split.test[""],
    }.items():
        assert np.array_equal(part.index, np.flatnonzero(nodes.split == name))
        assert np.array_equal(part.labels, nodes.label.iloc[part.index])


def get_part_sizes(dataset):
    return [sum(counts) for counts in dataset.description.class_counts.values()]


@pytest.mark.parametrize(
    "name",
    [
        "control",
        "float-edge-ids",
        "graphml",
        "graphml/graph.graphml",
        "label-mixed-float",
        "mask-columns",
        "pandas-index",
        "table-names",
        "vector-cell-dgl",
    ],
)
def test_layout_gives_control_graph(name):
    assert_is_control(load(INPUTS / name))


@pytest.mark.parametrize(
    ("name", "part_sizes", "feature_count"),
    [
        ("npz-singular-masks", [60, 30, 30], 4),
        ("npz-gnn-benchmark", [72, 24, 24], 4),
        ("binary-no-split", [72, 24, 24], 4),
        ("graphland-layout", [54, 27, 27], 4),
        ("label-minus-one", [20, 10, 10], 4),
        ("good-id-splits", [60, 20, 20, 10, 10], 4),
        ("good-env-id", [60, 30, 30], 4),
    ],
)
def test_layout_has_expected_sizes(name, part_sizes, feature_count):
    dataset = load(INPUTS / name)
    assert (get_part_sizes(dataset), dataset.split(0).task.num_features) == (part_sizes, feature_count)
    assert set(dataset.split(0).class_names) <= {"0", "1", "2"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gephi-display-label-split", "unique per node.*--set label_column=group"),
        ("id-column-mismatch", "'new_id' fits the edges: use --set id_column=new_id"),
        ("headerless-tables", "the header is absent.*Add a first line"),
    ],
)
def test_error_says_how_to_proceed(name, message):
    with pytest.raises(InputError, match=message):
        load(INPUTS / name)


def test_settings_select_label_and_id_columns():
    assert_is_control(load(INPUTS / "gephi-display-label-split", settings={"label_column": "Group"}))
    description = load(INPUTS / "id-column-mismatch", settings={"id_column": "new_id"}).description
    assert list(description.used_columns) == FEATURE_NAMES and list(description.dropped_columns) == ["id"]


def test_env_id_gives_environments():
    split = load(INPUTS / "good-env-id").split(0)
    assert len(split.task.train) == 3
    assert np.array_equal(split.environments, pd.read_csv(INPUTS / "good-env-id/nodes.csv").env_id)


def test_in_distribution_parts_are_further_tests():
    dataset, names = load(INPUTS / "good-id-splits"), pd.read_csv(INPUTS / "good-id-splits/nodes.csv").split
    assert list(dataset.test_digests) == ["", "id_val", "id_test"]
    for name, part in dataset.split(0).test.items():
        assert np.array_equal(part.index, np.flatnonzero(names == (name or "test")))


@pytest.mark.parametrize("name", ["no-features", "name-column"])
def test_graph_without_usable_columns_gets_structural_features(name):
    dataset = load(INPUTS / name)
    graph = nx.from_scipy_sparse_array(dataset.split(0).whole.adjacency)
    rows = []
    for node in graph:
        neighbours = np.log1p([graph.degree[other] for other in graph[node]] or [0])
        statistics = neighbours.min(), neighbours.max(), neighbours.mean(), neighbours.std()
        rows.append([np.log1p(graph.degree[node]), *statistics])
    train_rows = np.array(rows)[NODES.split == "train"]
    expected = (rows - train_rows.mean(axis=0)) / train_rows.std(axis=0)
    np.testing.assert_allclose(dataset.split(0).whole.x, expected, atol=1e-5)
    assert "structural" in dataset.description.format_text()
    assert ("Columns dropped: name" in dataset.description.format_text()) == (name == "name-column")


@pytest.mark.parametrize(("settings", "column"), [({}, 1), ({"label_column": "status"}, 0)])
def test_facebook_file_has_categorical_features_and_code_zero_is_missing(settings, column):
    info = loadmat(INPUTS / "mat-file/school.mat", spmatrix=False)["local_info"]
    split = load(INPUTS / "mat-file", settings=settings).split(0)
    test = split.test[""]
    assert [int(split.class_names[label]) for label in test.labels] == info[test.index, column].tolist()
    assert np.array_equal(to_dense(split.whole.x).sum(axis=1), (np.delete(info, column, 1) > 0).sum(axis=1))


def write_side_files(directory, feature_file):
    NODES[["id"]].to_csv(directory / "nodes.csv", index=False)
    NODES[["id", "label"]][::-1].to_csv(directory / "labels.csv", index=False)
    NODES[["id", "split"]][::-1].to_csv(directory / "split.csv", index=False)
    NODES[["id", "f0"]].to_csv(directory / "feature_importance.csv", index=False)
    EDGES.to_csv(directory / "edges.csv", index=False)
    x = NODES[FEATURE_NAMES].to_numpy()
    if feature_file == "features.npy":
        np.save(directory / feature_file, x)
    else:
        (directory / feature_file).write_text(json.dumps(dict(reversed(list(enumerate(x.tolist()))))))


@pytest.mark.parametrize("feature_file", ["features.npy", "toy_features.json"])
def test_side_files_are_joined(tmp_path, feature_file):
    write_side_files(tmp_path, feature_file)
    assert_is_control(load(tmp_path))


def test_npy_features_of_ambiguous_order_or_with_objects_are_rejected(tmp_path):
    write_side_files(tmp_path, "features.npy")
    NODES[["id"]][::-1].to_csv(tmp_path / "nodes.csv", index=False)
    with pytest.raises(InputError, match="may follow the ids or the rows"):
        load(tmp_path)
    for content in (np.array([[{}]], object), None):
        np.save(tmp_path / "features.npy", content)
        with pytest.raises(InputError, match=r"Cannot read .*features\.npy"):
            load(tmp_path)


def test_index_lists_become_indicators(write_graph):
    directory = write_graph(NODES[["id", "label", "split"]], EDGES)
    lists = {node: [10 * label, 99, 99][: 1 + node % 3] for node, label in NODES.label.items()}
    (directory / "features.json").write_text(json.dumps(lists))
    split = load(directory).split(0)
    assert split.encoder.feature_names == ("features=0", "features=10", "features=20", "features=99")
    assert to_dense(split.whole.x).tolist() == [[i in row for i in (0, 10, 20, 99)] for row in lists.values()]


@pytest.mark.parametrize(
    "pattern",
    ["[{} {}\n {} {}]", "tensor([{}, {}, {}, {}])", "{{{},{},{},{}}}", "{}|{}|{}|{}", "{};{};{};{}"],
)
def test_vector_spellings(write_graph, pattern):
    vectors = [pattern.format(*row) for row in NODES[FEATURE_NAMES].to_numpy()]
    assert_is_control(load(write_graph(NODES[["id", "label", "split"]].assign(x=vectors), EDGES)))


def test_edges_with_pandas_default_header(write_graph):
    directory, edges = write_graph(NODES, EDGES), EDGES.set_axis([0, 1], axis=1)
    edges.to_csv(directory / "edges.csv")
    assert_is_control(load(directory))
    with pytest.raises(InputError, match="'0,1' may be an edge or pandas' default header"):
        load(write_graph(NODES, edges))


def test_truncated_vector_is_rejected(write_graph):
    nodes = NODES[["id", "label"]].assign(words=["0,1,1"] * 119 + ["0,1"])
    with pytest.raises(InputError, match="row 121: expected 3 numbers in the column 'words', found 2"):
        load(write_graph(nodes, EDGES))


@pytest.mark.parametrize("suffix", [".parquet", ".csv.gz", ".csv.bz2", ".csv.xz", ".csv.zip"])
def test_parquet_and_compressed_tables(tmp_path, suffix):
    if suffix == ".parquet":
        nodes = NODES[["id", "label", "split"]].assign(x=list(NODES[FEATURE_NAMES].to_numpy()))
        nodes.set_index("id").to_parquet(tmp_path / "nodes.parquet")
        EDGES.to_parquet(tmp_path / "edges.parquet")
    else:
        NODES.to_csv(tmp_path / f"nodes{suffix}", index=False)
        EDGES.to_csv(tmp_path / f"edges{suffix}", index=False)
    assert_is_control(load(tmp_path))
    path = tmp_path / f"edges{suffix}"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"Cannot read .*edges"):
        load(tmp_path)


def test_limit_applies_to_decompressed_size(tmp_path, monkeypatch):
    (tmp_path / "nodes.csv.gz").write_bytes(gzip.compress(b"id,label\n" * 1000))
    (tmp_path / "edges.csv").touch()
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="when decompressed; the limit is 1,000"):
        load(tmp_path)


@pytest.mark.parametrize(
    "header", ["", "# Directed graph\n# FromNodeId ToNodeId", "node_id node_id", "payer payee"]
)
@pytest.mark.parametrize("number_format", ["%d", "%.18e"])
def test_edge_list_with_any_header(write_graph, header, number_format):
    directory = write_graph(NODES, EDGES)
    np.savetxt(directory / "edges.csv", EDGES, number_format, header=header, comments="")
    assert_is_control(load(directory))


def test_integer_ids_with_leading_zeros_are_distinct(write_graph):
    with pytest.raises(InputError, match="the source '007' is not an id"):
        load(write_graph(NODES, EDGES.astype(str).replace("7", "007")))


def test_only_fitting_columns_are_selected_and_reported(write_graph):
    edges = EDGES.set_axis(["payer", "payee"], axis=1).assign(amount=0.5)[["amount", "payer", "payee"]]
    dataset = load(write_graph(NODES.rename(columns={"id": "account", "split": "fold"}), edges))
    assert_is_control(dataset)
    assert "id = account; source = payer; target = payee; split = fold" in dataset.description.format_text()


def test_ambiguous_files_and_columns_need_a_setting(tmp_path):
    directory = shutil.copytree(INPUTS / "graphland-layout", tmp_path / "graph")
    shutil.copy(directory / "split_masks_RL.csv", directory / "split_masks_TH.csv")
    EDGES.set_axis(["a", "b"], axis=1).assign(weight=1).to_csv(directory / "edgelist.csv", index=False)
    with pytest.raises(InputError, match=r"several split files.*--set split_file=NAME"):
        load(directory)
    settings = {"split_file": "split_masks_TH.csv"}
    with pytest.raises(InputError, match="--set source_column=NAME"):
        load(directory, settings=settings)
    dataset = load(directory, settings=settings | {"source_column": "a", "target_column": "b"})
    assert dataset.digest == load(INPUTS / "graphland-layout").digest


def test_graphland_info_declares_categories(write_graph):
    directory = write_graph(NODES.assign(region=NODES.id % 2 + 5), EDGES)
    (directory / "info.yaml").write_text("categorical_features_names:\n- region\n")
    assert load(directory).split(0).encoder.feature_names[4:] == ("region=5", "region=6")


def test_description_is_picklable():
    description = load(INPUTS / "control").description
    assert pickle.loads(pickle.dumps(description)) == description


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "settings", "counts"),
    [
        ("webkb/texas", {}, (183, 279, 5)),
        ("twitch/DE", {"id_column": "new_id", "label_column": "mature"}, (9498, 153138, 2)),
    ],
)
def test_published_directory_loads_unedited(name, settings, counts):
    if not (DATA_DIR / name).is_dir():
        pytest.skip(f"{name} is not in DECAF_DATA")
    split = load(DATA_DIR / name, settings=settings).split(0)
    assert (split.whole.num_nodes, split.whole.num_edges, split.task.num_classes) == counts
    assert split.whole.num_features >= 1703
