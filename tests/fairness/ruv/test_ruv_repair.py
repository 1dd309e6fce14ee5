"""The default method: what it leaves of the group, and what it leaves alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from skrank import RUVDebiaser

JOBS = np.array(["clerk", "cook", "judge", "nurse", "pilot", "welder"])


def staff(n=6000, seed=0):
    """A job's name, code and prestige are tied, and every column but `noise` tells the group."""
    rng = np.random.default_rng(seed)
    group = (rng.random(n) < 0.35).astype(int)
    y = (rng.random(n) < 0.3 + 0.2 * group).astype(int)
    job = rng.binomial(5, 0.35 + 0.2 * group + 0.1 * y)
    pay = rng.lognormal(0.2 * job + 0.4 * group + 0.5 * y, 0.5)
    columns = {
        "group": group,
        "job": pd.Categorical(JOBS[job]),
        "code": np.array([510, 40, 2100, 3255, 9030, 8140])[job],
        "prestige": np.array([31.5, 28, 80, 62, 71, 40])[job],
        "pay": np.where(rng.random(n) < 0.05 + 0.2 * group, np.nan, pay),
        "gains": np.where(rng.random(n) < 0.1 + 0.2 * group, rng.lognormal(size=n), 0),
        "children": rng.poisson(1 + group),
        "noise": rng.normal(size=n),
    }
    return pd.DataFrame(columns), y


def debiaser(protected="group", **options):
    return RUVDebiaser(protected, **options).set_output(transform="pandas")


def recovery(Z, group, y):
    """XGBoost's held-out AUC for the group, averaged within classes."""
    half, group = len(Z) // 2, np.asarray(group)
    judge = XGBClassifier(n_estimators=30, max_depth=4, enable_categorical=True, n_jobs=1)
    scores = judge.fit(Z[:half], group[:half]).predict_proba(Z[half:])[:, 1]
    return np.mean([roc_auc_score(group[half:][c], scores[c]) for c in (y[half:] == [[0], [1]])])


def gaps(Z, group, y):
    """Each number's and level's difference of means within classes, and its standard error."""
    cells = pd.get_dummies(Z).astype(float).groupby([np.asarray(group), y])
    shares, means, errors = np.bincount(y) / len(y), cells.mean(), cells.sem() ** 2
    gap = shares @ (means.loc[1] - means.loc[0])
    return gap, np.sqrt(shares**2 @ (errors.loc[1] + errors.loc[0]))


@pytest.fixture(scope="module")
def fitted():
    return debiaser().fit(*staff())


def test_trees_cannot_read_the_group_from_new_rows_but_can_read_the_class(fitted):
    X, y = staff(8000, seed=1)
    Z = fitted.transform(X)
    assert recovery(X.drop(columns="group"), X["group"], y) > 0.85
    assert recovery(Z, X["group"], y) < 0.56
    assert recovery(Z, y, X["group"].to_numpy()) > 0.66


def test_tied_columns_stay_tied_and_values_stay_possible(fitted):
    X, _ = staff(seed=1)
    Z, tied = fitted.transform(X), ["job", "code", "prestige"]
    assert (Z["job"] != X["job"]).mean() > 0.2
    assert len(Z.merge(X[tied].drop_duplicates())) > 0.99 * len(Z)
    assert Z["children"].isin(X["children"]).all()
    assert Z[["pay", "gains"]].min().min() == 0
    assert fitted.discrete_columns_.tolist() == [2, 3, 6]


def test_missing_values_and_zeros_become_as_common_in_each_group(fitted):
    X, y = staff(seed=1)
    before, after = (
        gaps(pd.DataFrame({"a": Z["pay"].isna(), "b": Z["gains"] == 0}), X["group"], y)[0].abs()
        for Z in (X, fitted.transform(X))
    )
    assert before.min() > 0.17 and after.max() < 0.04


def test_a_shifted_measurement_gets_the_quantile_map_to_the_mixture():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=20_000)
    x = rng.normal(group, 1 + group / 2)
    out = RUVDebiaser(0).fit_transform(np.column_stack([group, x]))[:, 0]
    own_rank = stats.norm.cdf(x, group, 1 + group / 2)
    mixture_rank = (stats.norm.cdf(out) + stats.norm.cdf(out, 1, 1.5)) / 2
    assert np.abs(own_rank - mixture_rank).max() < 0.02
    assert stats.spearmanr(x[group == 1], out[group == 1]).statistic > 0.9999


