"""Classification scores, from 0 to 100, with scikit-learn's treatment of absent classes.

A label may exceed the columns of `probabilities`, if training saw no node of its class. That class has
probability 0, so its nodes count as errors.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

CALIBRATION_BIN_COUNT = 15
# These depend on the order of the probabilities, and not on the predicted classes.
RANKING_METRICS = ("roc_auc", "average_precision")
_LOWER_IS_BETTER = ("calibration_error",)


def predict_classes(probabilities: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Return the classes [nodes] for `probabilities` [nodes, classes].

    Args:
        threshold: with two classes, the probability above which class 1 is predicted. None means argmax.
    """
    if threshold is None:
        return probabilities.argmax(1)
    return (probabilities[:, 1] > np.float64(threshold)).astype(np.int64)


def select_threshold(labels: np.ndarray, probabilities: np.ndarray, metric: str) -> float:
    """Return the threshold with the best `metric`: 0.5, or the midpoint of two adjacent probabilities.

    A tie goes to the threshold nearest 0.5, which is also the result if `labels` hold only one class.

    Args:
        labels: 0 or 1 [nodes].
        probabilities: [nodes, 2].
        metric: `accuracy` or `balanced_accuracy`. Any other name means macro-F1.
    """
    scores = probabilities[:, 1].astype(np.float64)
    negatives, positives = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
    if not len(negatives) or not len(positives):
        return 0.5
    distinct_scores = np.unique(scores)
    thresholds = np.append((distinct_scores[:-1] + distinct_scores[1:]) / 2, 0.5)
    true_negatives = np.searchsorted(negatives, thresholds, "right")
    true_positives = len(positives) - np.searchsorted(positives, thresholds, "right")
    errors = len(scores) - true_negatives - true_positives
    objective: np.ndarray
    if metric == "accuracy":
        objective = -errors
    elif metric == "balanced_accuracy":
        objective = true_negatives * len(positives) + true_positives * len(negatives)
    else:
        objective = np.sum([count / (2 * count + errors) for count in (true_negatives, true_positives)], 0)
    best_thresholds = thresholds[objective == objective.max()]
    return float(best_thresholds[np.abs(best_thresholds - 0.5).argmin()])


def compute_confusion_matrix(
    labels: np.ndarray, probabilities: np.ndarray, threshold: float | None = None
) -> np.ndarray:
    """Return counts [true, predicted class] of `labels` [nodes] against the result of `predict_classes`."""
    class_count = max(probabilities.shape[1], int(labels.max()) + 1)
    flat_indices = labels.astype(np.int64) * class_count + predict_classes(probabilities, threshold)
    return np.bincount(flat_indices, minlength=class_count**2).reshape(class_count, class_count)


def macro_f1(counts: np.ndarray) -> float:
    """Return the mean F1 over the classes that occur or are predicted in the confusion matrix `counts`."""
    return _compute_mean_ratio(2 * counts.diagonal(), counts.sum(0) + counts.sum(1))


def accuracy(counts: np.ndarray) -> float:
    """Return the share of correct predictions in the confusion matrix `counts`."""
    return 100 * float(counts.trace() / counts.sum())


def balanced_accuracy(counts: np.ndarray) -> float:
    """Return the mean recall over the classes that occur in the confusion matrix `counts`."""
    return _compute_mean_ratio(counts.diagonal(), counts.sum(1))


def _compute_mean_ratio(numerators: np.ndarray, denominators: np.ndarray) -> float:
    return 100 * float(np.mean(numerators[denominators > 0] / denominators[denominators > 0]))


def compute_class_scores(counts: np.ndarray) -> dict[str, list[float]]:
    """Return each class's `precision`, `recall` and `f1` from the matrix `counts`; 0 if undefined."""
    denominators = {
        "precision": counts.sum(0),
        "recall": counts.sum(1),
        "f1": (counts.sum(0) + counts.sum(1)) / 2,
    }
    return {
        name: (100 * counts.diagonal() / np.where(totals > 0, totals, 1)).tolist()
        for name, totals in denominators.items()
    }


