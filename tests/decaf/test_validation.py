"""Selection on each metric."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics as reference

from baselines import ERM
from decaf import DeCaf, InputError
from decaf.configurable import METRICS
from decaf.decoupled import GAMMAS
from decaf.validation import compute_validation_metrics
from tests.fixtures import SMALL_SETTINGS, create_community_data, create_task, start_method


def compute_expected_score(metric, labels, probabilities):
    if metric in ("roc_auc", "average_precision"):
        return getattr(reference, f"{metric}_score")(np.eye(3)[labels], probabilities)
    macro_f1 = partial(reference.f1_score, average="macro")
    return getattr(reference, f"{metric}_score", macro_f1)(labels, probabilities.argmax(1))


@pytest.mark.parametrize("metric", METRICS)
def test_validation_score_over_graphs_of_different_sizes_matches_scikit_learn(metric):
    first, second = start_method(ERM, create_task(2)).valid
    batches = [first.select_nodes(np.arange(len(first.rows)) < 40), second]
    logits = [torch.randn(len(batch.rows), 3) for batch in batches]
    expected_scores = [
        compute_expected_score(metric, batch.nodes.labels, values.softmax(1).numpy())
        for batch, values in zip(batches, logits, strict=True)
    ]
    expected_losses = [batch.risk(values).item() for batch, values in zip(batches, logits, strict=True)]
    actual = compute_validation_metrics(batches, logits, metric)
    assert (actual.score, actual.loss) == pytest.approx(
        (100 * np.mean(expected_scores), np.mean(expected_losses))
    )


def test_metric_selects_the_epoch():
    data, options = (
        create_community_data(noise=3),
        SMALL_SETTINGS | {"epochs": 40, "eval_every": 1, "lr": 0.1},
    )
    labels = data.y[data.val_mask].numpy()
    methods = {metric: ERM(**options, metric=metric).fit(data) for metric in METRICS}
    assert len({method.choices["epoch"] for method in methods.values()}) > 1
    for metric in METRICS:
        scores = {
            name: compute_expected_score(metric, labels, method.predict_proba(data)[data.val_mask].numpy())
            for name, method in methods.items()
        }
        assert scores[metric] == pytest.approx(max(scores.values()))


def test_metric_selects_the_mixture():
    data = create_community_data(noise=3)
    method = DeCaf(**SMALL_SETTINGS, epochs=10, metric="average_precision").fit(data)
    effects, labels = method.node_effects(data), data.y[data.val_mask].numpy()
    scores = [
        compute_expected_score(
            "average_precision", labels, effects.mix(gamma)[data.val_mask].softmax(1).numpy()
        )
        for gamma in GAMMAS
    ]
    assert method.choices["gamma"] == GAMMAS[np.argmax(scores)]


def test_a_ranking_metric_needs_two_classes_in_validation():
    data = create_community_data()
    data.val_mask &= data.y == 0
    with pytest.raises(InputError, match="metric=roc_auc is undefined"):
        ERM(**SMALL_SETTINGS, epochs=1, metric="roc_auc").fit(data)
