"""Limits on gaps, judged by fairlearn on new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from fairlearn.metrics import (
    demographic_parity_difference,
    demographic_parity_ratio,
    equal_opportunity_difference,
    equalized_odds_difference,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.pipeline import make_pipeline

from skrank import BuDROClassifier, BuDRORegressor
from skrank.fairness import audit, group_gaps, make_gap_scorer
from skrank.fairness._attributes.groups import Groups
from skrank.fairness._boosting import gap_limits
from skrank.fairness._boosting.corrections import ClassCorrection
from skrank.fairness._boosting.log_loss import LogLoss
from skrank.fairness._boosting.multipliers import trace_path
from skrank.fairness._boosting.rates import Comparison, Rates, _largest

QUICK = {"n_estimators": 20, "learning_rate": 0.25, "max_depth": 3, "shard_size": 256}


def applicants(n, seed=0, proxy=1.5, shift=1.0):
    """The best score favours men and the north, and other columns give both away in part."""
    rng = np.random.default_rng(seed)
    male, region = rng.integers(2, size=n), rng.integers(3, size=n)
    X = pd.DataFrame({"sex": np.array(["f", "m"])[male], "region": np.array(list("snw"))[region]})
    X["skill"] = rng.normal(shift * male + 0.5 * (region == 1))
    X["height"] = rng.normal(proxy * male)
    X["east"], X["north"] = rng.normal(2 * (region == 2)), rng.normal(2 * (region == 1))
    return X, 2 * X["skill"].to_numpy() - 1.3 + rng.logistic(size=n)


X, SCORE = applicants(8000)
NEW, NEW_SCORE = applicants(60_000, seed=1)


def fitted(protected="sex", y=SCORE > 0, **settings):
    return BuDROClassifier(protected, **QUICK | settings).fit(X, y)


@pytest.mark.parametrize(
    ("constraint", "measure"),
    [
        ("equalized_odds", equalized_odds_difference),
        ("equal_opportunity", equal_opportunity_difference),
        ("demographic_parity", demographic_parity_difference),
    ],
)
def test_new_rows_meet_the_limit_that_the_model_without_it_misses(constraint, measure):
    model, rows = fitted(max_gap=0.06, constraint=constraint), slice(15_000)
    base, limited = (
        measure(NEW_SCORE[rows] > 0, predicted, sensitive_features=NEW["sex"][rows])
        for predicted in (model.predict_base_proba(NEW[rows])[:, 1] > 0.5, model.predict(NEW[rows]))
    )
    assert base > 0.12 and limited < 0.07
    assert model.gap_ <= 0.06 and abs(limited - model.gap_) < 3 * model.gap_error_ < 0.06
    assert model.score(NEW, NEW_SCORE > 0) > 0.7
    curve = model.gap_curve_
    assert curve["gap"].is_monotonic_decreasing and curve["score"].iloc[0] > curve["score"].iloc[-1]
    assert abs(curve["gap"][0] - base) < 0.04 and curve["chosen"].tolist()[-2:] == [False, True]


def test_an_impact_ratio_and_a_gap_hold_together_for_the_class_that_people_want():
    y = np.where(SCORE > 0, "approve", "refuse")
    model = fitted(y=y, min_impact_ratio=0.8, pos_label="approve", max_gap=0.1)
    approved, rows = model.predict(NEW[:15_000]) == "approve", NEW["sex"][:15_000]
    ratio = demographic_parity_ratio(approved, approved, sensitive_features=rows)
    assert ratio > 0.78 and abs(ratio - model.impact_ratio_) < 3 * model.impact_ratio_error_
    assert model.gap_curve_["impact_ratio"][0] < 0.6 and model.impact_ratio_ >= 0.8
    assert (
        equalized_odds_difference(NEW_SCORE[:15_000] > 0, approved, sensitive_features=rows) < 0.12
    )


def test_several_columns_many_groups_and_three_classes():
    y, new_y = np.digitize(SCORE, [-1.2, 1.2]), np.digitize(NEW_SCORE, [-1.2, 1.2])
    model = fitted(["sex", "region"], y, max_gap=0.1)
    assert model.gap_curve_["gap"][0] > 0.2
    for column in ("sex", "region"):
        assert group_gaps(new_y, model.predict(NEW), sensitive_features=NEW[column]).max < 0.12
    assert model.score(NEW, new_y) > 0.55


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_limited_model_is_one_blind_booster(n_classes):
    y = np.array(["z", "a", "k"])[np.digitize(SCORE, [0, 2][: n_classes - 1])]
    model, rows = fitted(y=y, max_gap=0.1), NEW[:200]
    margins, booster = model.decision_function(rows), model.get_booster()
    assert booster.num_boosted_rounds() > model.n_estimators_
    matrix = xgboost.DMatrix(model.booster_input(rows), feature_names=list(X))
    assert_allclose(booster.predict(matrix, output_margin=True), margins, atol=1e-5)
    contributions = model.predict_contributions(rows)
    assert_allclose(contributions.sum(axis=-1), margins, atol=1e-4)
    assert not contributions[..., 0].any()
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.decision_function(rows.drop(columns="sex")), margins)
    assert loaded.gap_curve_.equals(model.gap_curve_)


def test_a_limit_that_is_met_already_adds_no_tree():
    model = fitted(max_gap=0.6)
    assert len(model.gap_curve_) == 1
    assert_array_equal(model.predict_proba(X), model.predict_base_proba(X))
    assert not hasattr(fitted(calibration=None), "gap_")


def test_a_limit_that_only_chance_could_meet_gives_the_best_gap_and_a_way_out():
    train, score = applicants(8000, proxy=0, shift=2)
    model = BuDROClassifier("sex", max_gap=0.02, constraint="demographic_parity", **QUICK)
    train = train[["sex", "skill"]].assign(skill=train["skill"].clip(-1, 3).round())
    with pytest.raises(ValueError, match=r"near chance.* a gap of 0\.\d+.*split_on_protected"):
        model.fit(train, score > 1)
    assert not hasattr(model, "feature_importances_")
    model.set_params(split_on_protected=True, max_gap=0.1).fit(train, score > 1)
    assert abs(np.diff(pd.Series(model.predict(train)).groupby(train["sex"]).mean())) < 0.11


def test_small_groups_are_named_and_the_rest_are_judged():
    few = X.assign(sex=np.where(np.arange(len(X)) < 30, "x", X["sex"]))
    with pytest.warns(UserWarning, match="too few rows.*sex=x with y="):
        model = BuDROClassifier("sex", max_gap=0.05, **QUICK).fit(few, SCORE > 0)
    assert sorted(model.small_groups_) == ["sex=x with y=False", "sex=x with y=True"]
    assert model.gap_ <= 0.05


def test_weights_decide_whose_rates_count_and_reweighing_does_not():
    weights = np.where((X["sex"] == "f") & (X["skill"] < 0), 3, 1)
    model = BuDROClassifier(
        "sex", max_gap=0.08, constraint="demographic_parity", reweigh=1, **QUICK
    )
    predicted = model.fit(X, SCORE > 0, sample_weight=weights).predict(NEW)
    weights = np.where((NEW["sex"] == "f") & (NEW["skill"] < 0), 3, 1)
    rates = [np.average(predicted[s], weights=weights[s]) for s in (NEW["sex"] == x for x in "fm")]
    assert abs(np.ptp(rates) - model.gap_) < 0.03 and model.gap_ <= 0.08


def test_a_number_is_cut_into_groups_in_any_container():
    matrix = sparse.csr_array(X[["height", "skill", "east"]].assign(hint=X["height"] + X["east"]))
    model = BuDROClassifier(0, max_gap=0.06, bins={0: [0.75]}, **QUICK).fit(matrix, SCORE > 0)
    assert model.bins_ == {"x0": [0.75]}
    is_tall = X["height"] >= 0.75
    assert group_gaps(SCORE > 0, model.predict(matrix), sensitive_features=is_tall).max < 0.07


def test_a_regressor_limits_the_difference_in_mean_prediction_in_the_units_of_y():
    model = BuDRORegressor(["sex", "region"], max_gap=500, **QUICK).fit(X, 5e4 + 1000 * SCORE)
    predicted = pd.Series(model.predict(NEW))
    assert model.gap_curve_["gap"][0] > 1500 and model.gap_ <= 500
    assert max(np.ptp(predicted.groupby(NEW[name]).mean()) for name in ("sex", "region")) < 550
    assert model.score(NEW, 5e4 + 1000 * NEW_SCORE) == pytest.approx(
        model.gap_curve_["score"].iloc[-1], abs=0.04
    )


def test_the_derivatives_of_a_correction_are_those_of_its_values():
    rng = np.random.default_rng(0)
    mass, groups = rng.random((60, 3)), Groups(np.arange(60) % 2, pd.Index([0, 1], name="g"))
    comparisons = [Comparison(1, 1, 0.1, False, ""), Comparison(2, None, 0.8, True, "")]
    proxies = [(each, rng.normal(size=(60, 1))) for each in comparisons]
    rates = Rates(comparisons, [groups], mass, True)
    correction = ClassCorrection(
        LogLoss(np.ones(3) / 3), rng.normal(size=(60, 3)), mass, proxies, rates
    )
    point = rng.normal(0, 0.1, correction.size)
    found = correction.smooth(point, 0.5)
    assert_allclose(
        found.gradient, approx_fprime(point, lambda x: correction.smooth(x, 0.5).cost), atol=1e-4
    )
    assert_allclose(
        found.jacobian, approx_fprime(point, lambda x: correction.smooth(x, 0.5).rates), atol=1e-4
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"protected": None, "max_gap": 0.1}, "Name a protected column"),
        ({"max_gap": 5}, "max_gap == 5"),
        ({"max_gap": 0.1, "constraint": "parity"}, "constraint must be one of"),
        ({"min_impact_ratio": 80}, "min_impact_ratio == 80"),
        ({"min_impact_ratio": 0.8, "pos_label": "yes"}, "pos_label='yes'"),
        ({"protected": "height", "max_gap": 0.1, "bins": {"height": None}}, "Merge rare groups"),
    ],
)
def test_a_bad_limit_is_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        fitted(**settings)


@pytest.mark.parametrize("scale", [1.0, 5000.0])
def test_a_surveys_weights_do_not_pass_for_more_rows(scale):
    weights = scale * np.random.default_rng(0).uniform(0.5, 1.5, 3000)
    train, new = (each.round(1) for each in (X[["sex", "skill", "height"]][:3000], NEW))
    model = BuDROClassifier("sex", max_gap=0.15, **QUICK | {"max_depth": 10})
    model.fit(train, SCORE[:3000] > 0, sample_weight=weights.round(3 if scale == 1 else 0))
    accuracy = model.score(new[list(train)], NEW_SCORE > 0)
    assert 0.015 < model.gap_error_ < 0.04
    assert model.gap_curve_["score"].iloc[-1] == pytest.approx(accuracy, abs=0.03)


def test_a_model_that_never_predicts_the_rare_class_is_not_called_fair():
    is_rare = SCORE + np.random.default_rng(0).logistic(0, 6, len(X)) > 18
    with pytest.raises(ValueError, match=r"Even without limits.*class_weight"):
        fitted(y=is_rare, min_impact_ratio=0.8)


def test_the_audit_and_the_scorer_take_the_models_favourable_class():
    y = np.where(SCORE > 1.5, "approve", "refuse")
    model = make_pipeline(BuDROClassifier("sex", pos_label="approve", **QUICK)).fit(X, y)
    approved = model.predict(X) == "approve"
    ratio = demographic_parity_ratio(approved, approved, sensitive_features=X["sex"])
    assert make_gap_scorer("sex", statistic="impact_ratio")(model, X, y) == pytest.approx(ratio)
    assert audit(model, X[:500], y[:500], "sex").positive_label == "approve"


def test_where_the_aim_leaves_chance_an_earlier_step_that_meets_the_limit_is_taken(monkeypatch):
    def overshooting(correction, pairs):
        path = trace_path(correction, pairs)
        return [*path, 100 * np.eye(correction.size)[0]]  # Predicts one class.

    monkeypatch.setattr(gap_limits, "trace_path", overshooting)
    model = fitted(max_gap=0.1)
    assert model.gap_ <= 0.1 and model.score(NEW, NEW_SCORE > 0) > 0.7


def test_a_limit_is_met_between_a_step_that_misses_it_and_one_near_chance():
    X, y = applicants(600, shift=3, proxy=0)
    model = BuDRORegressor("sex", max_gap=0.3, **QUICK).fit(X[["sex", "skill"]], y)
    assert model.gap_ <= 0.3 and model.gap_curve_["score"].iloc[-1] > 0.15


def test_the_error_of_the_gap_covers_a_noisy_pair_just_below_the_largest():
    gap, error = _largest(np.array([0.07, 0.06, np.nan]), np.array([0.01, 0.05, 9]))
    assert_allclose([gap, gap + 2 * error], [0.07, 0.16])
