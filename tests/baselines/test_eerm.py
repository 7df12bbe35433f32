"""The schedule and the effect of EERM's editors."""

import torch

from baselines import EERM
from decaf.stage import step_optimizer
from tests.fixtures import create_task, start_method


def test_the_editors_step_first_and_are_never_reset():
    method, events = start_method(EERM, create_task(2), editor_steps=3), []
    step = method.optimiser.step
    method.optimiser.step = lambda: (
        events.append([int(editors.step_count) for editors in method.editors]),
        step(),
    )
    method.step(0), method.step(1)
    assert events == [[3, 0], [3, 3], [6, 3], [6, 6]]


def test_the_editors_stop_learning_after_editor_epochs():
    method = start_method(EERM, editor_epochs=2)
    for epoch in range(4):
        method.step(epoch)
    assert int(method.editors[0].step_count) == 2


def test_random_editors_learn_nothing():
    method = start_method(EERM, editor="random")
    method.step(0)
    assert not method.editors[0].backend.logits.any()


def test_the_editors_raise_the_variance():
    """REINFORCE without a baseline is noisy, so this sums over seeds, against constant rewards."""

    def compute_variance(seed, epochs, rewarded=True):
        method = start_method(
            EERM,
            create_task(nodes=12),
            backbone="sgc",
            dropout=0,
            editor_lr=0.3,
            lr=0.02,
            seed=seed,
            editor_epochs=300,
        )
        for _ in range(40):
            step_optimizer(method.optimiser, [method.risks().mean()])
        (batch,), (editors,), method.optimiser.lr = method.train, method.editors, 0
        for epoch in range(epochs):
            if rewarded:
                method.step(epoch)
            else:
                editors.reinforce(editors.draw(method.seed_sequence.draw_seed()), torch.tensor(1.0))
        return sum(
            method.compute_edited_risks(batch, editors.draw(torch.tensor(draw))).var().item()
            for draw in range(50)
        )

    learned, unrewarded = (
        sum(compute_variance(seed, 300, rewarded) for seed in range(8)) for rewarded in (True, False)
    )
    assert learned > 1.1 * 8 * compute_variance(0, 0) and learned > 1.2 * unrewarded
