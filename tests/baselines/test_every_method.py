"""What holds for every method. A new file in `baselines` is picked up here by itself."""

import numpy as np
import pytest
import torch

from baselines import methods
from decaf import DivergedError, InputError, Method, setting
from decaf.settings import BACKBONES
from tests.fixtures import SMALL_SETTINGS, create_community_data, create_task, start_method

METHODS = methods()
for_every_method = pytest.mark.parametrize("method_class", METHODS.values(), ids=list(METHODS))


def create_training_graphs(method_class):
    return [create_community_data(seed) for seed in range(1 + method_class.needs.environments)]


@for_every_method
@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("graphs", [1, 3])
def test_learns_on_every_backbone(method_class, backbone, graphs):
    task, method = (
        create_task(graphs),
        method_class(**SMALL_SETTINGS, backbone=backbone, epochs=40, lr=0.02, dropout=0.1, balance=True),
    )
    if method_class.needs.environments and graphs == 1:
        with pytest.raises(InputError, match="several training environments"):
            method.fit_task(task)
        return
    unseen = create_community_data(seed=9, nodes=300, shares=(1 / 3,) * 3)
    accuracy = (method.fit_task(task).predict(unseen) == unseen.y).float().mean()
    assert abs(accuracy - 1 / 3) < 0.1 if method_class.name == "chance" else accuracy > 0.45


@for_every_method
def test_repeats_exactly_whatever_the_test_labels(method_class):
    def fit_method(seed, relabel):
        graphs = create_training_graphs(method_class)
        for data in graphs:
            data.y[data.test_mask] += relabel
        return method_class(**SMALL_SETTINGS, epochs=10, seed=seed).fit(graphs)

    first, relabelled, reseeded = fit_method(0, 0), fit_method(0, 1), fit_method(1, 0)
    assert first.choices == relabelled.choices
    torch.testing.assert_close(first.nets.state_dict(), relabelled.nets.state_dict(), rtol=0, atol=0)
    data = create_community_data(seed=5)
    assert torch.equal(first.predict_proba(data), relabelled.predict_proba(data))
    assert not torch.equal(first.predict_proba(data), reseeded.predict_proba(data))


@for_every_method
def test_predictions_depend_on_unconnected_nodes_only_if_it_says_so(method_class):
    method, data = (
        method_class(**SMALL_SETTINGS, epochs=10).fit(create_training_graphs(method_class)),
        create_community_data(seed=5),
    )
    before = method.predict_proba(data)
    data.x = torch.cat([data.x, 5 * torch.ones(150, 32)])
    unchanged = torch.allclose(method.predict_proba(data)[:150], before, atol=1e-6)
    assert unchanged or method_class.needs.test_inputs


@for_every_method
def test_saved_and_loaded(method_class, tmp_path):
    method, data = (
        method_class(**SMALL_SETTINGS, backbone="gat", epochs=6, seed=3).fit(
            create_training_graphs(method_class)
        ),
        create_community_data(seed=5),
    )
    method.save(tmp_path / "model.npz")
    loaded = method_class.load(tmp_path / "model.npz", "cpu")
    assert (loaded.settings, loaded.choices) == (method.settings, method.choices)
    assert torch.equal(loaded.predict_proba(data), method.predict_proba(data))


@pytest.mark.parametrize(
    "method_class", [method_class for method_class in METHODS.values() if method_class.name != "chance"]
)
def test_divergence_is_reported(method_class):
    with pytest.raises(DivergedError):
        method_class(**SMALL_SETTINGS, epochs=10, lr=1e30).fit(create_training_graphs(method_class))


@for_every_method
def test_a_graph_with_no_edges(method_class):
    graphs = create_training_graphs(method_class)
    for data in graphs:
        data.edge_index = data.edge_index[:, :0]
    probabilities = method_class(**SMALL_SETTINGS, epochs=3).fit(graphs).predict_proba(graphs[0])
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)


@for_every_method
def test_the_standard_search_is_equal_on_the_shared_axes_and_covers_the_methods_own(method_class):
    candidates = method_class.get_candidates("standard", "gcn", {})
    assert candidates[0] == method_class().settings
    shared_axes = [(candidate["hidden"], candidate["lr"]) for candidate in candidates]
    assert (
        shared_axes
        == [(64, 0.005), (64, 0.01), (128, 0.005), (128, 0.01)][: 1 if method_class.name == "chance" else 4]
    )
    for name, spec in method_class.get_setting_specs().items():
        assert method_class.name == "chance" or set(spec.standard) <= {
            candidate[name] for candidate in candidates
        }


def test_the_standard_search_tries_every_value_of_a_longer_axis():
    class Longer(Method):
        penalty: float = setting(0.0, standard=range(6))

    assert [candidate["penalty"] for candidate in Longer.get_candidates("standard", "gcn", {})] == [*range(6)]
    assert len(Longer.get_candidates("standard", "gcn", {"penalty": 1, "lr": 0.1})) == 2


@for_every_method
def test_the_epoch_limit_does_not_change_the_first_epochs(method_class):
    short, long = (start_method(method_class, create_task(2), epochs=epochs) for epochs in (500, 5000))
    assert short.warmup() == long.warmup()
    assert all(short.get_capture_key(epoch) == long.get_capture_key(epoch) for epoch in range(500))
