"""DeCaf's causal models against their formulas, and against an effect that is known."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from decaf import DeCaf
from decaf.causal import FeatureModel, NeighbourhoodModel, Sample
from decaf.graph import Graph, LabelledNodes, Task
from decaf.validation import compute_validation_metrics
from tests.fixtures import (
    CLASS_COUNT,
    HIDDEN,
    SMALL_SETTINGS,
    assert_all_close,
    create_community_data,
    create_task,
)

NODE_COUNT = 12


def create_random_model(model_class, resample=False):
    torch.manual_seed(0)
    scm = model_class(32, HIDDEN, CLASS_COUNT, 32, NODE_COUNT, True, resample).requires_grad_(False)
    for weight in scm.parameters():
        weight.normal_(std=0.15)
    sample = Sample(*(torch.randn(NODE_COUNT, width) for width in (32, HIDDEN, CLASS_COUNT, CLASS_COUNT)))
    scm.set_background([sample], scm.draw_background_indices([sample], seed=0))
    return scm, sample


def compute_matrices(net, inputs):
    return torch.einsum("oku,nu->nko", net.basis, net.encode(inputs))


def compute_outcomes_by_formula(scm, sample):
    """[i, j]: the logits of node i's confounder under node j's treatment."""
    x, a, x_logits, a_logits = sample
    if isinstance(scm, NeighbourhoodModel):
        residual = a[None] - scm.propensity_net(x)[:, None]
        return x_logits[:, None] + torch.einsum("iko,ijo->ijk", compute_matrices(scm.effect_net, x), residual)
    residual = compute_matrices(scm.effect_net, x)[None] - compute_matrices(scm.propensity_net, a)[:, None]
    return a_logits[:, None] + torch.einsum("ijko,io->ijk", residual, a)


@pytest.mark.parametrize("model_class", [NeighbourhoodModel, FeatureModel])
def test_effects_follow_equation_11(model_class):
    scm, sample = create_random_model(model_class)
    logits = compute_outcomes_by_formula(scm, sample)
    assert_all_close([scm.compute_outcome(sample, scm.compute_propensity(sample))], [logits.diagonal().T])
    for space, outcomes in (("logit", logits), ("probability", logits.softmax(2))):
        assert_all_close([scm.compute_effect(sample, space)], [outcomes.diagonal().T - outcomes.mean(1)])


def test_the_printed_effect_resamples_the_confounder_too():
    scm, sample = create_random_model(NeighbourhoodModel, resample=True)
    products = torch.einsum("nko,no->nk", compute_matrices(scm.effect_net, sample.x), sample.a)
    assert_all_close([scm.compute_effect(sample, "logit")], [products - products.mean(0)])


def test_the_feature_propensity_regresses_h_on_the_neighbourhood():
    (scm, sample), weights = create_random_model(FeatureModel), torch.rand(NODE_COUNT)
    error = compute_matrices(scm.effect_net, sample.x) - compute_matrices(scm.propensity_net, sample.a)
    assert_all_close([scm.compute_propensity_loss(sample, weights)], [weights @ error.square().sum((1, 2))])


def test_a_treatment_that_was_expected_leaves_the_outcome_model():
    scm, sample = create_random_model(NeighbourhoodModel)
    assert torch.equal(scm.compute_outcome(sample, propensity=sample.a), sample.x_logits)


def test_updates_alternate_and_each_changes_only_its_own_network():
    changed = []

    class Observed(DeCaf):
        def adam(self, parameters):
            optimizer = super().adam(parameters)

            def step():
                before = deepcopy(self.nets.state_dict())
                optimizer.step()
                names = [
                    name for name, now in self.nets.state_dict().items() if not torch.equal(now, before[name])
                ]
                changed.append({".".join(name.split(".")[: 1 + name.startswith("scm")]) for name in names})

            return SimpleNamespace(step=step)

    Observed(**SMALL_SETTINGS, epochs=2, step_size=3).fit_task(create_task())
    expected = ["model"] * 2 + ["feature_outcome"] * 2
    for scm in ("scm_a", "scm_x"):
        expected += ([f"{scm}.effect_net"] * 3 + [f"{scm}.propensity_net"]) * 2
    assert changed == [{name} for name in expected]


def test_a_planted_effect_is_recovered_under_confounding():
    """Each node has one neighbour, whose feature t is its treatment. Its own feature c drives t and y."""
    rng, nodes = np.random.default_rng(0), 6000
    c = rng.standard_normal(nodes)
    t = c + 0.7 * rng.standard_normal(nodes)
    y = (rng.random(nodes) < 1 / (1 + np.exp(-(1.5 * t - 3 * c)))).astype(int)
    x = np.zeros((2 * nodes, 4))
    x[:nodes, 0], x[nodes:, 1] = c, t
    pairs = np.arange(2 * nodes).reshape(2, nodes)
    graph = Graph.from_edges(x, pairs)
    parts = [(LabelledNodes(graph, index, y[index]),) for index in np.split(np.arange(nodes), [5000])]

    def estimate_slope(**settings):
        options = {"epochs": 200, "effect_epochs": 200, "eval_every": 200, "lr": 0.01, "dropout": 0}
        # With H2GCN, the embedding holds the neighbour's feature apart from the node's own.
        method = DeCaf(
            **SMALL_SETTINGS, **options, **settings, backbone="h2gcn", balance=False, effect_space="logit"
        )
        effect = method.fit_task(Task(*parts, 2)).node_effects(graph).neighbourhood[:nodes].numpy()
        return np.linalg.lstsq(np.column_stack([t, c, np.ones(nodes)]), effect[:, 1] - effect[:, 0])[0][0]

    assert np.corrcoef(t, y)[0, 1] < -0.1, "the raw association has the wrong sign"
    assert estimate_slope() == pytest.approx(1.5, abs=0.35)


@pytest.mark.parametrize(("effects", "gamma"), [("features", 1), ("neighbourhood", 0)])
def test_one_effect_alone(effects, gamma):
    data = create_community_data()
    method = DeCaf(**SMALL_SETTINGS, epochs=10, effects=effects).fit(data)
    assert method.choices["gamma"] == gamma
    assert torch.equal(method.predict(data), getattr(method.node_effects(data), effects).argmax(1))


def test_the_mixture_is_the_best_on_validation():
    method = DeCaf(**SMALL_SETTINGS, epochs=30).fit_task(create_task())
    (batch,) = method.valid

    def compute_score(logits):
        return compute_validation_metrics(method.valid, logits, "balanced_accuracy").score

    with torch.no_grad():
        effects = [
            method.estimate_effects(batch.view, batch.rows, space) for space in ("logit", "probability")
        ]
        scores = [compute_score([pair.mix(tenths / 10)]) for pair in effects for tenths in range(11)]
        assert compute_score([method.final_logits(batch.view, batch.rows)]) == max(scores) > min(scores)
