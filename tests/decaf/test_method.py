"""The interface that programs call."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.transforms import ToSparseTensor

from baselines import ERM, methods
from decaf import DeCaf, InputError, algorithm, ops
from decaf.convert import to_task
from tests.fixtures import CLASS_COUNT, SMALL_SETTINGS, create_community_data


@pytest.fixture(scope="module")
def fitted():
    return DeCaf(**SMALL_SETTINGS, epochs=60, lr=0.01).fit(create_community_data())


def test_predicts_on_unseen_graphs(fitted):
    graphs = [create_community_data(seed=1, nodes=90), create_community_data(seed=2)]
    for data, classes, probabilities in zip(
        graphs, fitted.predict(graphs), fitted.predict_proba(graphs), strict=True
    ):
        assert probabilities.shape == (data.num_nodes, CLASS_COUNT) and torch.equal(
            classes, probabilities.argmax(1)
        )
        assert (classes == data.y).float().mean() > 0.75


def test_the_prediction_is_the_mixture_of_the_two_effects(fitted):
    data, gamma = create_community_data(seed=1), fitted.choices["gamma"]
    features, neighbourhood = fitted.node_effects(data)
    mixture = fitted.choices["scale"] * (gamma * features + (1 - gamma) * neighbourhood)
    has_edges = data.edge_index[0, data.edge_index[0] != data.edge_index[1]].unique()
    torch.testing.assert_close(mixture.softmax(1)[has_edges], fitted.predict_proba(data)[has_edges])


def test_effects_on_probabilities_still_give_confident_predictions():
    data = create_community_data(noise=0.3)
    method = DeCaf(**SMALL_SETTINGS, epochs=60, lr=0.01, effect_space="probability").fit(data)
    assert method.predict_proba(data).amax(1).median() > 0.9


@pytest.mark.parametrize("backbone", ["gcn", "gat"])
def test_inference_mode_and_numeric_masks_change_nothing(backbone):
    data = create_community_data()
    expected = ERM(**SMALL_SETTINGS, backbone=backbone, epochs=3).fit(data).predict_proba(data)
    data.train_mask = data.train_mask.float()
    with torch.inference_mode():
        assert torch.equal(
            ERM(**SMALL_SETTINGS, backbone=backbone, epochs=3).fit(data).predict_proba(data), expected
        )


def test_whole_graphs_can_be_held_out_and_their_test_nodes_are_left_alone():
    graphs = [create_community_data(seed) for seed in range(3)]
    for data in graphs:
        del data.train_mask, data.val_mask
    method = ERM(**SMALL_SETTINGS, epochs=2).fit(graphs[:2], valid=graphs[2])
    expected = np.flatnonzero(~graphs[0].test_mask).tolist()
    assert [batch.rows.tolist() for batch in method.train + method.valid] == [expected] * 3
    graphs[0].test_mask = graphs[0].test_mask.nonzero()[:, 0]
    with pytest.raises(InputError, match="`test_mask` must be boolean"):
        method.fit(graphs[:2], valid=graphs[2])


def test_sparse_features_give_the_same_model(fitted):
    data = create_community_data()
    expected = fitted.predict_proba(data)
    data.x = data.x.to_sparse()
    assert torch.equal(fitted.predict_proba(data), expected)


@pytest.mark.parametrize(
    ("field", "corrupt", "cause"),
    [
        ("train_mask", lambda data: data.train_mask[:, None].repeat(1, 10), "Pick one column"),
        ("train_mask", lambda data: data.train_mask | data.val_mask, "`val_mask` share"),
        ("train_mask", lambda data: data.train_mask | data.test_mask, "`test_mask` share"),
        ("train_mask", lambda data: data.train_mask.nonzero()[:, 0], "must be boolean"),
        ("val_mask", lambda data: None, "with `val_mask`"),
        ("val_mask", lambda data: data.val_mask & False, "validation part has no nodes"),
        ("test_mask", lambda data: data.train_mask[:, None], "`test_mask` share 76 nodes"),
        ("test_mask", lambda data: data.train_mask[:, None].repeat(1, 3), "`test_mask` share 76 nodes"),
        ("y", lambda data: np.array(["a", "b", "c"])[data.y], "must be numeric.*Number the classes"),
        ("y", lambda data: data.y + 99_990, "largest class id is 99992"),
        ("y", lambda data: data.y / 0, "whole class numbers"),
        ("x", lambda data: [[1.0], [1.0, 2.0]], "rectangular"),
        ("y", lambda data: data.y + 0.5, "whole class numbers"),
        ("y", lambda data: data.y * 0, "two classes"),
        ("x", lambda data: data.x / 0, "NaN or infinite"),
        ("edge_index", lambda data: data.edge_index + 1, "names node 150"),
        ("edge_index", lambda data: data.edge_index.T, r"shape \[2, edges\]"),
    ],
)
def test_bad_data_is_refused_with_its_cause(field, corrupt, cause):
    data = create_community_data()
    data[field] = corrupt(data)
    with pytest.raises(InputError, match=cause):
        ERM(**SMALL_SETTINGS, epochs=1).fit(data)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"backbone": "gnc"}, "gcn"),
        ({"backbone": "gat", "hidden": 10}, "evenly"),
        ({"epochs": 1.5}, "whole number"),
        ({"lr": float("nan")}, "'lr'"),
        ({"effect_space": "odds"}, "auto, logit, probability"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        DeCaf(**settings)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.update({"x": sp.csr_array(data.x.numpy())}),
        lambda data: data.update({"x": data.x.bfloat16()}),
        lambda data: data.update({"x": data.x.half().to_sparse()}),
        lambda data: data.update({name: data[name][:, None] for name in ("y", "train_mask", "test_mask")}),
        lambda data: data.update(
            {"test_mask": torch.stack([data.train_mask | data.val_mask, data.test_mask], 1)}
        ),
        lambda data: data.update({"y": data.y.tolist()}),
        ToSparseTensor(layout=torch.sparse_csr),
    ],
    ids=["scipy", "bfloat16", "sparse half", "columns", "several splits", "list", "adj_t"],
)
def test_equivalent_inputs_give_the_same_model(change):
    data = create_community_data()
    data.x = data.x.round()
    expected, changed = ERM(**SMALL_SETTINGS, epochs=3).fit(data).predict_proba(data), change(data.clone())
    assert torch.equal(ERM(**SMALL_SETTINGS, epochs=3).fit(changed).predict_proba(changed), expected)


def test_a_float64_default_dtype_changes_nothing(tmp_path):
    data = create_community_data()
    expected = DeCaf(**SMALL_SETTINGS, epochs=3).fit(data).predict_proba(data)
    torch.set_default_dtype(torch.float64)
    try:
        DeCaf(**SMALL_SETTINGS, epochs=3).fit(data).save(tmp_path / "model.npz")
        actual = DeCaf.load(tmp_path / "model.npz", "cpu").predict_proba(data)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(actual, expected)


@pytest.mark.parametrize("name", methods())
def test_a_fitted_method_can_be_pickled(name):
    graphs = [create_community_data(seed) for seed in range(2)]
    graphs[0].x[:, 3:] = 0
    method = methods()[name](**SMALL_SETTINGS, backbone="h2gcn", epochs=3).fit(graphs)
    assert torch.equal(
        pickle.loads(pickle.dumps(method)).predict_proba(graphs[0]), method.predict_proba(graphs[0])
    )


def test_prediction_in_chunks_equals_prediction_at_once(fitted, monkeypatch):
    data = create_community_data(seed=1)
    expected = fitted.predict_proba(data)
    monkeypatch.setattr(algorithm, "_CHUNK_ELEMENT_COUNT", 7 * CLASS_COUNT * 32)
    torch.testing.assert_close(fitted.predict_proba(data), expected)


def test_prediction_with_many_classes_stays_within_the_memory_estimate():
    data, tensor_bytes = create_community_data(nodes=3000), []
    data.y = torch.arange(3000) % 300
    data.train_mask, data.val_mask, data.test_mask = torch.arange(3000) < 300, torch.arange(3000) > 2990, None
    method = DeCaf(**SMALL_SETTINGS, epochs=1, effect_space="probability").fit(data)

    class RecordSizes(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            result = operator(*args, **(kwargs or {}))
            tensor_bytes.append(getattr(result, "nbytes", 0))
            return result

    with ops.use_backend("torch"), RecordSizes():
        method.predict(data)
    # An effect on probabilities holds four tensors of the largest size at once.
    assert 4 * max(tensor_bytes) < method.estimate_memory_bytes(to_task(data))


def test_other_features_and_no_fit_are_refused(fitted):
    data = create_community_data()
    data.x = data.x[:, :5]
    with pytest.raises(InputError, match="32 features, not 5"):
        fitted.predict(data)
    with pytest.raises(InputError, match="not fitted"):
        DeCaf().predict(data)


def test_fitting_leaves_the_callers_random_state():
    before = torch.get_rng_state()
    ERM(**SMALL_SETTINGS, epochs=2).fit(create_community_data())
    assert torch.equal(torch.get_rng_state(), before)


def test_settings_and_requirements_are_read_without_torch():
    script = """
import sys, baselines
for method in baselines.methods().values():
    method.get_candidates("paper", "gat", {}), method.needs, method.get_unsupported_reason(1)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