def compute_roc_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the probability that a positive node outscores a negative one, with ties counting half.

    Args:
        is_positive: Boolean [nodes], with both values present.
        scores: [nodes].
    """
    negatives, positives = np.sort(scores[~is_positive]), np.sort(scores[is_positive])
    rank_sum = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    return 50 * float(rank_sum) / (len(negatives) * len(positives))


def compute_average_precision(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the mean, over the positive nodes, of the precision at that node's score as the threshold.

    Args:
        is_positive: Boolean [nodes], with at least one true value.
        scores: [nodes].
    """
    positives = np.sort(scores[is_positive])
    true_positive_counts = len(positives) - np.searchsorted(positives, positives)
    predicted_counts = len(scores) - np.searchsorted(np.sort(scores), positives)
    return 100 * float(np.mean(true_positive_counts / predicted_counts))


def compute_calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the expected calibration error of the predicted class, over bins of equal width.

    Args:
        labels: [nodes].
        probabilities: [nodes, classes].
    """
    predictions = probabilities.argmax(1)
    confidences = probabilities[np.arange(len(labels)), predictions]
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BIN_COUNT + 1)[1:-1], confidences)
    return 100 * float(np.abs(np.bincount(bins, (predictions == labels) - confidences)).sum()) / len(labels)


def compute_ranking_score(labels: np.ndarray, probabilities: np.ndarray, metric: str) -> float | None:
    """Return `metric`, one of `RANKING_METRICS`, or None if `labels` lack the classes that define it.

    With two columns it is the score of class 1. With more, it is the one-against-rest mean over the
    classes that occur.

    Args:
        labels: [nodes].
        probabilities: [nodes, classes].
    """
    column_count, present_classes = probabilities.shape[1], np.flatnonzero(np.bincount(labels))
    ranked_classes = present_classes[present_classes == 1] if column_count == 2 else present_classes
    if not len(ranked_classes) or (metric == "roc_auc" and len(present_classes) == 1):
        return None
    compute_score = compute_roc_auc if metric == "roc_auc" else compute_average_precision
    return fmean(
        compute_score(
            labels == label, probabilities[:, label] if label < column_count else np.zeros(len(labels))
        )
        for label in ranked_classes
    )


def compute_scores(
    labels: np.ndarray, probabilities: np.ndarray, threshold: float | None = None
) -> dict[str, float]:
    """Return the scalar scores that a record stores. An undefined score is omitted.

    With two columns, class 1 is positive, and `positive_f1` is added.

    Args:
        labels: [nodes].
        probabilities: [nodes, classes].
        threshold: see `predict_classes`.
    """
    counts = compute_confusion_matrix(labels, probabilities, threshold)
    scores = {
        "macro_f1": macro_f1(counts),
        "accuracy": accuracy(counts),
        "balanced_accuracy": balanced_accuracy(counts),
        "calibration_error": compute_calibration_error(labels, probabilities),
    }
    if probabilities.shape[1] == 2:
        scores["positive_f1"] = compute_class_scores(counts)["f1"][1]
    for metric in RANKING_METRICS:
        if (score := compute_ranking_score(labels, probabilities, metric)) is not None:
            scores[metric] = score
    return scores


def compute_mean_scores(environments: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the mean of each score that all `environments` have."""
    return {name: fmean(values) for name, values in _group_by_metric(environments).items()}


def compute_worst_scores(environments: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the worst value of each score that all `environments` have."""
    return {
        name: max(values) if name in _LOWER_IS_BETTER else min(values)
        for name, values in _group_by_metric(environments).items()
    }


def _group_by_metric(environments: Sequence[Mapping[str, float]]) -> dict[str, list[float]]:
    names = (name for name in environments[0] if all(name in scores for scores in environments))
    return {name: [scores[name] for scores in environments] for name in names}


def predicts_one_class(counts: np.ndarray) -> bool:
    """Return whether the confusion matrix `counts` [true class, predicted class] is nearly constant.

    That is so if the classes other than the most predicted one receive at most 5% as many predictions
    as they have nodes. An accurate classifier of imbalanced data therefore does not qualify.
    """
    mode, node_count = counts.sum(0).argmax(), counts.sum()
    return bool(node_count - counts[:, mode].sum() <= 0.05 * (node_count - counts[mode].sum()))
