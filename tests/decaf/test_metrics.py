from functools import partial

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from decaf import metrics

pytestmark = pytest.mark.filterwarnings("ignore:y_pred contains classes", "ignore:A single label")


def create_predictions(seed):
    """Return labels and probabilities with absent classes and ties. Odd seeds add unseen classes."""
    rng = np.random.default_rng(seed)
    column_count, node_count = (2, 3, 9)[seed % 3], rng.integers(4, 40)
    labels = rng.integers(column_count + 2 * (seed % 2), size=node_count)
    return labels, rng.random((node_count, column_count)).round(1)


@pytest.mark.parametrize("seed", range(30))
def test_scores_match_scikit_learn(seed):
    labels, probabilities = create_predictions(seed)
    predictions, confidences = probabilities.argmax(1), probabilities.max(1)
    bin_accuracies, bin_confidences = calibration_curve(predictions == labels, confidences, n_bins=15)
    bin_indices = np.digitize(confidences, np.linspace(0, 1, 16)[1:-1], right=True)
    bin_sizes = np.unique(bin_indices, return_counts=True)[1]
    expected = {
        "macro_f1": reference.f1_score(labels, predictions, average="macro"),
        "accuracy": reference.accuracy_score(labels, predictions),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, predictions),
        "calibration_error": np.average(abs(bin_accuracies - bin_confidences), weights=bin_sizes),
    }
    ranked_classes, padded = set(labels), np.pad(probabilities, ((0, 0), (0, 2)))
    if probabilities.shape[1] == 2:
        ranked_classes &= {1}
        expected["positive_f1"] = reference.f1_score(labels == 1, predictions, zero_division=0)
        if len(set(labels == 1)) == 2:
            expected["roc_auc"] = reference.roc_auc_score(labels == 1, probabilities[:, 1])
    elif len(ranked_classes) > 1:
        expected["roc_auc"] = np.mean(
            [reference.roc_auc_score(labels == c, padded[:, c]) for c in ranked_classes]
        )
    if ranked_classes:
        precisions = [reference.average_precision_score(labels == c, padded[:, c]) for c in ranked_classes]
        expected["average_precision"] = np.mean(precisions)
    assert metrics.compute_scores(labels, probabilities) == pytest.approx(
        {name: 100 * value for name, value in expected.items()}
    )


@pytest.mark.parametrize("seed", range(12))
def test_confusion_matrix_and_class_scores_match_scikit_learn(seed):
    labels, probabilities = create_predictions(seed)
    counts, predictions = metrics.compute_confusion_matrix(labels, probabilities), probabilities.argmax(1)
    classes = range(max(probabilities.shape[1], labels.max() + 1))
    assert counts.tolist() == reference.confusion_matrix(labels, predictions, labels=classes).tolist()
    *expected, _ = reference.precision_recall_fscore_support(
        labels, predictions, labels=classes, zero_division=0
    )
    scores = metrics.compute_class_scores(counts)
    np.testing.assert_allclose(
        [scores["precision"], scores["recall"], scores["f1"]], 100 * np.array(expected)
    )


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[50, 0], [50, 0]], True),
        ([[49, 1], [49, 1]], True),
        ([[990, 0], [2, 8]], False),
        ([[40, 10], [45, 5]], False),
    ],
)
def test_predicts_one_class(counts, expected):
    assert metrics.predicts_one_class(np.array(counts)) is expected


@pytest.mark.parametrize("metric", ["macro_f1", "accuracy", "balanced_accuracy"])
@pytest.mark.parametrize("seed", range(3))
def test_selected_threshold_is_as_good_as_exhaustive_search(metric, seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random(60) < 0.2).astype(int)
    scores = (0.1 * labels + 0.3 * rng.random(60)).round(2).astype(np.float32)
    probabilities = np.column_stack([1 - scores, scores])
    compute_expected = {
        "macro_f1": partial(reference.f1_score, average="macro"),
        "accuracy": reference.accuracy_score,
        "balanced_accuracy": reference.balanced_accuracy_score,
    }[metric]
    expected = max(compute_expected(labels, scores > threshold) for threshold in np.unique(scores))
    threshold = metrics.select_threshold(labels, probabilities, metric)
    assert metrics.compute_scores(labels, probabilities, threshold)[metric] == pytest.approx(100 * expected)
    assert threshold < 0.4


@pytest.mark.parametrize("labels", [[0, 1], [0, 0]])
def test_threshold_stays_at_one_half_unless_another_is_better(labels):
    assert metrics.select_threshold(np.array(labels), np.array([[0.9, 0.1], [0.4, 0.6]]), "macro_f1") == 0.5
