import numpy as np
import pytest
import scipy.sparse as sp

from benchmark.data import limits, load, sources
from benchmark.data.readers.npz import read_gnn_benchmark
from decaf.errors import InputError
from tests.benchmark.data.files import get_edge_set, to_dense, write_heterophilous

NO_MASKS = dict.fromkeys(("train_masks", "val_masks", "test_masks"))


def create_masks(*indices):
    """Return masks of 30 nodes from the training, validation and test indices of one split."""
    return {key: np.isin(np.arange(30), index)[None] for key, index in zip(NO_MASKS, indices, strict=True)}


def test_gnn_benchmark_binarises_features_and_skips_pickled_keys(tmp_path):
    arrays = {"labels": [0, 1, 1], "metadata": np.array({"a": 1}, object)}
    for prefix, rows in {"adj": [[1, 1, 0], [0, 0, 0], [0, 1, 0]], "attr": [[3, 0], [0, 1], [2, 5]]}.items():
        matrix = sp.csr_matrix(rows)
        arrays |= {
            f"{prefix}_{field}": getattr(matrix, field) for field in ("data", "indices", "indptr", "shape")
        }
    np.savez(tmp_path / "photo.npz", **arrays)
    result = read_gnn_benchmark(tmp_path / "photo.npz")
    assert to_dense(result.graph.x).tolist() == [[1, 0], [0, 1], [1, 1]]
    assert get_edge_set(result.graph) == {(0, 1), (1, 2)}


def test_published_graph_checks_counts_and_uses_leave_out(tmp_path, monkeypatch):
    write_heterophilous(tmp_path / "roman-empire/roman_empire.npz")
    with pytest.raises(InputError, match="expected 22,662 nodes, found 30"):
        load("roman-empire", tmp_path)
    monkeypatch.setitem(sources.GRAPH_COUNTS, "roman-empire", sources.GraphCounts(30, 40, 3, 4))
    assert np.bincount(load("roman-empire", tmp_path).split(0).task.train[0].labels).tolist() == [8, 1, 1]


def test_seeds_cycle_through_mask_rows_and_features_are_unchanged(tmp_path):
    arrays = write_heterophilous(tmp_path / "g.npz")
    dataset = load(tmp_path / "g.npz")
    for seed, row in enumerate([0, 1, 0]):
        split = dataset.split(seed)
        for part, key in zip((*split.task.train, *split.task.valid, split.test[""]), NO_MASKS, strict=True):
            assert np.array_equal(part.index, np.flatnonzero(arrays[key][row]))
    assert np.array_equal(split.whole.x, arrays["node_features"])
    assert get_edge_set(split.whole) == set(map(tuple, arrays["edges"].tolist()))
    with pytest.raises(InputError, match="only to split=leave-out"):
        load(tmp_path / "g.npz", settings={"grouping": 1})


def test_labels_may_have_gaps_and_negative_ones_are_unlabelled(tmp_path):
    write_heterophilous(tmp_path / "g.npz", node_labels=np.tile([10, -1, 2], 10), **NO_MASKS)
    dataset = load(tmp_path / "g.npz")
    [train] = dataset.split(0).task.train
    assert dataset.split(0).class_names == ("2", "10")
    assert np.array_equal(train.index % 3, np.where(train.labels == 0, 2, 0))


def test_each_split_has_classes_of_its_training_and_validation_nodes(tmp_path):
    # Node n has class n % 3. Class 0 is test-only in the first split, and validation-only in the second.
    rows = create_masks([1, 2, 8, 11], [4], [0, 5]), create_masks([1, 2], [3, 4], [0, 5])
    write_heterophilous(
        tmp_path / "g.npz", **{key: np.vstack([row[key] for row in rows]) for key in NO_MASKS}
    )
    splits = [load(tmp_path / "g.npz").split(seed) for seed in range(2)]
    assert [split.task.num_classes for split in splits] == [2, 3]
    assert [split.class_names for split in splits] == [("2", "1", "0"), ("0", "1", "2")]
    for split in splits:
        for part in (*split.task.train, *split.task.valid, split.test[""]):
            assert [int(split.class_names[label]) for label in part.labels] == (part.index % 3).tolist()


