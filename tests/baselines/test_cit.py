import pytest
import torch
from scipy import stats

from baselines import CIT
from baselines.support import cluster_transfer
from tests.fixtures import SMALL_SETTINGS, assert_all_close, create_task, start_method


@pytest.mark.parametrize("mean", [False, True])
def test_cluster_statistics_equal_their_definitions(mean):
    z, s = torch.randn(70, 5), torch.randn(70, 4).softmax(1)
    weights = s / s.sum(0) if mean else s
    centres = weights.T @ z
    deviations = (weights[..., None] * (z[:, None] - centres) ** 2).sum(0).sqrt()
    assert_all_close(cluster_transfer.compute_cluster_statistics(z, s, mean), [centres, deviations])


def test_without_noise_a_centre_moves_to_another_centre():
    centres, deviations = torch.randn(4, 5), torch.rand(4, 5) + 0.5
    moves = cluster_transfer.draw_moves(torch.tensor(0), 4, 2, 4)._replace(noise=torch.zeros(2, 2, 1))
    expected = centres.index_copy(0, moves.nodes, centres[(moves.nodes + moves.offsets) % 4])
    assert_all_close(
        [cluster_transfer.transfer_nodes(centres, torch.eye(4), centres, deviations, moves)], [expected]
    )
    assert (expected != centres).any(1).sum() == 2


def test_moves_follow_their_distributions():
    nodes, offsets, noise = cluster_transfer.draw_moves(torch.tensor(0), 20_000, 5000, 6)
    assert len(nodes.unique()) == 5000 and offsets.unique().tolist() == [1, 2, 3, 4, 5]
    assert stats.kstest(nodes / 20_000, "uniform").pvalue > 1e-3
    assert stats.chisquare(offsets.bincount()[1:]).pvalue > 1e-3
    assert stats.kstest(noise.flatten(), "norm").pvalue > 1e-3


def test_nodes_move_only_on_their_period():
    moving, static = (start_method(CIT, share=share, period=5, dropout=0, clusters=16) for share in (0.2, 0))
    assert [epoch for epoch in range(11) if moving.loss(epoch) != static.loss(epoch)] == [0, 5, 10]


def test_training_lowers_the_clustering_losses():
    def compute_clustering_loss(weight):
        settings = {
            "cut_weight": weight,
            "orthogonality_weight": weight,
            "variant": "normalised",
            "clusters": 3,
        }
        method = CIT(**SMALL_SETTINGS, **settings, lr=0.02, epochs=60, eval_every=60).fit_task(create_task())
        method.risk_weight, method.cut_weight, method.orthogonality_weight = 0, 1, 1
        return method.loss(1).item()

    assert compute_clustering_loss(1) < compute_clustering_loss(0) - 0.1
