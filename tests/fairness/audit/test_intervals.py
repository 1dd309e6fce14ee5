"""Simulated coverage of 90% intervals. With 300 trials, 0.85 is three standard errors short."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import beta, norm

from skrank.fairness._audit.by_group import _rmse, group_aucs
from skrank.fairness._audit.intervals import gap_intervals, group_means, group_rates, ratio_interval
from skrank.fairness._measures.outcomes import Amounts

TRIALS = 300
SIZES_AND_RATES = {
    "equal": ([200, 200], [0.3, 0.3]),
    "apart": ([200, 200], [0.3, 0.5]),
    "rare": ([60, 900], [0.02, 0.1]),
    "many tiny": ([500, *[4] * 20], [0.8] * 21),
}


def coverage(intervals, truth):
    _, low, high = np.transpose(intervals)
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("case", SIZES_AND_RATES)
def test_gaps_and_ratios_of_rates_are_covered(case, is_weighted):
    rng, (sizes, rates) = np.random.default_rng(0), SIZES_AND_RATES[case]
    codes, gaps, ratios = np.repeat(np.arange(len(sizes)), sizes), [], []
    for _ in range(TRIALS):
        weights = rng.lognormal(0, 1.0 * is_weighted, len(codes))
        found = [group_rates(codes, rng.random(len(codes)) < np.take(rates, codes), weights)]
        gaps += gap_intervals(found, 0.9)
        ratios.append(ratio_interval(found, 0.9))
    assert coverage(gaps, np.ptp(rates)) >= 0.85
    assert coverage(ratios, min(rates) / max(rates)) >= 0.85


def test_on_two_large_groups_the_intervals_are_the_textbook_ones():
    codes, is_hit = (
        np.repeat([0, 1], 10_000),
        np.r_[np.arange(10_000) < 3000, np.arange(10_000) < 5000],
    )
    found = group_rates(codes, is_hit, np.full(20_000, 7.0))
    reach = norm.ppf(0.95) * np.array([0, -1, 1])
    assert_allclose(gap_intervals([found], 0.9)[0], 0.2 + reach * np.sqrt(0.46 / 1e4), atol=1e-4)
    log_error = np.sqrt(0.7 / 3000 + 0.5 / 5000)
    assert_allclose(ratio_interval([found], 0.9), 0.6 * np.exp(reach * log_error), atol=2e-4)
    assert_allclose(np.array(found.bounds(0.05))[:, 0], beta(3000.5, 7000.5).interval(0.9))


def test_a_tiny_group_does_not_hide_a_clear_gap_between_large_ones():
    codes, is_hit = np.repeat([0, 1, 2], [1000, 1000, 2]), np.r_[np.arange(2000) % 1700 < 600, 1, 0]
    assert gap_intervals([group_rates(codes, is_hit, np.ones(2002))], 0.95)[0].low > 0.2


@pytest.mark.parametrize("gap", [0, 1])
def test_a_gap_in_skewed_means_is_covered_without_being_vacuous(gap):
    rng, codes, found = np.random.default_rng(0), np.repeat([0, 1], [60, 300]), []
    for _ in range(TRIALS):
        means = group_means(codes, rng.exponential(size=360) + gap * codes, rng.uniform(1, 3, 360))
        found += gap_intervals([means], 0.9)
    assert 0.85 <= coverage(found, gap) <= 0.96


def test_the_auc_is_covered_without_being_vacuous():
    codes, is_true = np.repeat(np.arange(TRIALS), 100), np.tile(np.arange(100) < 20, TRIALS)
    scores = np.random.default_rng(0).normal(1.5 * is_true)
    aucs = group_aucs(codes, is_true, scores, np.ones(len(codes)))
    intervals = np.column_stack([aucs.value, *aucs.bounds(0.05)])
    assert 0.85 <= coverage(intervals, norm.cdf(1.5 / np.sqrt(2))) <= 0.96


def test_the_rmse_is_covered_without_being_vacuous():
    codes = np.repeat(np.arange(TRIALS), 60)
    errors = np.random.default_rng(0).logistic(size=len(codes))
    intervals = np.transpose(_rmse(codes, Amounts(np.zeros(len(codes)), errors), 0.05))
    assert 0.85 <= coverage(intervals, np.pi / np.sqrt(3)) <= 0.96


@pytest.mark.parametrize("side", [1, -1])
def test_a_small_groups_mean_is_covered_on_the_side_of_a_long_tail(side):
    codes = np.repeat(np.arange(2000), 25)
    values = side * np.random.default_rng(0).lognormal(size=len(codes))
    low, high = group_means(codes, values, np.ones(len(codes))).bounds(0.025)
    misses = np.mean(high < side * np.exp(0.5)), np.mean(low > side * np.exp(0.5))
    assert 0.002 < max(misses) < 0.035
