"""Replayed training must end with exactly the weights of eager training."""

import pytest
import torch

from baselines import ERM, IRM, methods
from decaf import DeCaf, Method
from decaf.settings import BACKBONES
from decaf.training import Trainer, executors
from tests.fixtures import SMALL_SETTINGS, assert_same_model, create_short_method, create_task
from tests.recorded_graph import ReplayingTrainer, train_on_torch_backend

METHOD_CLASSES = [method_class for name, method_class in methods().items() if name != "chance"]


def assert_replay_matches_eager(create_method, task):
    replayed, eager = (
        train_on_torch_backend(trainer_class, create_method(), task)
        for trainer_class in (ReplayingTrainer, Trainer)
    )
    assert_same_model(replayed.method, eager.method)
    return replayed


@pytest.mark.parametrize("method_class", METHOD_CLASSES, ids=lambda method_class: method_class.name)
@pytest.mark.parametrize("backbone", BACKBONES)
def test_replay_matches_eager_training(method_class, backbone):
    assert method_class.supports_capture()
    # Some methods run other code on one training graph than on several.
    graph_count = 2 if method_class.needs.environments or backbone in ("sgc", "gat") else 1
    run = assert_replay_matches_eager(
        lambda: create_short_method(method_class, backbone=backbone), create_task(graph_count)
    )
    assert run.fallback_reason is None


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("irm", {"penalty": 10, "environments": "degree"}),
        ("cit", {"variant": "normalised"}),
        ("eerm", {"editor_steps": 2}),
        ("erm", {"metric": "roc_auc"}),
        ("decaf", {"metric": "average_precision"}),
        ("eerm", {"editor": "random"}),
        ("decaf", {"step_size": 3, "propensity": False}),
    ],
)
def test_replay_matches_eager_training_under_other_settings(name, settings):
    run = assert_replay_matches_eager(lambda: create_short_method(methods()[name], **settings), create_task())
    assert run.fallback_reason is None


class FrozenScalar(Method):
    capturable = True

    def loss(self, epoch):
        return self.risks().mean() * (1 + epoch)


class ReboundTensor(Method):
    capturable = True

    def start(self):
        super().start()
        self.weight = torch.ones(())

    def loss(self, epoch):
        self.weight = self.weight + 1
        return self.risks().mean() * self.weight


class HostRead(Method):
    capturable = True

    def loss(self, epoch):
        risk = self.risks().mean()
        return risk / risk.item()


@pytest.mark.parametrize("method_class", [FrozenScalar, ReboundTensor])
def test_a_planted_fault_fails_the_comparison(method_class, monkeypatch):
    monkeypatch.setattr(executors, "check_replay", lambda function, replay, device: replay())
    with pytest.raises(AssertionError, match="Tensor-likes are not equal"):
        assert_replay_matches_eager(lambda: create_short_method(method_class), create_task())


@pytest.mark.parametrize(
    ("method_class", "reason"),
    [(FrozenScalar, "differs from the eager one"), (ReboundTensor, "rebinds"), (HostRead, "capture failed")],
)
def test_a_faulty_step_restarts_eagerly_and_logs_one_line(method_class, reason, caplog):
    run = assert_replay_matches_eager(lambda: create_short_method(method_class), create_task())
    (message,) = caplog.messages
    assert reason in run.fallback_reason and reason in message and "\n" not in message


def test_a_subclass_that_defines_a_method_must_opt_in_again():
    class OtherDefaults(IRM):
        penalty: float = 3.0

    class OtherLoss(IRM):
        def loss(self, epoch):
            return super().loss(epoch) * epoch

    class Mixin:
        def step(self, epoch):
            super().step(epoch)

    class Mixed(Mixin, ERM):
        pass

    class OptedOut(DeCaf):
        capturable = False

    assert [each.supports_capture() for each in (OtherDefaults, OtherLoss, Mixed, OptedOut)] == [True] + [
        False
    ] * 3
    run = assert_replay_matches_eager(lambda: OtherLoss(**SMALL_SETTINGS, epochs=6), create_task())
    assert run.fallback_reason is None