def test_closely_tied_measurements_reveal_less_than_before():
    rng = np.random.default_rng(0)
    group, y = rng.integers(2, size=(2, 12_000))
    X = (rng.normal(size=12_000) + 0.6 * group)[:, None] + rng.normal(0, 0.05, (12_000, 5))
    both = np.column_stack([group, X])
    Z = RUVDebiaser(0).fit(both[:4000], y[:4000]).transform(both[4000:])
    assert recovery(Z, group[4000:], y[4000:]) < 0.57 < recovery(X, group, y)


def test_a_difference_that_the_subgroups_explain_is_kept():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=4000)
    grade = rng.random(4000) < 0.2 + 0.6 * group
    X = pd.DataFrame({"group": group, "pay": rng.normal(3 * grade), "desk": JOBS[grade * 1]})
    assert debiaser().fit_transform(X, subgroups=grade).equals(X[["pay", "desk"]])
    assert abs(debiaser().fit_transform(X)["pay"].corr(X["group"])) < 0.03


def test_subgroups_that_some_groups_lack_still_prevent_most_of_the_overshoot():
    rng = np.random.default_rng(0)
    grade = rng.integers(6, size=8000)
    age = grade + rng.normal(0, 0.7, 8000)
    X = np.column_stack([age, 0.5 * age + grade + rng.normal(size=8000)])
    causes = np.column_stack([age, grade, np.ones(8000)])
    within, plain = (
        np.linalg.lstsq(causes, RUVDebiaser(0).fit_transform(X, subgroups=given)[:, 0])[0][0]
        for given in (grade, None)
    )
    assert abs(within) < 0.2 and plain < -1


def test_columns_that_tell_nothing_are_left_exactly_as_they_are(fitted):
    X, y = staff()
    assert_array_equal(fitted.transform(X)["noise"], X["noise"])
    shuffled = X.assign(group=np.random.default_rng(0).permutation(X["group"]))
    assert debiaser().fit_transform(shuffled, y).equals(X.drop(columns="group"))


def test_a_dummy_flips_only_in_the_direction_and_at_the_rate_that_is_needed():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=20_000)
    X = np.column_stack([group, rng.random(20_000) < 0.2 + 0.4 * group, rng.normal(size=20_000)])
    change = RUVDebiaser(0).fit_transform(X)[:, 0] - X[:, 1]
    assert set(change[group == 0]) == {0, 1}
    assert set(change[group == 1]) == {0, -1}
    assert np.abs(change).mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("strength", [0, 0.3, 0.7, 1.3])
def test_strength_is_the_share_of_each_gap_that_goes(strength):
    X, y = staff()
    Z = debiaser(strength=strength).fit_transform(X, y)
    columns = ["pay", "gains", "children", "code"]
    before, after = (gaps(each[columns], X["group"], y)[0] for each in (X, Z))
    assert_allclose(after / before, 1 - strength, atol=0.1)
    assert Z.equals(X.drop(columns="group")) == (strength == 0)


