"""The methods that add a term to ERM's loss, or a weight."""

import numpy as np
import pytest
import torch

from baselines import CIT, EERM, ERM, FLOOD, IRM, REX, SRGNN, BalancedERM, CaNet, GroupDRO, LogitAdjusted
from baselines.irm import compute_scale_gradient
from baselines.srgnn import compute_moment_discrepancy
from baselines.support.matching import compute_kernel_features, compute_matching_weights
from decaf.batch import compute_class_shares
from decaf.graph import LabelledNodes, Task
from decaf.settings import BACKBONES
from tests.fixtures import (
    CLASS_COUNT,
    SMALL_SETTINGS,
    assert_all_close,
    create_community_data,
    create_task,
    start_method,
)

ZERO_WEIGHT_SETTINGS = [
    (IRM, {"penalty": 0}),
    (REX, {"penalty": 0}),
    (GroupDRO, {"eta": 0}),
    (LogitAdjusted, {"tau": 0}),
    (CIT, {"share": 0, "risk_weight": 1, "cut_weight": 0, "orthogonality_weight": 0, "dropout": 0}),
    (SRGNN, {"penalty": 0, "min_weight": 1, "dropout": 0}),
    (FLOOD, {"edge_drop": 0, "feature_drop": 0, "alpha": 0, "beta": 0, "refine_steps": 0, "dropout": 0}),
    (EERM, {"flips": 0, "beta": 1, "dropout": 0}),
]


def fit_to_last_epoch(method_class, task, epochs=80, **settings):
    """A method at the end of its training, with no epoch selected."""
    return method_class(
        **SMALL_SETTINGS | {"lr": 0.01} | settings, epochs=epochs, eval_every=epochs
    ).fit_task(task)


@pytest.mark.parametrize(
    ("method_class", "settings"),
    ZERO_WEIGHT_SETTINGS,
    ids=[method_class.name for method_class, _ in ZERO_WEIGHT_SETTINGS],
)
@pytest.mark.parametrize("backbone", BACKBONES)
def test_with_its_weights_at_zero_a_method_is_erm(method_class, settings, backbone):
    task, data = create_task(1 if method_class is EERM else 2), create_community_data(seed=5)
    erm = fit_to_last_epoch(ERM, task, 8, backbone=backbone, dropout=settings.get("dropout", 0.5))
    method = fit_to_last_epoch(method_class, task, 8, backbone=backbone, **settings)
    assert_all_close([method.predict_proba(data)], [erm.predict_proba(data)], 1e-3)


def test_irm_penalises_the_derivative_of_the_risk():
    batch = start_method(IRM, balance=True).train[0].select_nodes(np.arange(76) < 4)
    logits, w = torch.randn(4, CLASS_COUNT), torch.tensor(1.0, requires_grad=True)
    risk = batch.weights @ torch.nn.functional.cross_entropy(w * logits, batch.labels, reduction="none")
    assert_all_close([compute_scale_gradient(logits, batch)], torch.autograd.grad(risk, w))


def test_irm_is_unchanged_by_repeating_its_one_environment():
    once = create_task()
    losses = [
        start_method(IRM, task, dropout=0).loss(0)
        for task in (once, Task(once.train * 2, once.valid, CLASS_COUNT))
    ]
    assert losses[0].item() == pytest.approx(losses[1].item())


def test_irm_scales_its_loss_and_decay_after_the_warm_up():
    method = start_method(IRM, penalty=100, dropout=0, warmup_epochs=10)
    (batch,) = method.train
    risk, gradient = (
        method.risks().item(),
        compute_scale_gradient(method.logits(batch.view, batch.rows), batch).item(),
    )
    assert method.loss(9).item() == pytest.approx(risk + gradient**2)
    assert method.loss(10).item() == pytest.approx(risk / 100 + gradient**2)
    assert method.optimiser.weight_decay == method.weight_decay / 100


def test_irm_lowers_its_penalty():
    def compute_penalty(weight):
        method = fit_to_last_epoch(IRM, create_task(3), penalty=weight, dropout=0, warmup_epochs=16)
        return sum(compute_scale_gradient(method.logits(b.view, b.rows), b).item() ** 2 for b in method.train)

    assert compute_penalty(100) < compute_penalty(0) / 3


def test_irm_can_split_a_graph_by_degree():
    thirds = start_method(IRM, environments="degree").train
    degrees = [np.diff(batch.nodes.graph.adjacency.indptr)[batch.nodes.index] for batch in thirds]
    assert (
        sum(map(len, degrees)) == 76
        and degrees[0].max() < degrees[1].min() <= degrees[1].max() < degrees[2].min()
    )


