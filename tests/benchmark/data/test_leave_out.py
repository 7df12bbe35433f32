import numpy as np
import pytest

from benchmark.data import load
from benchmark.data.leave_out import NO_PART, assign_classes_to_parts, draw_leave_out_split
from tests.benchmark.data.files import to_dense


@pytest.mark.parametrize(
    "class_parts", [[0, 1], [0, 1, 2, 2], [0, 1, 2, 2, 2], [0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 2, 2, 2, 2]]
)
def test_majority_part_gets_80_percent_of_class(class_parts):
    assert assign_classes_to_parts(len(class_parts)).tolist() == class_parts
    labels = np.arange(200 * len(class_parts)) % len(class_parts)
    parts = draw_leave_out_split(labels, class_parts, seed=0)
    for label, majority_part in enumerate(class_parts):
        expected = [160 if part == majority_part else 20 for part in range(3)]
        assert np.bincount(parts[labels == label]).tolist() == expected


def test_smallest_class_is_in_every_part_and_unlabelled_nodes_in_none():
    parts = draw_leave_out_split(np.array([0, -1, 0, 1, 1, 0, 1]), [0, 1], seed=0)
    assert sorted(parts[[0, 2, 5]]) == sorted(parts[[3, 4, 6]]) == [0, 1, 2]
    assert parts[1] == NO_PART


def test_seed_changes_nodes_but_not_class_counts():
    first, repeated, other = (load("demo").split(seed).task.train[0] for seed in (0, 0, 1))
    assert np.array_equal(first.index, repeated.index) and not np.array_equal(first.index, other.index)
    assert np.array_equal(np.bincount(first.labels), np.bincount(other.labels))


def test_splits_match_published_records():
    parts = draw_leave_out_split(np.arange(12) % 3, assign_classes_to_parts(3), seed=0)
    assert parts.tolist() == [0, 1, 1, 0, 0, 2, 1, 1, 2, 2, 2, 0]
    assert assign_classes_to_parts(6, grouping=1).tolist() == [1, 0, 2, 0, 1, 2]


def test_grouping_permutes_class_parts():
    trains = (load("demo", settings={"grouping": n}).split(0).task.train[0] for n in range(10))
    assert len({np.bincount(train.labels).argmax() for train in trains}) > 2
    assert np.bincount(assign_classes_to_parts(15, grouping=4)).tolist() == [5, 5, 5]


def test_inductive_training_uses_induced_subgraph():
    whole = load("demo").split(2).task.train[0]
    split = load("demo", settings={"inductive": True}).split(2)
    [train] = split.task.train
    assert split.test[""].graph is split.task.valid[0].graph is split.whole
    induced = to_dense(whole.graph.adjacency)[np.ix_(whole.index, whole.index)]
    assert np.array_equal(to_dense(train.graph.adjacency), induced)
    assert np.array_equal(train.graph.x[train.index], whole.graph.x[whole.index])
    assert np.array_equal(train.labels, whole.labels)
