"""The scores of a fitted method, as record fields."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from decaf import metrics
from decaf.configurable import get_headline_metric

if TYPE_CHECKING:
    from benchmark.data import Dataset, Split
    from decaf.graph import Graph, LabelledNodes, Task
    from decaf.method import Method

    Predictor = Callable[[Graph, np.ndarray | None], np.ndarray]


def get_threshold_metric(dataset: Dataset, task: Task, method: Method) -> str | None:
    """Return the headline metric if `task` has two classes on a user's graph, or else None for argmax."""
    is_user_graph = dataset.description is not None
    return get_headline_metric(method.settings) if is_user_graph and task.num_classes == 2 else None


def select_task_threshold(
    task: Task, probabilities: Sequence[np.ndarray], metric: str | None
) -> float | None:
    """Return the threshold with the best `metric` on validation. Without a metric, None.

    Args:
        probabilities: [nodes, classes] for each entry of `task.valid`.
    """
    if metric is None:
        return None
    labels = np.concatenate([part.labels for part in task.valid])
    return metrics.select_threshold(labels, np.concatenate(probabilities), metric)


def score_split(split: Split, predict: Predictor, threshold_metric: str | None = None) -> dict[str, Any]:
    """Return the record fields that hold scores.

    Args:
        split: The validation and test nodes.
        predict: Returns the probabilities [nodes, classes] of some nodes of a graph, or of all for None.
        threshold_metric: The result of `get_threshold_metric`.
    """
    parts, valid_count = (*split.task.valid, *split.test.values()), len(split.task.valid)
    part_probabilities = list(_predict_parts(parts, predict))
    threshold = select_task_threshold(split.task, part_probabilities[:valid_count], threshold_metric)
    scores, matrices = [], []
    for part, probabilities in zip(parts, part_probabilities, strict=True):
        scores.append(metrics.compute_scores(part.labels, probabilities, threshold))
        matrices.append(metrics.compute_confusion_matrix(part.labels, probabilities, threshold))
    environments = {"valid": scores[:valid_count], "test": scores[valid_count:]}
    return {
        "class_names": list(split.class_names),
        "threshold": threshold,
        "environments": _score_environments(split, part_probabilities[valid_count:], threshold),
        "valid": _round_scores(metrics.compute_mean_scores(environments["valid"])),
        "test": dict(zip(split.test, map(_round_scores, environments["test"]), strict=True)),
        "worst": {
            name: _round_scores(metrics.compute_worst_scores(values))
            for name, values in environments.items()
            if len(values) > 1
        },
        "confusion": {
            name: matrix.tolist() for name, matrix in zip(split.test, matrices[valid_count:], strict=True)
        },
        "predicts_one_class": metrics.predicts_one_class(_sum_matrices(matrices[valid_count:] or matrices)),
    }


def _score_environments(
    split: Split, test_probabilities: Sequence[np.ndarray], threshold: float | None
) -> dict[str, dict[str, float]]:
    """Return the scores of the test nodes in each of the user's environments that has any."""
    if split.environments is None:
        return {}
    test, probabilities = split.test[""], test_probabilities[list(split.test).index("")]
    codes, scores = split.environments[test.index], {}
    for code in np.unique(codes[codes >= 0]):
        environment_scores = metrics.compute_scores(
            test.labels[codes == code], probabilities[codes == code], threshold
        )
        scores[split.environment_names[code]] = _round_scores(environment_scores)
    return scores


def _predict_parts(parts: Sequence[LabelledNodes], predict: Predictor) -> Iterator[np.ndarray]:
    """Yield the probabilities of each part, with one call of `predict` for each graph."""
    part_counts = Counter(part.graph for part in parts)
    shared = {graph: predict(graph, None) for graph, count in part_counts.items() if count > 1}
    for part in parts:
        yield shared[part.graph][part.index] if part.graph in shared else predict(part.graph, part.index)


def _sum_matrices(matrices: Sequence[np.ndarray]) -> np.ndarray:
    size = max(map(len, matrices))
    total = np.zeros((size, size), np.int64)
    for matrix in matrices:
        total[: len(matrix), : len(matrix)] += matrix
    return total


def _round_scores(scores: Mapping[str, float]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in scores.items()}
