"""The unobserved mode."""

import numpy as np
import pytest
from fairlearn.preprocessing import CorrelationRemover
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.decomposition import FactorAnalysis

from skrank import RUVDebiaser


def pairs(n_pairs=3000, n_features=30, n_factors=1, noise=0.3, effects=None):
    """Two words share a meaning; the hidden attribute differs, and correlates with the meaning."""
    rng = np.random.default_rng(0)
    meaning = rng.normal(size=(n_pairs, 4)).repeat(2, axis=0)
    hidden = meaning[:, :n_factors] + rng.normal(size=(2 * n_pairs, n_factors))
    effects = rng.normal(size=(n_factors, n_features)) if effects is None else effects
    X = hidden @ effects + meaning @ rng.normal(size=(4, n_features))
    return X + noise * rng.normal(size=X.shape), np.arange(n_pairs).repeat(2), hidden, effects


def angle(first, second):
    return subspace_angles(np.transpose(first), np.transpose(second)).max()


@pytest.mark.parametrize("n_factors", [1, 3])
def test_the_hidden_effect_is_recovered_where_correlation_removal_is_biased(n_factors):
    X, subgroups, hidden, effects = pairs(n_factors=n_factors)
    ruv = RUVDebiaser(n_factors=n_factors).fit(X, subgroups=subgroups)
    plain = CorrelationRemover(sensitive_feature_ids=list(range(n_factors)))
    plain_out = plain.fit_transform(np.hstack([hidden, X]))
    assert angle(ruv.effects_.to_numpy(), effects) < 0.02
    assert angle(plain.beta_, effects) > 0.3

    within = (hidden[::2] - hidden[1::2]).T / len(X)
    ours, theirs = (
        np.abs(within @ (Z[::2] - Z[1::2])).max() for Z in (ruv.transform(X), plain_out)
    )
    assert ours < 0.02 < 0.5 < theirs


def test_loadings_match_factor_analysis_of_the_contrasts_under_unequal_noise():
    X, subgroups, _, effects = pairs(n_features=12, noise=np.geomspace(0.3, 8, 12))
    contrasts = (X[::2] - X[1::2]) / np.sqrt(2)
    expected = FactorAnalysis(
        1, tol=1e-4, svd_method="lapack", noise_variance_init=contrasts.var(0)
    )
    expected = expected.fit(np.vstack([contrasts, -contrasts])).components_
    found = RUVDebiaser().fit(X, subgroups=subgroups).effects_.to_numpy()
    assert_allclose(found * np.sign(found @ expected.T), expected, atol=0.01)
    assert (
        angle(found, effects)
        < 0.1
        < 1
        < angle(np.linalg.svd(contrasts, full_matrices=False)[2][:1], effects)
    )


@pytest.mark.parametrize("n_features", [2, 100])
def test_an_effect_on_a_single_column_is_found(n_features):
    X, subgroups, _, effects = pairs(1000, n_features, noise=0.1, effects=np.eye(1, n_features))
    assert angle(RUVDebiaser().fit(X, subgroups=subgroups).effects_.to_numpy(), effects) < 0.06


@pytest.mark.parametrize("n_pairs", [1, 10])
def test_a_few_noiseless_pairs_in_many_dimensions_are_enough(n_pairs):
    X, subgroups, _, _ = pairs(n_pairs, n_features=300, noise=0)
    out = RUVDebiaser().fit_transform(X + 1e4, subgroups=subgroups)
    assert_allclose(out[::2], out[1::2], atol=1e-6)


def test_transform_is_strength_times_a_projection():
    X, subgroups, _, _ = pairs(200, n_factors=2)
    ruv = RUVDebiaser(n_factors=2, strength=0.4).fit(X, subgroups=subgroups)
    loadings = ruv.effects_.to_numpy()
    assert_allclose(ruv.transform(X), X - 0.4 * X @ np.linalg.pinv(loadings) @ loadings, atol=1e-10)


def test_a_row_with_missing_values_is_fitted_on_those_it_has():
    X, subgroups, _, _ = pairs(200, n_factors=2)
    X[0, :5] = X[2] = np.nan
    ruv = RUVDebiaser(n_factors=2).fit(X, subgroups=subgroups)
    out, loadings = ruv.transform(X), ruv.effects_.to_numpy()[:, 5:]
    assert_array_equal(np.isnan(out), np.isnan(X))
    assert_allclose(
        out[0, 5:], X[0, 5:] - X[0, 5:] @ np.linalg.pinv(loadings) @ loadings, atol=1e-8
    )


def test_integer_weights_equal_repeated_rows():
    X, subgroups, _, _ = pairs(300)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    weighted = RUVDebiaser().fit(X, subgroups=subgroups, sample_weight=weights)
    repeated = RUVDebiaser().fit(X.repeat(weights, axis=0), subgroups=subgroups.repeat(weights))
    assert_allclose(weighted.effects_, repeated.effects_, atol=1e-9)


def test_subgroups_without_enough_contrasts_are_an_error():
    X, subgroups, _, _ = pairs(20, noise=0)
    for n_factors, A, groups in (
        (1, X, range(40)),
        (1, X[::2].repeat(2, 0), subgroups),
        (2, X, subgroups),
    ):
        with pytest.raises(ValueError, match="cannot be estimated"):
            RUVDebiaser(n_factors=n_factors).fit(A, subgroups=groups)


def test_too_many_factors_or_columns_are_refused():
    with pytest.raises(ValueError, match="would remove all"):
        RUVDebiaser(n_factors=3).fit(np.eye(4, 3), subgroups=[0, 0, 1, 1])
    with pytest.raises(ValueError, match="over the limit"):
        RUVDebiaser().fit(np.eye(4, 5000), subgroups=[0, 0, 1, 1])
