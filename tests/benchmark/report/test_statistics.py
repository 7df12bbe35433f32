import numpy as np
import pytest
from scipy import stats

from benchmark.report.statistics import (
    apply_holm_correction,
    average_by_seed,
    compute_mean_ranks,
    compute_signed_rank_p,
    estimate_mean,
    subtract_by_seed,
)


@pytest.mark.parametrize("seeds", [2, 5, 30])
def test_interval_is_scipys_paired_one(seeds):
    first, second = np.random.default_rng(seeds).normal(60, 3, (2, seeds))
    ours = estimate_mean(subtract_by_seed(dict(enumerate(first)), dict(reversed(list(enumerate(second))))))
    assert ours.interval == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval(0.95)))
    assert ours.mean == pytest.approx(first.mean() - second.mean())


def test_only_shared_seeds_are_paired():
    assert subtract_by_seed({0: 5, 1: 7}, {1: 3, 2: 9}) == {1: 4}
    assert average_by_seed([{0: 5, 1: 7}, {1: 3, 2: 9}]) == {1: 5}


def test_one_seed_has_no_interval_and_zero_has_no_minus():
    assert str(estimate_mean({0: -0.001})) == "+0.00 [no interval]"


def test_mean_ranks_give_friedmans_statistic():
    scores = np.random.default_rng(0).normal(size=(12, 4)) + np.arange(4)
    ranks = compute_mean_ranks(scores)
    assert 12 * 12 / (4 * 5) * ((ranks - 2.5) ** 2).sum() == pytest.approx(
        stats.friedmanchisquare(*scores.T)[0]
    )
    assert ranks.argmin() == 3
    assert compute_mean_ranks(np.array([[1, 5, 5]])).tolist() == [3, 1.5, 1.5]


def test_signed_rank_p_counts_sign_patterns():
    assert compute_signed_rank_p(np.arange(1.0, 13)) == pytest.approx(2 / 2**12)
    assert compute_signed_rank_p(np.array([0, -1, 2, 3, 4, 5.0])) == pytest.approx(4 / 2**5)
    assert compute_signed_rank_p(np.zeros(4)) == 1


def test_holm_steps_down_and_never_reorders():
    assert apply_holm_correction([0.04, 0.01, 0.7, 0.03, 0.6]) == pytest.approx([0.12, 0.05, 1, 0.12, 1])
    assert apply_holm_correction([0.011, 0.01]) == pytest.approx([0.02, 0.02])
