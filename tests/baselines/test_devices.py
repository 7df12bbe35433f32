"""Every method on each backend, against the Numba backend on the CPU."""

import pytest
import torch

from baselines import methods
from decaf import ops
from decaf.settings import BACKBONES
from decaf.training import Run, Trainer
from decaf.validation import compute_validation_metrics
from tests.fixtures import (
    SMALL_SETTINGS,
    assert_same_model,
    create_community_data,
    create_short_method,
    create_task,
)

METHOD_CLASSES = [method_class for name, method_class in methods().items() if name != "chance"]
# The backends draw other dropout masks and edge flips, so these settings disable what depends on them.
DETERMINISTIC_SETTINGS = {"dropout": 0, "edge_drop": 0, "flips": 0, "flips_several": 0}

pytestmark = [
    pytest.mark.parametrize("method_class", METHOD_CLASSES, ids=lambda method_class: method_class.name),
    pytest.mark.parametrize("backbone", BACKBONES),
]


def fit_briefly(method_class, backbone, device="cpu"):
    settings = {
        key: value for key, value in DETERMINISTIC_SETTINGS.items() if key in method_class.get_setting_specs()
    }
    method = method_class(
        **SMALL_SETTINGS | {"device": device}, **settings, backbone=backbone, epochs=3, lr=1e-3
    )
    method.fit_task(create_task(2))
    with torch.no_grad():
        logits = [method.logits(batch.view, batch.rows) for batch in method.valid]
    return compute_validation_metrics(method.valid, logits, "macro_f1").loss, method


def assert_similar_fit(actual, expected):
    (actual_loss, actual_method), (expected_loss, expected_method) = actual, expected
    assert actual_loss == pytest.approx(expected_loss, rel=2e-3)
    data = create_community_data(seed=5)
    actual_method.choices = expected_method.choices  # Near-ties on validation may fall either way.
    assert (actual_method.predict_proba(data) - expected_method.predict_proba(data)).abs().mean() < 2e-3


def test_fit_on_the_torch_backend_matches_numba(method_class, backbone):
    with ops.use_backend("torch"):
        actual = fit_briefly(method_class, backbone)
    assert_similar_fit(actual, fit_briefly(method_class, backbone))


@pytest.mark.cuda
def test_fit_on_cuda_matches_cpu(method_class, backbone):
    assert_similar_fit(fit_briefly(method_class, backbone, "cuda"), fit_briefly(method_class, backbone))


@pytest.mark.cuda
def test_concurrent_replay_on_cuda_matches_eager_training(method_class, backbone):
    class Eager(method_class):
        capturable = False

    task = create_task(2 if method_class.needs.environments or backbone in ("sgc", "gat") else 1, nodes=3000)
    runs = [Run(create_short_method(each, backbone=backbone), task) for each in (Eager, *[method_class] * 3)]
    for run in list(Trainer(torch.device("cuda", 0)).train(runs)):
        assert (run.error, run.fallback_reason) == (None, None)
        assert_same_model(run.method, runs[0].method)
