"""Epoch selection and early stopping, against scripted validation metrics."""

import pytest
import torch

from decaf import DivergedError, Method
from decaf.stage import Stage
from decaf.training import run
from decaf.validation import ValidationMetrics
from tests.fixtures import CLASS_COUNT, SMALL_SETTINGS, create_task


class EpochCounter(Method):
    """Counts epochs in a parameter, and in a buffer that each step replaces with a longer one."""

    warmup_epochs: int = 0

    def build(self):
        counter = torch.nn.ParameterList([torch.zeros(())])
        counter.register_buffer("history", torch.zeros(0))
        return {"counter": counter}

    def create_stages(self):
        counter = self.nets["counter"]

        def step(epoch):
            counter[0].detach().add_(1)
            counter.history = torch.arange(epoch + 1)

        def compute_logits(batch):
            return torch.zeros(len(batch.rows), CLASS_COUNT)

        yield Stage("epoch", counter, step, compute_logits, self.epochs, self.warmup_epochs)


@pytest.fixture
def fit_scripted(monkeypatch):
    def fit(script, **settings):
        """Return the epochs run and the selected epoch, having checked that the latter was restored."""
        remaining = iter(script)
        monkeypatch.setattr(run, "summarize_statistics", lambda *_: ValidationMetrics(*next(remaining)))
        settings = {"epochs": len(script), "patience": 3, "eval_every": 1} | settings
        fit.method = method = EpochCounter(**SMALL_SETTINGS, **settings).fit_task(create_task())
        counter = method.nets["counter"]
        assert counter[0].item() == len(counter.history) == method.choices["epoch"]
        return method.epochs_run, method.choices["epoch"]

    return fit


def test_stops_after_patience_epochs_and_restores_the_best_state(fit_scripted):
    assert fit_scripted([(1, 5), (3, 4), *[(2, 6)] * 9]) == (5, 2)
    assert not fit_scripted.method.reached_epoch_limit


def test_continues_while_the_loss_falls(fit_scripted):
    assert fit_scripted([(4, 1), (2, 9), (2, 8), (2, 7), (3, 6), (5, 5)]) == (6, 6)
    assert fit_scripted.method.reached_epoch_limit


def test_continues_while_the_model_predicts_one_class(fit_scripted):
    assert fit_scripted([(4, 1), *[(2, loss, True) for loss in range(2, 8)], (5, 9)]) == (8, 8)


@pytest.mark.parametrize("collapse", [(3, 9, True), (1.9, 9)])
def test_a_collapse_restarts_the_count(fit_scripted, collapse):
    start = [(4, 1), *[collapse] * 4]
    assert fit_scripted([*start, (2, 7), (3, 8), (5, 6)]) == (8, 8)
    assert fit_scripted([*start, *[(2, 7)] * 9]) == (8, 1)


def test_patience_zero_disables_stopping(fit_scripted):
    assert fit_scripted([(3, 1), *[(2, 6)] * 9], patience=0) == (10, 1)


def test_a_tie_goes_to_the_lower_loss(fit_scripted):
    assert fit_scripted([(3, 2), (3, 1), (3, 4)]) == (3, 2)


def test_warmup_epochs_are_not_selected_but_the_last_epoch_can_be(fit_scripted):
    assert fit_scripted([(9, 1), (1, 2)], epochs=7, warmup_epochs=4, eval_every=2) == (7, 6)
    assert fit_scripted([(1, 2), (9, 1)], epochs=7, warmup_epochs=4, eval_every=2) == (7, 7)
    assert fit_scripted([(1, 2)], epochs=7, warmup_epochs=100, eval_every=2) == (7, 7)


def test_divergence_raises_and_leaves_no_model():
    method = Method(**SMALL_SETTINGS, lr=1e30, epochs=10)
    with pytest.raises(DivergedError):
        method.fit_task(create_task())
    with pytest.raises(ValueError, match="not fitted"):
        method.require_fitted()
