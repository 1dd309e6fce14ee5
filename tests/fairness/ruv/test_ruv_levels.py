"""Discrete columns under keep_levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skrank import RUVDebiaser


def counts(n=40_000, n_groups=3):
    """Columns: the group, a dummy, a count, an uneven scale, and a measurement."""
    rng = np.random.default_rng(0)
    group = rng.integers(n_groups, size=n)
    lean = group / (n_groups - 1)
    scale = np.array([-5, 0, 0.001, 0.002, 1, 10])[rng.binomial(5, 0.4 + 0.2 * lean)]
    dummy, count = rng.random(n) < 0.2 + 0.4 * lean, rng.poisson(1 + 2 * lean)
    return np.column_stack([group, dummy, count, scale, lean + rng.normal(size=n)])


@pytest.mark.parametrize("strength", [0.5, 1, 1.3])
@pytest.mark.parametrize("n_groups", [2, 5])
def test_columns_keep_their_values_and_each_groups_mean_moves_by_the_effect(n_groups, strength):
    X = counts(n_groups=n_groups)
    ruv = RUVDebiaser(0, strength=strength).fit(X)
    kept = ruv.transform(X)
    shifted = RUVDebiaser(0, strength=strength, keep_levels=False).fit_transform(X)
    assert ruv.discrete_columns_.tolist() == [1, 2, 3]
    assert all(np.isin(kept[:, j], X[:, j + 1]).all() for j in range(3))
    assert_array_equal(kept[:, 3], shifted[:, 3])
    errors = pd.DataFrame(kept - shifted).groupby(X[:, 0])
    assert (errors.mean().abs() <= 4 * errors.sem() + 1e-3).all(axis=None)


def test_a_dummy_flips_only_in_the_direction_and_at_the_rate_that_is_needed():
    X = counts(n_groups=2)
    change = RUVDebiaser(0).fit_transform(X)[:, 0] - X[:, 1]
    assert set(change[X[:, 0] == 0]) == {0, 1}
    assert set(change[X[:, 0] == 1]) == {0, -1}
    assert np.abs(change).mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("n_protected", [1, 4])
def test_continuous_protected_columns_lose_their_correlation(n_protected):
    rng = np.random.default_rng(0)
    protected = rng.normal(size=(20_000, n_protected))
    count = rng.binomial(12, 1 / (1 + np.exp(-0.4 * protected[:, 0])))
    X = np.column_stack([protected, count, rng.normal(size=len(count))])
    out = RUVDebiaser(list(range(n_protected))).fit_transform(X)[:, 0]
    assert np.corrcoef(protected[:, 0], count)[0, 1] > 0.5
    assert abs(np.corrcoef(protected[:, 0], out)[0, 1]) < 0.06
    assert np.isin(out, count).all()


def test_a_row_gets_one_answer_whatever_its_company_dtype_or_layout():
    X = counts(3000).astype(np.float32)
    ruv = RUVDebiaser(0).fit(X)
    out = ruv.transform(X)
    assert_array_equal(ruv.transform(X[::-7]), out[::-7])
    assert_array_equal(ruv.transform(np.asfortranarray(X, dtype=float))[:, :3], out[:, :3])


def test_strength_zero_changes_nothing_even_for_unseen_values():
    X = counts(2000)
    later = X + np.array([0, 0, 0.25, 100, 0])
    assert_array_equal(RUVDebiaser(0, strength=0).fit(X).transform(later), later[:, 1:])


def test_an_unseen_value_is_kept_or_moves_to_a_level():
    X = counts(2000)
    later = X + np.array([0, 0, 0.25, 0, 0])
    out = RUVDebiaser(0).fit(X).transform(later)[:, 1]
    is_kept = out == later[:, 2]
    assert 0.2 < is_kept.mean() < 0.8
    assert np.isin(out[~is_kept], X[:, 2]).all()


@pytest.mark.parametrize(
    ("n_rows", "n_values", "is_discrete"),
    [(2000, 256, True), (2000, 257, False), (101, 50, True), (100, 50, False)],
)
def test_discrete_means_at_most_256_values_and_under_half_the_distinct_rows(
    n_rows, n_values, is_discrete
):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=n_rows), np.arange(n_rows) % n_values]).repeat(3, axis=0)
    assert len(RUVDebiaser(0).fit(X).discrete_columns_) == is_discrete


def test_a_mean_out_of_reach_stops_at_the_end_of_the_range():
    X = counts(2000, n_groups=2)
    out = RUVDebiaser(0, strength=50).fit_transform(X)
    assert_allclose(out[:, 0], 1 - X[:, 0])
