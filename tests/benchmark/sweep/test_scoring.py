import numpy as np
import pytest
from sklearn import metrics as reference

from benchmark.data import Split
from benchmark.experiment.records import Record
from benchmark.sweep.scoring import score_split
from decaf.graph import Graph, LabelledNodes, Task


def create_part(labels, predictions):
    """Return nodes whose features are the one-hot `predictions` over two classes."""
    graph = Graph.from_edges(np.eye(2)[predictions], np.zeros((2, 0), int))
    return LabelledNodes(graph, np.arange(len(labels)), np.array(labels))


def predict_features(graph, index):
    return graph.x if index is None else graph.x[index]


def test_fields_over_several_graphs_with_a_class_unseen_in_training():
    correct, half_correct = create_part([0, 1], [0, 1]), create_part([0, 1], [0, 0])
    tests = {"near": create_part([0, 1], [0, 1]), "far": create_part([0, 1, 2, 2], [0, 0, 0, 1])}
    record = Record(
        dataset="d",
        **score_split(
            Split(Task((correct,), (correct, half_correct), 2), tests, ("a", "b", "c")), predict_features
        ),
    )
    assert (record.valid["accuracy"], record.worst["valid"]["accuracy"]) == (75, 50)
    assert (record.worst["test"]["accuracy"], record.worst["test"]["calibration_error"]) == (25, 75)
    assert record.confusion == {"near": [[1, 0], [0, 1]], "far": [[1, 0, 0], [1, 0, 0], [1, 1, 0]]}
    expected_f1 = reference.f1_score([0, 1, 2, 2], [0, 0, 0, 1], average=None)
    assert record.compute_class_scores("far")["f1"] == pytest.approx(100 * expected_f1)
    assert record.predicts_one_class is False


def test_parts_of_one_graph_share_one_prediction():
    graph, calls = create_part([0] * 4, [0, 1, 0, 0]).graph, []
    valid, test = (LabelledNodes(graph, np.array(index), np.array([0, 1])) for index in ([0, 1], [2, 3]))
    split = Split(Task((valid,), (valid,), 2), {"": test}, ("a", "b"))
    fields = score_split(split, lambda *arguments: calls.append(arguments) or predict_features(*arguments))
    assert (fields["valid"]["accuracy"], fields["test"][""]["accuracy"], len(calls)) == (100, 50, 1)
    assert fields["predicts_one_class"] is True and not fields["worst"]
