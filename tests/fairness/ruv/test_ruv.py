"""The observed mode's estimate, and the tables that it takes."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.preprocessing import CorrelationRemover
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from skrank import RUVDebiaser


def confounded(n=4000, seed=0):
    """Features = protected @ effects + permissible @ loadings + noise; the two causes correlate."""
    rng = np.random.default_rng(seed)
    subgroups = rng.integers(8, size=n)
    permissible = rng.normal(size=(8, 3))[subgroups]
    protected = permissible[:, :2] + rng.normal(size=(n, 2))
    effects = rng.normal(size=(2, 6))
    features = (
        protected @ effects + permissible @ rng.normal(size=(3, 6)) + rng.normal(0, 0.5, (n, 6))
    )
    return np.hstack([protected, features]), subgroups, effects


def people(n=300):
    rng = np.random.default_rng(0)
    race, y = rng.integers(3, size=n), rng.integers(2, size=n)
    return pd.DataFrame(
        {
            "pay": race + y + rng.normal(size=n),
            "race": np.array(["a", "b", "c"])[race],
            "job": pd.Categorical(rng.choice(["x", "y", None], n)),
            "visits": rng.poisson(1 + race),
            "is_a": race == 0,
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(999, size=n), "D"),
        },
        index=rng.permutation(n) + 1000,
    ), y


def test_the_true_effect_is_recovered_where_correlation_removal_is_biased():
    X, subgroups, effects = confounded()
    ruv = RUVDebiaser([0, 1], keep_levels=False).fit(X, subgroups=subgroups)
    plain = CorrelationRemover(sensitive_feature_ids=[0, 1]).fit(X)
    assert np.abs(ruv.effects_.to_numpy() - effects).max() < 0.03
    assert np.abs(plain.beta_ - effects).max() > 0.3

    within = X[:, :2] - pd.DataFrame(X[:, :2]).groupby(subgroups).transform("mean").to_numpy()
    assert np.abs(within.T @ ruv.transform(X)).max() / len(X) < 1e-12
    assert np.abs(within.T @ plain.transform(X)).max() / len(X) > 0.3


def test_without_subgroups_it_is_correlation_removal():
    X = confounded()[0]
    fitted = LinearRegression().fit(X[:, :2], X[:, 2:]).predict(X[:, :2])
    expected = X[:, 2:] - 0.7 * (fitted - fitted.mean(axis=0))
    assert_allclose(
        RUVDebiaser([0, 1], strength=0.7, keep_levels=False).fit_transform(X), expected, atol=1e-10
    )


def test_effects_match_weighted_least_squares_on_the_rows_that_have_each_feature():
    X, y = people()
    rng = np.random.default_rng(1)
    X = X[["race", "pay", "visits"]].assign(age=rng.normal(40, 9, len(X)))
    X = X.mask(rng.random(X.shape) < [0.05, 0.3, 0, 0.05])
    weights = rng.random(len(X))
    effects = RUVDebiaser(["race", "age"]).fit(X, y, sample_weight=weights).effects_
    terms = np.column_stack([X["race"] == "b", X["race"] == "c", X["age"], y]).astype(float)
    for feature in ("pay", "visits"):
        rows = X[["race", "age", feature]].notna().all(axis=1).to_numpy()
        expected = LinearRegression().fit(terms[rows], X[feature][rows], weights[rows]).coef_[:3]
        a, b, c, age = effects.loc[["race=a", "race=b", "race=c", "age"], feature]
        assert_allclose([b - a, c - a, age], expected)


def test_integer_weights_equal_repeated_rows():
    X, _ = people()
    X, y = X[["race", "pay", "visits"]], X["pay"].to_numpy() ** 2
    weights = np.random.default_rng(0).integers(4, size=len(X))
    rows = np.arange(len(X)).repeat(weights)
    weighted = RUVDebiaser("race").fit(X, y, sample_weight=weights)
    assert_allclose(
        weighted.transform(X), RUVDebiaser("race").fit(X.iloc[rows], y[rows]).transform(X)
    )


@pytest.mark.parametrize("is_fractional", [True, False])
def test_a_continuous_target_gives_its_deciles(is_fractional):
    X = confounded(1000)[0]
    y = X[:, 2] if is_fractional else X[:, 2].argsort().argsort()
    expected = RUVDebiaser(0).fit(X, subgroups=pd.qcut(y, 10)).effects_
    assert_allclose(RUVDebiaser(0).fit(X, y).effects_, expected)


def test_subgroups_are_routed_through_a_pipeline_and_its_folds():
    X, subgroups, _ = confounded(600)
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            RUVDebiaser([0, 1]).set_fit_request(subgroups=True), LogisticRegression()
        )
        result = cross_validate(
            model,
            X,
            subgroups % 2,
            params={"subgroups": subgroups},
            cv=2,
            return_estimator=True,
            return_indices=True,
        )
    rows = result["indices"]["train"][0]
    expected = RUVDebiaser([0, 1]).fit(X[rows], subgroups=subgroups[rows]).effects_
    assert_allclose(result["estimator"][0][0].effects_, expected)


def test_protected_columns_and_copies_leave_and_columns_without_a_gap_are_copied():
    X, y = people()
    before = X.copy()
    ruv = RUVDebiaser("race").fit(X, y)
    out = pickle.loads(pickle.dumps(ruv)).transform(X)
    assert list(out) == list(ruv.get_feature_names_out()) == ["pay", "job", "visits", "joined"]
    pd.testing.assert_frame_equal(out[["job", "joined"]], X[["job", "joined"]])
    assert out["pay"].mean() == pytest.approx(X["pay"].mean(), abs=0.05)
    out.iloc[0] = out.iloc[1]
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize(
    ("container", "output"),
    [
        (pd.DataFrame.convert_dtypes, "pandas"),
        (pd.DataFrame.copy, "polars"),
        (pl.from_pandas, "polars"),
        (pl.from_pandas, "default"),
        (np.array, "default"),
    ],
)
def test_every_container_gives_the_same_values(container, output):
    X, y = people()
    expected = RUVDebiaser("race").fit_transform(X, y)
    renamed = X.assign(race=X["race"].map({"a": "z", "b": "y", "c": "x"}))
    ruv = RUVDebiaser(1).set_output(transform=output)
    out = ruv.fit_transform(container(renamed), np.array(["yes", "no"])[y])
    for place in (0, 2):
        column = out.iloc[:, place] if isinstance(out, pd.DataFrame) else out[:, place]
        assert_allclose(list(column), expected.iloc[:, place], atol=1e-12)


@pytest.mark.parametrize("value", [None, "never seen"])
def test_a_row_with_a_missing_or_unseen_level_is_not_moved(value):
    X, y = people()
    some = np.arange(len(X)) < 15
    race = X["race"].astype(object).mask(some, value)
    out = RUVDebiaser("race").fit(X, y).transform(X.assign(race=race))
    assert_array_equal(out[["pay", "visits"]][some], X[["pay", "visits"]][some])


def test_protected_levels_in_another_spelling_are_matched_and_in_another_coding_refused():
    X, y = people()
    ruv, race = RUVDebiaser("race").fit(X, y), X["race"].astype(str)
    assert ruv.transform(X.assign(race=" " + race.str.upper())).equals(ruv.transform(X))
    for other in (X.assign(race=race + "x")[:1], X.assign(race=race.replace("a", "alpha"))):
        with pytest.raises(
            ValueError, match=r"protected column 'race' holds '\w+', but its levels"
        ):
            ruv.transform(other)


def test_the_shift_leaves_missing_features_missing():
    X, y = people()
    X = X[["race", "pay", "visits"]].assign(empty=np.nan)
    X.iloc[::3, 1:3] = np.nan
    assert_array_equal(
        np.isnan(RUVDebiaser("race", keep_levels=False).fit_transform(X, y)), X.iloc[:, 1:].isna()
    )


def test_large_offsets_cost_no_accuracy():
    X, subgroups, _ = confounded()
    effects = [RUVDebiaser([0, 1]).fit(A, subgroups=subgroups).effects_ for A in (X, X + 1e7)]
    assert_allclose(*effects, atol=1e-6)


@pytest.mark.parametrize("keep_levels", [True, False])
def test_transform_allocates_little_beyond_the_output(keep_levels):
    X = np.random.default_rng(0).poisson(3, (100_000, 50)).astype(np.float32)
    X[:, 1] += X[:, 0]
    ruv = RUVDebiaser(0, keep_levels=keep_levels)
    ruv.fit_transform(X[:500])
    tracemalloc.start()
    out = ruv.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out.dtype == np.float32
    assert peak < out.nbytes + 12e6


def test_with_nothing_to_remove_it_warns_and_changes_nothing():
    X, y = people()
    with pytest.warns(UserWarning, match="nothing to remove"):
        out = RUVDebiaser().fit_transform(X, y)
    pd.testing.assert_frame_equal(out, X.astype({"visits": float, "is_a": float}))


def test_an_effect_that_cannot_be_estimated_is_an_error_not_zeros():
    X, y = people()
    with pytest.raises(ValueError, match="no subgroup varies in 'race=a', 'race=b', 'race=c'"):
        RUVDebiaser("race").fit(X, subgroups=X["race"])
    with pytest.raises(ValueError, match=r"no subgroup varies in 'race=a'\."):
        RUVDebiaser("race").fit(X, subgroups=X["is_a"])
    with pytest.raises(ValueError, match="no subgroup varies in 'pay'"):
        RUVDebiaser(["race", "pay"]).fit(X.assign(pay=0.1 * y), y)
    with pytest.raises(ValueError, match="it is constant"):
        RUVDebiaser("pay").fit(X.assign(pay=0.1), y)


def test_a_feature_that_only_one_group_has_is_filled_in_or_else_reported():
    X, y = people()
    X = X[["race", "pay", "visits"]].assign(pay=X["pay"].where(X["is_a"]))
    missing = pd.isna(RUVDebiaser("race").fit_transform(X, y)[:, 0])
    assert np.ptp(pd.Series(missing).groupby(X["race"].to_numpy()).mean()) < 0.2
    with pytest.warns(UserWarning, match="effect on 'pay' cannot be estimated"):
        ruv = RUVDebiaser("race", keep_levels=False).fit(X, y)
    assert ruv.effects_["pay"].isna().all()
    assert_array_equal(ruv.transform(X)[:, 0], X["pay"])


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"protected": "rase"}, {}, "did you mean 'race'"),
        ({"strength": -1}, {}, "strength"),
        ({"strength": np.nan}, {}, "strength"),
        ({"n_factors": 0}, {}, "n_factors"),
        ({"keep_levels": "yes"}, {}, "keep_levels"),
        ({}, {"X": people()[0].assign(pay=np.inf)}, "infinity, in column 'pay'"),
        ({}, {"X": people()[0].to_numpy()}, "set_output"),
        ({}, {"X": people()[0][["race"]]}, "nothing to debias"),
        ({"keep_levels": False}, {"X": people()[0][["race", "job"]]}, "nothing to debias"),
        ({}, {"y": [np.nan] * 300}, "missing values"),
        ({}, {"y": [0, 1]}, "inconsistent numbers"),
        ({}, {"subgroups": ["a", None] * 150}, "subgroups contains NaN"),
        ({}, {"subgroups": people()[0]["is_a"].sort_index()}, "different order"),
    ],
)
def test_bad_input_names_its_cause(options, change, message):
    X, y = people()
    with pytest.raises(ValueError, match=message):
        RUVDebiaser(**{"protected": "race", **options}).fit(**{"X": X, "y": y, **change})


def test_transform_refuses_what_fit_would():
    X, y = people()
    ruv = RUVDebiaser("race").fit(X, y)
    with pytest.raises(ValueError, match="infinity, in column 'visits'"):
        ruv.transform(X.assign(visits=-np.inf))
    with pytest.raises(ValueError, match="missing:\n- race"):
        ruv.transform(X.drop(columns="race"))
    with pytest.raises(TypeError, match="sparse_threshold=0"):
        ruv.transform(sparse.eye_array(6))


def test_an_identifier_as_the_protected_column_is_refused():
    X = pd.DataFrame({"name": [f"no. {i}" for i in range(2000)], "pay": np.arange(2000) % 7})
    with pytest.raises(ValueError, match="2,000 levels, over the limit"):
        RUVDebiaser("name").fit(X)
