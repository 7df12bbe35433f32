import numpy as np
import pytest
import torch

from baselines import ERM, StableGL
from decaf.graph import Task
from decaf.settings import BACKBONES
from tests.fixtures import assert_all_close, create_task, start_method


def run_steps(steps, method):
    for epoch in range(steps):
        method.step(epoch)
    return method


def compute_all_gates(method):
    return [method._compute_training_gates(predictor) for predictor in method.predictors]


@pytest.mark.parametrize("backbone", BACKBONES)
def test_with_zero_weights_and_frozen_predictors_it_is_erm(backbone):
    shared = {"task": create_task(2), "backbone": backbone, "dropout": 0}
    method = start_method(StableGL, global_weight=0, local_weight=0, **shared)
    assert method.compute_local_loss(compute_all_gates(method)) == 0
    method.optimiser = method.adam(method.model.parameters())
    erm, view = run_steps(5, start_method(ERM, **shared)), method.valid[0].view
    assert_all_close([run_steps(5, method).logits(view, None)], [erm.logits(view, None)], 1e-3)


def test_the_subsets_divide_the_training_nodes_with_a_class_bias():
    whole, first, second = (
        parts[0][1].nodes for parts in start_method(StableGL, create_task(nodes=4000)).environments
    )
    assert sorted([*first.index, *second.index]) == whole.index.tolist()
    shares = np.sort(np.bincount(first.labels) / np.bincount(whole.labels))
    np.testing.assert_allclose(shares, [0.2, 0.8, 0.8], atol=0.07)


def test_gates_follow_their_formula():
    method, predictor = start_method(StableGL), torch.randn(32, 2)
    view = method.train[0].view
    logits = (
        view.features[view.edges.entry_rows] @ predictor[:, 0]
        + view.features[view.edges.indices] @ predictor[:, 1]
    )
    assert_all_close([method.compute_gates(view, predictor)], [2 * logits.sigmoid()])


def test_each_penalty_lowers_what_it_measures():
    def compute_penalties(**weights):
        method = run_steps(40, start_method(StableGL, dropout=0, lr=0.001, **weights))
        return method._compute_risks(compute_all_gates(method)).var(), method.compute_local_loss(
            compute_all_gates(method)
        )

    variance, disagreement = compute_penalties(global_weight=0, local_weight=0)
    assert compute_penalties(global_weight=100, local_weight=0)[0] < variance / 3
    assert compute_penalties(global_weight=0, local_weight=100)[1] < disagreement * 0.8


def test_the_subsets_weight_graphs_as_the_whole_does():
    small, large = create_task(nodes=400), create_task(nodes=4000)
    method = start_method(StableGL, Task(small.train + large.train, small.valid, 3))
    for environment in method.environments:
        assert [share for *_, share in environment] == pytest.approx([0.5, 0.5], abs=0.1)
