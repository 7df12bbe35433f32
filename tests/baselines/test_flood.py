from copy import deepcopy

import torch

from baselines import FLOOD
from tests.fixtures import SMALL_SETTINGS, create_community_data, create_task, start_method


def test_training_lowers_the_bootstrap_loss_within_its_bounds():
    def fit_and_compute_loss(alpha):
        method = FLOOD(**SMALL_SETTINGS, alpha=alpha, lr=0.01, epochs=40, eval_every=40).fit_task(
            create_task()
        )
        return method.compute_bootstrap_loss(method.nets, method.train[0].view, method.seed_sequence).item()

    assert 0 <= 2 * fit_and_compute_loss(1) < fit_and_compute_loss(0) <= 4


def test_the_target_encoder_is_a_moving_average_of_the_online_one():
    method = start_method(FLOOD, momentum=0.75, lr=0.1)
    before = method.nets["target"].first.weight.clone()
    method.step(0)
    torch.testing.assert_close(
        method.nets["target"].first.weight, 0.75 * before + 0.25 * method.model.first.weight
    )


def test_refinement_changes_predictions_but_not_the_checkpoint():
    method, data = (
        FLOOD(**SMALL_SETTINGS, epochs=10, refine_lr=0.01).fit_task(create_task()),
        create_community_data(seed=5),
    )
    checkpoint, refined = deepcopy(method.nets.state_dict()), method.predict_proba(data)
    torch.testing.assert_close(method.nets.state_dict(), checkpoint, rtol=0, atol=0)
    data.y = data.y.roll(1)
    assert torch.equal(method.predict_proba(data), refined)
    method.refine_steps = 0
    assert (method.predict_proba(data) - refined).abs().max() > 0.02