@pytest.mark.parametrize(("risks", "expected"), [((1.0, 3.0), 2 + 7), ((2.0, 2.0), 2)])
def test_rex_adds_the_variance(risks, expected):
    method = start_method(REX, create_task(2), penalty=7)
    method.risks = lambda: torch.tensor(risks)
    assert (method.loss(0), method.loss(method.warmup())) == (2 + (expected > 2), expected)


def test_rex_evens_the_risks_and_groupdro_lowers_the_worst():
    task = create_task(3)
    erm = fit_to_last_epoch(ERM, task, 30, dropout=0).risks()
    assert (
        fit_to_last_epoch(REX, task, 30, dropout=0, penalty=100, warmup_epochs=3).risks().var()
        < erm.var() / 3
    )
    assert fit_to_last_epoch(GroupDRO, task, 30, dropout=0, eta=0.1).risks().max() < erm.max()


def test_groupdro_on_one_graph_shifts_weight_to_the_hardest_class():
    method = start_method(GroupDRO, eta=0.5, dropout=0)
    (batch,) = method.train
    losses = torch.nn.functional.cross_entropy(
        method.logits(batch.view, batch.rows), batch.labels, reduction="none"
    )
    risks = torch.stack([losses[batch.labels == label].mean() for label in range(CLASS_COUNT)])
    for steps in (1, 2):
        assert_all_close([method.loss(0)], [(0.5 * steps * risks).softmax(0) @ risks])


def test_class_weights_give_each_class_the_same_share():
    torch.testing.assert_close(
        compute_class_shares(start_method(BalancedERM).train, CLASS_COUNT),
        torch.full((CLASS_COUNT,), 1 / CLASS_COUNT),
    )


def test_logit_adjustment_subtracts_the_log_prior():
    method = start_method(LogitAdjusted, tau=2, dropout=0)
    (batch,) = method.train
    expected = method.model(batch.view) - 2 * (batch.labels.bincount() / len(batch.labels)).log()
    assert_all_close([method.logits(batch.view, None)], [expected])


@pytest.mark.parametrize("method_class", [BalancedERM, LogitAdjusted])
def test_with_equal_classes_the_prior_controls_are_erm(method_class):
    task = create_task()
    equal = LabelledNodes(task.train[0].graph, task.train[0].index[:60], np.arange(60) % CLASS_COUNT)
    control, erm = (
        fit_to_last_epoch(each, Task((equal,), task.valid, CLASS_COUNT), 8) for each in (method_class, ERM)
    )
    assert_all_close([control.predict_proba(equal.graph)], [erm.predict_proba(equal.graph)])


def test_moment_discrepancy():
    a, b = torch.randn(50, 4), torch.rand(50, 4)
    central = sum(((a - a.mean(0)) ** k - (b - b.mean(0)) ** k).mean(0).norm() for k in range(2, 6))
    assert_all_close([compute_moment_discrepancy(a, b)], [(a - b).mean(0).norm() + central])


def test_srgnn_lowers_the_discrepancy():
    def compute_discrepancy(penalty):
        method = fit_to_last_epoch(SRGNN, create_task(), penalty=penalty)
        rows, train_index, sample_index, _ = method.comparisons[0]
        assert torch.equal(rows[train_index], method.train[0].rows)
        embedding = method.model.embed(method.train[0].view, rows).tanh()
        return compute_moment_discrepancy(embedding[train_index], embedding[sample_index])

    assert compute_discrepancy(10) < compute_discrepancy(0) / 3


def test_srgnn_weights_keep_their_constraints_and_narrow_the_gap():
    (nodes,) = create_task().train
    weights = compute_matching_weights(nodes, 0.2, np.random.default_rng(0))
    assert weights.min() >= 0.2
    np.testing.assert_allclose(np.bincount(nodes.labels, weights), np.bincount(nodes.labels))
    features = compute_kernel_features(nodes.graph, np.random.default_rng(0))
    gaps = [np.average(features[nodes.index], 0, each) - features.mean(0) for each in (weights, None)]
    assert np.linalg.norm(gaps[0]) < 0.97 * np.linalg.norm(gaps[1])


def test_canet_keeps_its_choice_of_expert_near_uniform():
    def compute_negative_entropy(penalty):
        method = fit_to_last_epoch(CaNet, create_task(), penalty=penalty)
        return method.model(method.train[0].view, None)[1].item()

    assert compute_negative_entropy(10) == pytest.approx(-np.log(3), abs=0.02)
    assert compute_negative_entropy(0) > -np.log(3) + 0.05
