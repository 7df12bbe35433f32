"""Interleaving, failures and memory limits. Each test runs on the CPU, and on a GPU where there is one."""

import gc
import weakref

import pytest
import torch

from baselines import CIT, ERM, FLOOD, IRM
from decaf import DeCaf, DivergedError, Method, ops
from decaf.training import Run, Trainer
from decaf.training import trainer as trainer_module
from tests.fixtures import CPU, assert_same_model, create_short_method, create_task

CUDA = torch.device("cuda", 0)
on_each_device = pytest.mark.parametrize("device", [CPU, pytest.param(CUDA, marks=pytest.mark.cuda)], ids=str)


class NoisyLoss(Method):
    def loss(self, epoch):
        noise = torch.rand(()).item() + self.rng.random() + torch.rand((), device=self.torch_device)
        return self.risks().mean() * (noise + epoch)


def create_runs(method_classes, task):
    return [
        Run(create_short_method(method_class, seed=seed), task)
        for seed, method_class in enumerate(method_classes)
    ]


@on_each_device
def test_a_run_is_independent_of_concurrent_runs(device):
    method_classes, task = [ERM, DeCaf, NoisyLoss, FLOOD, CIT, NoisyLoss], create_task()
    sequential, concurrent = create_runs(method_classes, task), create_runs(method_classes, task)
    assert list(Trainer(device, max_concurrent_runs=1).train(sequential)) == sequential
    assert list(Trainer(device, max_concurrent_runs=4).train(concurrent)) != concurrent
    for expected, actual in zip(sequential, concurrent, strict=True):
        assert actual.error is None and actual.fallback_reason is None
        assert_same_model(actual.method, expected.method)


@on_each_device
def test_a_failed_run_does_not_stop_the_others(device):
    runs = create_runs([ERM] * 3, create_task())
    runs[1].method.lr = 1e30
    assert len(list(Trainer(device, max_concurrent_runs=3).train(runs))) == 3
    assert [type(run.error) for run in runs] == [type(None), DivergedError, type(None)]


@on_each_device
@pytest.mark.parametrize("capacity", [0, 1, 2])
def test_out_of_memory_lowers_the_concurrency_and_restarts(device, capacity):
    allocations = weakref.WeakSet()

    class Allocating(Method):
        capturable = True

        def create_stages(self):
            if len(allocations) >= capacity:
                raise torch.OutOfMemoryError("out of memory")
            allocations.add(allocation := torch.nn.Module())
            yield from super().create_stages()
            allocations.remove(allocation)

    task = create_task()
    runs, expected_runs = create_runs([Allocating] * 5, task), create_runs([ERM] * 5, task)
    assert set(Trainer(device, max_concurrent_runs=4).train(runs)) == set(runs)
    if capacity == 0:
        assert all(isinstance(run.error, torch.OutOfMemoryError) for run in runs)
        return
    for expected in Trainer(device).train(expected_runs):
        assert_same_model(runs[expected.method.seed].method, expected.method)


def test_the_concurrency_recovers_after_out_of_memory():
    errors, active, active_counts = [torch.OutOfMemoryError("out of memory")], set(), []

    class FailsOnce(Method):
        def create_stages(self):
            if errors:
                raise errors.pop()
            active.add(self)
            active_counts.append(len(active))
            yield from super().create_stages()
            active.remove(self)

    runs = create_runs([FailsOnce] * 16, create_task())
    assert not any(run.error for run in Trainer(CPU, max_concurrent_runs=4).train(runs))
    assert active_counts[3] < 4 == max(active_counts[8:])


def test_runs_are_admitted_within_the_memory_budget(monkeypatch):
    task, active_counts, active = create_task(), [], set()

    class Counting(Method):
        def create_stages(self):
            active.add(self)
            active_counts.append(len(active))
            yield from super().create_stages()
            active.remove(self)

    runs = create_runs([Counting] * 6, task)
    monkeypatch.setattr(
        Trainer, "_get_memory_budget", lambda _: 5 * runs[0].method.estimate_memory_bytes(task)
    )
    assert len(list(Trainer(CPU, max_concurrent_runs=6).train(runs))) == 6
    assert max(active_counts) == 2


