"""Validation metrics, in two steps so that the host need not wait for the device between them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from decaf import metrics, ops
from decaf.batch import Batch
from decaf.errors import DivergedError, InputError


class ValidationMetrics(NamedTuple):
    """A validation score and loss, each the mean over the validation graphs."""

    score: float
    loss: float
    predicts_one_class: bool = False


def compute_statistics(batches: Sequence[Batch], logits: Iterable[Tensor], metric: str) -> Tensor:
    """Return what the host needs to score `metric`, as one device tensor whose shape is fixed by `batches`.

    For a ranking metric it is float32 [batches, 1 + most rows, classes]: a row with each batch's loss, then
    its probabilities, then zeros. Otherwise it is float64 [batches, 1 + classes²]: the loss and the
    confusion matrix.

    Args:
        logits: one tensor [rows, classes] for each of `batches`.
    """
    pairs = list(zip(batches, logits, strict=True))
    first_logits, is_ranking = pairs[0][1], metric in metrics.RANKING_METRICS
    class_count = first_logits.shape[1]
    if is_ranking:
        row_count = max(len(batch.rows) for batch in batches)
        statistics = first_logits.new_zeros(len(pairs), 1 + row_count, class_count)
    else:
        statistics = first_logits.new_empty(len(pairs), 1 + class_count**2, dtype=torch.float64)
    for entry, (batch, batch_logits) in zip(statistics, pairs, strict=True):
        entry[0].copy_(batch.risk(batch_logits))
        if is_ranking:
            entry[1 : 1 + len(batch.rows)].copy_(batch_logits.softmax(1))
        else:
            entry[1:].copy_(ops.compute_confusion_matrix(batch_logits, batch.labels).flatten())
    return statistics


def summarize_statistics(statistics: Tensor, metric: str, batches: Sequence[Batch] = ()) -> ValidationMetrics:
    """Reduce the result of `compute_statistics` for the same `metric`.

    Args:
        batches: those of `compute_statistics`. Only a ranking metric needs them, for their labels.

    Raises:
        DivergedError: the loss is not finite.
        InputError: the validation labels do not define `metric`.
    """
    values = statistics.numpy(force=True)
    if not math.isfinite(loss := sum(values.reshape(len(values), -1)[:, 0].tolist()) / len(values)):
        raise DivergedError(f"Training diverged: the validation loss is {loss}. Try a lower `lr`.")
    if metric in metrics.RANKING_METRICS:
        pairs = [
            (batch.nodes.labels, entry[1 : 1 + len(batch.rows)])
            for batch, entry in zip(batches, values, strict=True)
        ]
        # A good ranking of a rare class may never win the argmax, so one predicted class is no collapse.
        return ValidationMetrics(fmean(_require_ranking_score(*pair, metric) for pair in pairs), loss)
    class_count = math.isqrt(values.shape[1] - 1)
    matrices = values[:, 1:].reshape(-1, class_count, class_count)
    score = fmean(map(getattr(metrics, metric), matrices))
    return ValidationMetrics(score, loss, metrics.predicts_one_class(matrices.sum(0)))


def _require_ranking_score(labels: np.ndarray, probabilities: np.ndarray, metric: str) -> float:
    if (score := metrics.compute_ranking_score(labels, probabilities, metric)) is None:
        raise InputError(f"metric={metric} is undefined: all nodes of a validation graph have one class.")
    return score


def compute_validation_metrics(
    batches: Sequence[Batch], logits: Iterable[Tensor], metric: str
) -> ValidationMetrics:
    """Score one tensor of `logits` [rows, classes] for each of `batches`, waiting for the device."""
    return summarize_statistics(compute_statistics(batches, logits, metric), metric, batches)
