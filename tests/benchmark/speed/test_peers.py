"""Every peer trains the same model as we do. No test asserts a time."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from baselines import ERM
from benchmark.speed.graphs import TaskShape
from benchmark.speed.peers import PEERS, select_peers, sparse, training
from benchmark.speed.peers.training import PeerRun, compute_task_pairs, measure_peer
from benchmark.speed.runs import train_reference_model
from decaf import ops
from decaf.graph import Task
from decaf.settings import BACKBONES
from tests.benchmark.speed.helpers import WORKLOAD
from tests.fixtures import CLASS_COUNT, CPU, SMALL_SETTINGS

PEERS_BY_NAME = {peer.name: peer for peer in PEERS}
# The first keeps every matrix sparse. The second is dense, and its features are propagated once.
SPARSE_TASK = TaskShape(150, 150, 200, density=0.02, class_count=CLASS_COUNT).generate_task()
DENSE_TASK = TaskShape(40, 900, 8, class_count=CLASS_COUNT).generate_task()


@pytest.fixture(autouse=True)
def use_torch_backend():
    """Avoid compiling kernels for the default width."""
    with ops.use_backend("torch"):
        yield


def assert_training_matches_ours(peer, task, backbone):
    # The first Adam steps normalise rounding noise in gradients that are 0, unless weight decay dominates it.
    settings = SMALL_SETTINGS | {"backbone": backbone, "dropout": 0, "lr": 0.02, "weight_decay": 1e-3}
    untrained = ERM(**settings | {"epochs": 1, "lr": 0}).fit_task(task)
    trained = ERM(**settings | {"epochs": 5}).fit_task(task)
    parameters = {name: tensor.numpy(force=True) for name, tensor in untrained.model.named_parameters()}
    run = PeerRun(peer, trained, task, compute_task_pairs(task, backbone), parameters, CPU)
    run.train_interval()
    expected = np.concatenate([trained.compute_probabilities(part.graph, part.index) for part in task.valid])
    np.testing.assert_allclose(run.evaluate()[0].softmax(1), expected, atol=2e-4)
    assert not np.allclose(run.initial_logits.softmax(1), expected, atol=1e-2)
    torch.testing.assert_close(run.best_state, run.parameters, rtol=0, atol=0)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("peer", select_peers(is_cuda=False), ids=lambda peer: peer.name)
def test_peer_training_matches_ours(peer, backbone):
    assert_training_matches_ours(peer, SPARSE_TASK, backbone)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("peer_name", ["PyG CSR", "Tuned torch"])
def test_peer_training_matches_ours_on_several_dense_graphs(peer_name, backbone):
    other = TaskShape(50, 1200, 8, class_count=CLASS_COUNT).generate_task()
    task = Task(DENSE_TASK.train + other.train, DENSE_TASK.valid + other.valid, CLASS_COUNT)
    assert_training_matches_ours(PEERS_BY_NAME[peer_name], task, backbone)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_tuned_training_matches_ours_with_csr_tensors(backbone, monkeypatch):
    monkeypatch.setattr(sparse, "EMBEDDING_BAG_DEVICE_TYPES", ())
    assert_training_matches_ours(PEERS_BY_NAME["Tuned torch"], SPARSE_TASK, backbone)


def test_tuned_dropout_has_the_configured_rate_and_scale():
    model = PEERS_BY_NAME["Tuned torch"].model_class(SPARSE_TASK.train[0].graph, "gcn", {}, 0.2, CPU, None)
    torch.manual_seed(0)
    output = model.activate(torch.ones(10_000), is_training=True)
    assert output.unique().tolist() == [0, 1.25]
    assert output.mean() == pytest.approx(1, abs=0.02)


def test_measure_peer_rejects_other_logits():
    reference = train_reference_model(WORKLOAD, DENSE_TASK, "gcn")
    arguments = WORKLOAD, PEERS_BY_NAME["PyG CSR"], DENSE_TASK, "gcn", {}
    assert measure_peer(*arguments, reference).seconds > 0
    with pytest.raises(ArithmeticError, match="logits differ from ours"):
        measure_peer(*arguments, reference._replace(logits=reference.logits * 1.01))


@pytest.mark.parametrize(
    ("sampling_seconds", "timed_epoch_count"), [(0.1, 1), (0.4, 2), (25, 15), (1e6, 600)]
)
def test_measure_peer_extrapolates_from_setup_and_intervals(monkeypatch, sampling_seconds, timed_epoch_count):
    def time_call(device, function):
        seconds = {"_step_eagerly": 1, "validate": 4, "train_interval": 9}.get(function.__name__)
        return (seconds, None) if seconds else (100, function())

    monkeypatch.setattr(training, "time_call", time_call)
    workload = replace(WORKLOAD, sampling_seconds=sampling_seconds, epoch_count=600)
    reference = train_reference_model(workload, DENSE_TASK, "sgc")
    cost = measure_peer(workload, PEERS_BY_NAME["Tuned torch"], DENSE_TASK, "sgc", {}, reference)
    assert (cost.seconds, cost.timed_epoch_count) == (100 + 5 * (600 * 1 + 120 * 4), timed_epoch_count)


def test_task_shape_determines_the_graph():
    graph = TaskShape(200, 300, 50, 0.1).scale_graph(10).generate_task().train[0].graph
    assert graph.x.shape == (2000, 50) and graph.x.nnz == 10_000 and 2900 < graph.num_edges <= 3000