def few_patterns(seed):
    """Two to five columns of two to five values each, some as text."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([2000, 10_000]))
    group, shared = (rng.random(n) < rng.uniform(0.2, 0.5)).astype(int), rng.normal(size=n)
    y = (rng.random(n) < 0.3 + 0.2 * group).astype(int)
    X = pd.DataFrame({"group": group})
    for j in range(4 if seed % 2 else rng.integers(2, 6)):
        score = rng.uniform(-0.8, 0.8, 3) @ [group, y, shared] + rng.normal(size=n)
        values = np.digitize(score, [0.3] if seed % 2 else np.linspace(-1, 1, rng.integers(1, 5)))
        X[f"x{j}"] = pd.Categorical(JOBS[values]) if rng.random() < 0.3 else values
    return X, y


@pytest.mark.parametrize("seed", range(12))
def test_with_few_distinct_rows_no_clear_gap_keeps_a_fifth_and_none_appears(seed):
    X, y = few_patterns(seed)
    Z = debiaser().fit_transform(X, y)
    (before, noise), (after, _) = (gaps(each[Z.columns], X["group"], y) for each in (X, Z))
    assert (before.abs() > 4 * noise).any()
    assert (after.abs() < np.where(before.abs() > 4 * noise, before.abs() / 5, 4 * noise)).all()
    assert all(Z[name].isin(X[name]).all() for name in Z)


def test_a_lone_dummy_can_only_become_constant_and_the_fit_says_so():
    group = np.repeat([0, 0, 1, 1], [700, 300, 200, 300])
    X = pd.DataFrame({"group": group, "owner": np.repeat([0, 1, 0, 1], [700, 300, 200, 300])})
    with pytest.warns(UserWarning, match="'owner' became constant"):
        assert debiaser().fit_transform(X)["owner"].nunique() == 1


def test_rounding_noise_moves_almost_no_row(fitted):
    X, _ = staff(20_000, seed=1)
    numbers = X.select_dtypes("number").columns[1:]
    noise = 1e-6 * X[numbers].std().to_numpy() * np.random.default_rng(0).normal(size=(len(X), 6))
    plain, noisy = fitted.transform(X), fitted.transform(X.assign(**X[numbers] + noise))
    is_same = np.isclose(plain[numbers], noisy[numbers], 0, 1e-3 * X[numbers].std(), True).all(1)
    assert (is_same & (plain["job"] == noisy["job"])).mean() > 0.999


def test_a_fit_on_counts_with_rounding_noise_is_the_same_fit():
    X, y = staff(3000)
    X = X[["group", "code", "prestige", "children"]]
    noise = 1e-6 * X.std().to_numpy() * np.random.default_rng(0).normal(size=X.shape) * [0, 1, 1, 1]
    plain, noisy = (debiaser().fit(each, y).transform(X) for each in (X, X + noise))
    assert plain.equals(noisy)


def test_a_row_gets_one_answer_whatever_its_company_or_the_order_of_training_rows(fitted):
    X, y = staff()
    Z = fitted.transform(X)
    pd.testing.assert_frame_equal(fitted.transform(X[::-7]), Z[::-7])
    pd.testing.assert_frame_equal(fitted.transform(X[4:5]), Z[4:5])
    pd.testing.assert_frame_equal(debiaser().fit(X[::-1], y[::-1]).transform(X), Z)


@pytest.mark.parametrize("factor", [1e-4, 2500])
def test_the_unit_of_the_weights_changes_nothing(factor):
    X, y = staff(2000)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    plain, scaled = (debiaser().fit(X, y, sample_weight=w) for w in (weights, factor * weights))
    pd.testing.assert_frame_equal(plain.transform(X), scaled.transform(X))


def test_a_table_of_frequencies_equals_its_rows():
    X, y = few_patterns(1)
    table = X.assign(y=y).value_counts().loc[lambda counts: counts > 0].reset_index()
    weighted = debiaser().fit(table[X.columns], table["y"], sample_weight=table["count"])
    assert weighted.transform(X).equals(debiaser().fit_transform(X, y))


@pytest.mark.parametrize("n_protected", [1, 3])
def test_continuous_protected_columns_lose_their_correlation(n_protected):
    rng = np.random.default_rng(0)
    protected = rng.normal(size=(10_000, n_protected))
    count = rng.binomial(12, 1 / (1 + np.exp(-0.4 * protected[:, 0])))
    X = np.column_stack([protected, count, rng.normal(protected[:, -1] / 2)])
    out = RUVDebiaser(list(range(n_protected))).fit_transform(X)
    before, after = (np.corrcoef(protected.T, Z.T)[:-2, -2:] for Z in (X[:, -2:], out))
    assert np.abs(after).max() < 0.08 < 0.4 < before.max(axis=0).min()
    assert np.isin(out[:, 0], count).all()


def test_several_protected_columns_lose_their_interaction_and_one_alone_still_moves_a_row():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 8000))
    X = pd.DataFrame({"a": JOBS[a], "b": JOBS[b], "x": rng.normal(a + 2 * (a ^ b))})
    ruv = debiaser(["a", "b"]).fit(X)
    assert np.ptp(ruv.transform(X)["x"].groupby([a, b]).mean()) < 0.15
    change = ruv.transform(X.assign(b=None))["x"] - X["x"]
    assert change[a == 1].mean() < -0.2 < 0.2 < change[a == 0].mean()


def test_no_value_of_a_single_person_is_stored():
    X, y = staff(1500)
    weights = np.where(np.arange(len(X)) < 50, 40.0, 1.0)
    saved = pickle.dumps(debiaser().fit(X, y, sample_weight=weights))
    values = X[["pay", "gains", "noise"]].to_numpy().ravel()
    assert not any(value.tobytes() in saved for value in values[np.abs(values) > 0])


def test_the_summary_matches_cramers_v_and_the_rows_that_moved():
    X, _ = staff()
    ruv = debiaser().fit(X.assign(name=[f"no. {i}" for i in X.index]))
    summary, Z = ruv.summary_, ruv.transform(X.assign(name="new"))
    assert list(summary.index) == list(Z) and summary.loc["name"].isna().all()
    expected = stats.contingency.association(pd.crosstab(X["job"], X["group"]))
    assert summary.loc["job", "before"] == pytest.approx(expected, abs=0.005)
    assert summary["after"].max() < 0.08
    for name in ("job", "children", "noise"):
        assert summary.loc[name, "moved"] == pytest.approx((Z[name] != X[name]).mean(), 0.01)


def test_the_summary_shows_that_a_linear_shift_reveals_the_group_in_a_count():
    X, y = staff()
    summary = debiaser(keep_levels=False).fit(X.drop(columns="job"), y).summary_
    assert summary.loc["children", "before"] < 0.5 < 0.99 < summary.loc["children", "after"]


def test_too_many_groups_are_refused():
    X = np.random.default_rng(0).integers(2, size=(300, 14))
    with pytest.raises(ValueError, match="over 4,096 groups"):
        RUVDebiaser(list(range(13))).fit(X)
    assert not hasattr(RUVDebiaser(list(range(13)), keep_levels=False).fit(X), "summary_")


def test_the_majority_is_not_moved_to_where_a_small_group_happened_to_be():
    rng = np.random.default_rng(0)
    group = (rng.random(24_000) < 0.05).astype(int)
    weeks = np.where(rng.random(24_000) < 0.5 - 0.2 * group, 0, rng.integers(1, 53, 24_000))
    X = pd.DataFrame(rng.integers([2, 2, 15], size=(24_000, 3)), columns=["a", "b", "age"])
    X = X.assign(weeks=weeks, group=group)
    idle = (debiaser().fit(X[:4000]).transform(X[4000:])["weeks"] == 0).groupby(group[4000:]).mean()
    assert_allclose(idle[0], 0.49, atol=0.02)


def test_without_subgroups_only_the_surplus_of_each_category_moves():
    rng = np.random.default_rng(0)
    group, chances = (
        rng.integers(2, size=20_000),
        np.array([[1, 3, 4, 5, 6, 9], [5, 3, 4, 5, 6, 5]]),
    )
    job = np.where(group, *(rng.choice(JOBS, 20_000, p=each / 28) for each in chances))
    X = pd.DataFrame({"group": group, "job": job, "age": rng.normal(size=20_000)})
    Z = debiaser().fit_transform(X)
    assert 0.9 < (Z["job"] != X["job"]).mean() / (2 / 28) < 1.5  # Of the fewest that could do.
    assert np.ptp(pd.crosstab(group, Z["job"], normalize="index").to_numpy(), axis=0).max() < 0.015


def test_a_value_midway_between_two_training_values_is_not_on_an_edge():
    X, y = staff()
    X["pay"] = 2 * (10 * X["pay"]).round()
    ruv, odd = debiaser().fit(X, y), X.assign(pay=X["pay"] + 1)
    low, high = (ruv.transform(odd.assign(pay=odd["pay"] + shift)) for shift in (-1e-5, 1e-5))
    assert ((low["job"] != high["job"]) | ((low["pay"] - high["pay"]).abs() > 3)).mean() < 0.001


@pytest.mark.parametrize("strength", [0.5, 1])
def test_faint_gaps_among_a_few_categories_are_left_if_closing_them_would_tell_more(strength):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"group": pd.Categorical(rng.integers(8, size=12_000))})
    for name in "abc":
        chances = rng.dirichlet(200 * 0.75 ** np.arange(8), 8).cumsum(axis=1)
        X[name] = pd.Categorical((rng.random((12_000, 1)) > chances[X["group"].cat.codes]).sum(1))
    with pytest.warns(UserWarning, match="left unchanged"):
        Z = debiaser(strength=strength).fit_transform(X, rng.integers(2, size=12_000))
    assert Z.equals(X[list("abc")])