def test_runs_share_one_device_graph_that_lives_as_long_as_its_graph():
    trainer, task = Trainer(CPU), create_task()
    first, second = trainer.train(create_runs([ERM] * 2, task))
    view = weakref.ref(first.method.train[0].view)
    assert view() is second.method.valid[0].view
    del first, second, task
    gc.collect()
    assert view() is None


def test_an_error_inside_triton_restarts_on_the_torch_backend(caplog):
    class FailsToCompile(Method):
        name = "mine"

        def loss(self, epoch):
            if ops.get_backend_name(CPU) != "torch":
                exec("raise RuntimeError('out of resources')", {"__name__": "triton.compiler"})
            return super().loss(epoch)

    (run,) = Trainer(CPU).train(create_runs([FailsToCompile], create_task()))
    assert run.error is None and run.method.epochs_run == 12
    assert caplog.messages == [
        "mine trains eagerly on the torch backend: Triton is unavailable (RuntimeError: out of resources)."
    ]


@on_each_device
def test_a_second_derivative_restarts_on_the_torch_backend(device):
    class AutogradIRM(Method):
        def loss(self, epoch):
            (batch,), scale = self.train, torch.ones((), device=self.torch_device, requires_grad=True)
            risk = batch.risk(scale * self.logits(batch.view, batch.rows))
            return risk + torch.autograd.grad(risk, scale, create_graph=True)[0] ** 2

    runs = [Run(create_short_method(each, dropout=0), create_task()) for each in (AutogradIRM, IRM)]
    list(Trainer(device).train(runs))
    assert "second derivatives" in runs[0].fallback_reason
    torch.testing.assert_close(*(run.method.nets.state_dict() for run in runs), rtol=0, atol=1e-3)


def test_abandoned_runs_are_left_unfitted():
    runs = create_runs([ERM, DeCaf], create_task())
    iterator = Trainer(CPU, max_concurrent_runs=2).train(runs)
    assert next(iterator) is runs[0]
    iterator.close()
    with pytest.raises(ValueError, match="not fitted"):
        runs[1].method.require_fitted()


@pytest.mark.cuda
def test_a_failed_capture_leaves_the_gpu_usable():
    class HostRead(Method):
        capturable = True

        def loss(self, epoch):
            risk = self.risks().mean()
            return risk / risk.item()

    class FrozenScalar(Method):
        capturable = True

        def loss(self, epoch):
            return self.risks().mean() * (1 + epoch)

    trainer, runs = Trainer(CUDA), create_runs([ERM, HostRead, FrozenScalar, DeCaf], create_task())
    assert [run.error for run in trainer.train(runs)] == [None] * 4
    assert [run.fallback_reason is None for run in runs] == [True, False, False, True]
    trainer.release_memory()
    assert_same_model(create_short_method(ERM, device="cuda").fit_task(create_task()), runs[0].method)


@pytest.mark.cuda
def test_without_triton_runs_are_eager_and_repeatable(monkeypatch, caplog):
    monkeypatch.setattr(trainer_module, "get_triton_failure", lambda device: "Triton is unavailable")
    runs = [Run(create_short_method(ERM, backbone="gat"), create_task()) for _ in range(2)]
    first, second = Trainer(CUDA).train(runs)
    assert caplog.messages == ["ERM trains eagerly on the torch backend: Triton is unavailable."]
    assert_same_model(first.method, second.method)


@pytest.mark.cuda
def test_release_memory_returns_all_that_runs_reserved():
    def measure_reserved_bytes(run_count):
        trainer = Trainer(CUDA, max_concurrent_runs=1)
        assert not any(
            run.error for run in trainer.train(create_runs([ERM] * run_count, create_task(nodes=20_000)))
        )
        reserved_bytes = torch.cuda.memory_reserved()
        trainer.release_memory()
        return reserved_bytes, torch.cuda.memory_reserved()

    before_release, after_release = measure_reserved_bytes(2)
    assert after_release < before_release