def test_digest_depends_on_content_but_not_encoding(tmp_path):
    arrays = write_heterophilous(tmp_path / "a.npz")
    x, edges = arrays["node_features"], arrays["edges"]
    write_heterophilous(
        tmp_path / "b.npz", node_features=x.astype(">f8"), edges=edges[::-1, ::-1].astype("u2")
    )
    assert load(tmp_path / "a.npz").digest == load(tmp_path / "b.npz").digest
    for key, changed in arrays.items():
        changed = changed[::-1] if key != "edges" else changed[1:]
        changes = {name: arrays[name][::-1] for name in NO_MASKS} if key in NO_MASKS else {key: changed}
        write_heterophilous(tmp_path / "b.npz", **changes)
        assert load(tmp_path / "a.npz").digest != load(tmp_path / "b.npz").digest


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"edges": None}, "no array 'edges'"),
        ({"edges": np.zeros((2, 5), int)}, r"shape \[edges, 2\]"),
        ({"edges": [[0, 30]]}, "names node 30"),
        ({"node_features": np.full((30, 2), np.inf)}, "infinite"),
        ({"node_features": np.full((30, 2), "a")}, "must be numeric"),
        ({"node_features": np.full((30, 2), None)}, "plain arrays"),
        ({"node_labels": np.zeros(30)}, "at least two classes"),
        ({"node_labels": np.arange(29)}, r"shape \[30\]"),
        ({"node_labels": np.arange(30) / 2}, "integers, not 0.5"),
        ({"node_labels": np.arange(30) // 28, **NO_MASKS}, "'1' is too small to split"),
        (dict.fromkeys(NO_MASKS, np.ones((29, 10), bool)), r"shape \[29, 10\].*expected \[splits, 30\]"),
        ({"train_masks": np.ones((2, 30), bool)}, "in both 'train_masks' and 'val_masks'"),
        ({"val_masks": np.zeros((2, 30), bool)}, "split 0: the part 'valid' has no labelled node"),
        ({"val_masks": np.full((2, 30), 7)}, "boolean, but contains 7"),
        (create_masks([0], [3], [1]), "only class among the training"),
        ({"test_masks": None}, "the part 'test' has no labelled node"),
    ],
)
def test_invalid_file_raises_input_error(tmp_path, overrides, message):
    write_heterophilous(tmp_path / "g.npz", **overrides)
    with pytest.raises(InputError, match=f"g.npz.*{message}"):
        load(tmp_path / "g.npz")


def test_truncated_and_oversized_files_are_rejected(tmp_path, monkeypatch):
    path = tmp_path / "g.npz"
    write_heterophilous(path)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        load(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="not a readable"):
        load(path)


@pytest.mark.parametrize(
    ("key", "convert"),
    [("{}_mask", lambda mask: mask), ("{}_mask", lambda mask: mask[:, None]), ("idx_{}", np.flatnonzero)],
)
def test_split_arrays_may_have_other_names_and_shapes(tmp_path, key, convert):
    masks = create_masks(range(10), range(10, 20), range(20, 30))
    write_heterophilous(tmp_path / "a.npz", **masks)
    arrays = {key.format(name.removesuffix("_masks")): convert(mask[0]) for name, mask in masks.items()}
    write_heterophilous(tmp_path / "b.npz", **NO_MASKS, **arrays)
    assert load(tmp_path / "a.npz").digest == load(tmp_path / "b.npz").digest


def test_unknown_split_array_is_not_discarded(tmp_path):
    write_heterophilous(tmp_path / "g.npz", **NO_MASKS, split=np.arange(30) % 3)
    with pytest.raises(InputError, match="'split' may be a split"):
        load(tmp_path / "g.npz")
