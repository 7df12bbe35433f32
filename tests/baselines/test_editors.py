"""The sparse editors on every backend, against dense logits that autograd trains."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import chi2
from torch.utils._python_dispatch import TorchDispatchMode

from baselines.support import editor_torch
from baselines.support.editor_memory import estimate_editor_bytes
from baselines.support.editors import Editors
from decaf import ops

CPU = torch.device("cpu")
# `test_editor_toolchain.py` runs the `interpreter` cases in a process that has this variable.
IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


@pytest.fixture(
    params=["interpreter"]
    if IS_INTERPRETED
    else ["torch", "numba", pytest.param("cuda", marks=pytest.mark.cuda)]
)
def device(request, monkeypatch):
    """Select a backend, and return the device that it runs on."""
    if request.param == "interpreter":
        from baselines.support import editor_triton

        # The interpreter's time depends on the number of programs. Small slot blocks exercise the loop.
        for name in ("ROW_BLOCK_SIZE", "COLUMN_BLOCK_SIZE"):
            monkeypatch.setattr(editor_triton, name, 2048)
        monkeypatch.setattr(editor_triton, "SLOT_BLOCK_SIZE", 16)
    with ops.use_backend("triton" if request.param in ("interpreter", "cuda") else request.param):
        yield torch.device("cuda") if request.param == "cuda" else CPU


def create_editors(device, node_count, flip_count, lr=0.05, max_step_count=10, editor_count=2):
    view = SimpleNamespace(num_nodes=node_count, device=device)
    return Editors(editor_count, view, flip_count, lr, max_step_count)


def train_with_dense_reference(editors, rewards=(0.5, 1.5, 2.5), distinct_editor_count=2):
    """Train on random flips, and return the reference's log P. Further editors repeat the distinct ones."""
    editor_count, node_count, _ = editors.backend.logits.shape
    device, generator = editors.step_count.device, torch.Generator().manual_seed(0)
    logits = torch.zeros(
        distinct_editor_count, node_count, node_count, dtype=torch.float64, requires_grad=True
    )
    optimizer = torch.optim.AdamW([logits], editors.lr)
    for step in range(editors.max_step_count):
        # The skew makes sources repeat, and gives the rows of P different lengths.
        scores = torch.rand(logits.shape, generator=generator) * torch.linspace(1, 0.8, node_count)
        sources, reward = scores.topk(editors.flip_count).indices, torch.tensor(rewards[step % len(rewards)])
        editors.reinforce(sources.repeat(editor_count // len(logits), 1, 1).to(device), reward.to(device))
        optimizer.zero_grad()
        (-reward * (logits.transpose(1, 2).gather(2, sources).sum() - logits.logsumexp(1).sum())).backward()
        optimizer.step()
    return logits.detach().log_softmax(1)


def copy_state(editors):
    values = [editors.step_count, *vars(editors.backend).values()]
    return [
        torch.as_tensor(value).clone() for value in values if isinstance(value, torch.Tensor | np.ndarray)
    ]


def assert_states_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_counts_match(observed, expected):
    """Apply a chi-squared test, with the rare outcomes pooled."""
    is_common = expected > 5
    observed, expected = (
        torch.cat([counts[is_common], counts[~is_common].sum()[None]]) for counts in (observed, expected)
    )
    statistic = ((observed - expected) ** 2 / expected.clamp(min=5)).sum()
    assert chi2.sf(statistic.item(), len(expected)) > 1e-3


# In the first case the hash tables have collisions, and in the last every entry of a column gets a slot.
@pytest.mark.parametrize(("node_count", "flip_count", "step_count"), [(70, 1, 15), (70, 5, 8), (9, 3, 15)])
def test_reinforce_matches_dense_adamw(device, node_count, flip_count, step_count):
    editors = create_editors(device, node_count, flip_count, max_step_count=step_count)
    expected = train_with_dense_reference(editors)
    actual = editors.backend.compute_log_probabilities(0, node_count)
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("node_count", "lr", "rewards"),
    [(12, 0.05, (1.0,)), (12, 1.0, (1.0,)), (12, 0.3, (-1.0,)), (34, 0.3, (1.0,))],
    ids=["almost uniform", "concentrated", "flipped entries below the default", "hash collisions"],
)
def test_draw_samples_rows_without_replacement(device, node_count, lr, rewards):
    editors = create_editors(device, node_count, 2, lr, max_step_count=4, editor_count=120)
    probabilities = train_with_dense_reference(editors, rewards, distinct_editor_count=1)[0].softmax(1)
    sources = torch.cat([editors.draw(torch.tensor(seed, device=device)) for seed in range(2)]).cpu()
    assert (sources[..., 0] != sources[..., 1]).all()
    # P(second = b) = Σ_(a ≠ b) p_a · p_b / (1 − p_a).
    odds = probabilities / (1 - probabilities)
    second_probabilities = probabilities * (odds.sum(1, keepdim=True) - odds)
    counts = torch.nn.functional.one_hot(sources, node_count).sum(0)
    assert_counts_match(counts[:, 0], len(sources) * probabilities)
    assert_counts_match(counts[:, 1], len(sources) * second_probabilities)


def test_torch_draw_is_correct_across_chunks(monkeypatch):
    monkeypatch.setattr(editor_torch, "_MAX_DENSE_ENTRY_COUNT", 5 * 800 * 12)
    with ops.use_backend("torch"):
        editors = create_editors(CPU, 12, 1, lr=0.5, max_step_count=4, editor_count=800)
        probabilities = train_with_dense_reference(editors, distinct_editor_count=1)[0].softmax(1)
        sources = editors.draw(torch.tensor(0))[..., 0]
    assert_counts_match(torch.nn.functional.one_hot(sources, 12).sum(0), 800 * probabilities)


def test_draw_depends_only_on_seed(device):
    editors = create_editors(device, 30, 2, max_step_count=0)
    first, second, repeated = (editors.draw(torch.tensor(seed, device=device)) for seed in (1, 2, 1))
    assert torch.equal(first, repeated)
    assert (first != second).float().mean() > 0.8


@pytest.mark.parametrize(("flip_count", "expected"), [(0, []), (9, [0, 1, 2, 3, 4])])
def test_flip_count_ranges_from_zero_to_node_count(device, flip_count, expected):
    editors, seed = create_editors(device, 5, flip_count), torch.tensor(0, device=device)
    editors.reinforce(editors.draw(seed), torch.ones((), device=device))
    assert editors.draw(seed).sort().values.tolist() == [[expected] * 5] * 2


@pytest.mark.parametrize(("max_step_count", "reward"), [(1, 1.0), (2, float("nan")), (2, float("inf"))])
def test_reinforce_skips_excess_steps_and_non_finite_rewards(device, max_step_count, reward):
    editors = create_editors(device, 20, 2, max_step_count=max_step_count)
    first, second = (editors.draw(torch.tensor(seed, device=device)) for seed in range(2))
    editors.reinforce(first, torch.ones((), device=device))
    expected = copy_state(editors)
    editors.reinforce(second, torch.tensor(reward, device=device))
    assert editors.step_count == 1
    assert_states_equal(copy_state(editors), expected)


@pytest.mark.parametrize(("node_count", "flip_count"), [(200, 1), (20, 3)])
def test_memory_estimate_is_close_to_state_size(node_count, flip_count):
    editors = create_editors(CPU, node_count, flip_count, lr=0.005, max_step_count=60)
    for seed in range(60):
        editors.reinforce(editors.draw(torch.tensor(seed)), torch.tensor(1.0))
    byte_count = sum(tensor.nbytes for tensor in copy_state(editors))
    assert 0.85 < estimate_editor_bytes(2, node_count, flip_count, 60) / byte_count < 1.3


def test_torch_backend_has_no_host_reads_or_rebound_state():
    class RejectHostTransfers(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            assert operator not in (
                torch.ops.aten._local_scalar_dense.default,
                torch.ops.aten.lift_fresh.default,
            )
            return operator(*args, **(kwargs or {}))

    seed, reward = torch.tensor(0), torch.tensor(1.0)
    with ops.use_backend("torch"):
        editors = create_editors(CPU, 20, 2)
        attributes = vars(editors) | vars(editors.backend)
        with RejectHostTransfers():
            editors.reinforce(editors.draw(seed), reward)
    assert all(value is attributes[name] for name, value in (vars(editors) | vars(editors.backend)).items())


@pytest.mark.cuda
@pytest.mark.parametrize("backend_name", ["torch", "triton"])
def test_cuda_graph_replay_matches_eager_steps(backend_name):
    device = torch.device("cuda")
    seed, reward = torch.tensor(0, device=device), torch.tensor(1.0, device=device)
    with ops.use_backend(backend_name):
        eager, replayed = (create_editors(device, 1000, 5, max_step_count=40) for _ in range(2))
        for step in range(45):
            eager.reinforce(eager.draw(seed.fill_(step)), reward)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            replayed.reinforce(replayed.draw(seed), reward)
    for step in range(45):
        seed.fill_(step)
        graph.replay()
    assert replayed.step_count == 40
    assert_states_equal(copy_state(replayed), copy_state(eager))
