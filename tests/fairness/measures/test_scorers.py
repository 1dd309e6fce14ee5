import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn import config_context
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from skrank.fairness import (
    RUVDebiaser,
    group_gaps,
    make_consistency_scorer,
    make_gap_scorer,
    most_accurate_within,
)


def hiring(n=3000):
    rng = np.random.default_rng(0)
    male = rng.integers(2, size=n)
    y = (rng.random(n) < 0.3 + 0.4 * male).astype(int)
    X = pd.DataFrame({"male": male, "test": 1.5 * y + male + rng.normal(size=n)})
    return X.assign(age=rng.integers(18, 70, n)), y


def test_the_gap_scorer_is_minus_the_gap_between_the_columns_groups():
    X, y = hiring()
    model = LogisticRegression().fit(X, y)
    expected = group_gaps(y, model.predict(X), sensitive_features={0: X["male"], 1: X["age"] >= 25})
    scorer = make_gap_scorer(["male", "age"], statistic="rms", bins={"age": [25]})
    assert scorer(model, X, y) == -expected.rms


def test_the_gap_scorer_says_when_it_leaves_a_rate_out():
    X, y = hiring()
    y = y * X["male"]
    with pytest.warns(UndefinedMetricWarning, match="too few rows"):
        assert np.isnan(make_gap_scorer("male")(LogisticRegression().fit(X, y), X, y))


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_takes_the_most_accurate_candidate_within_the_limit(routing):
    X, y = hiring()
    search = GridSearchCV(
        make_pipeline(RUVDebiaser("male"), LogisticRegression()),
        {"ruvdebiaser__strength": [0, 0.5, 1]},
        scoring={
            "accuracy": "accuracy",
            "gap": make_gap_scorer("male"),
            "consistency": make_consistency_scorer(["male"]),
        },
        refit=most_accurate_within(at_most={"gap": 0.25}),
        cv=3,
    )
    with config_context(enable_metadata_routing=routing):
        results = pickle.loads(pickle.dumps(search.fit(X, y))).cv_results_
    assert search.best_params_ == {"ruvdebiaser__strength": 0.5}
    assert results["mean_test_accuracy"].argmax() == 0
    assert results["mean_test_consistency"][0] == 1 > results["mean_test_consistency"][2]


def test_the_scorers_work_in_a_weighted_search():
    X, y = hiring(400)
    scoring = {"gap": make_gap_scorer("male"), "same": make_consistency_scorer("male")}
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=scoring, refit=False, cv=2)
    assert search.fit(X, y, sample_weight=1.0 + y).cv_results_["mean_test_gap"][0] < -0.2


RESULTS = {
    "mean_test_accuracy": [0.95, 0.9, 0.8, 0.7, np.nan],
    "mean_test_gap": [np.nan, -0.04, -0.03, -0.02, 0],
    "mean_test_consistency": [1, 0.9, 0.99, 1, 1],
}


def test_the_rule_meets_every_limit_and_never_takes_an_undefined_candidate():
    assert most_accurate_within(at_most={"gap": 0.05})(RESULTS) == 1
    assert most_accurate_within(at_most={"gap": 0.05}, at_least={"consistency": 0.95})(RESULTS) == 2


def test_the_rule_warns_and_takes_the_closest_if_none_is_within_the_limit():
    with pytest.warns(UserWarning, match=r"misses by 0\.01"):
        assert most_accurate_within(at_most={"gap": 0.01})(RESULTS) == 3


def test_the_rule_lists_the_scorers_if_one_is_misnamed():
    with pytest.raises(ValueError, match="'accuracy', 'gap'"):
        most_accurate_within(at_most={"sex_gap": 0.1})(RESULTS)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    ("statistic", "sign", "measure"),
    [
        ("equalized_odds", -1, metrics.equalized_odds_difference),
        ("equal_opportunity", -1, metrics.equal_opportunity_difference),
        ("demographic_parity", -1, metrics.demographic_parity_difference),
        ("selection_gap", -1, metrics.demographic_parity_difference),
        ("impact_ratio", 1, metrics.demographic_parity_ratio),
    ],
)
def test_each_named_statistic_is_fairlearns(statistic, sign, measure, positive):
    X, y = hiring(300)
    model = LogisticRegression().fit(X, y)
    truth, predicted = (1 * (each == positive) for each in (y, model.predict(X)))
    scorer = make_gap_scorer("male", statistic=statistic, pos_label=positive)
    expected = sign * measure(truth, predicted, sensitive_features=X["male"])
    assert scorer(model, X, y) == pytest.approx(expected)


def test_a_rate_that_the_statistic_does_not_use_gives_no_warning():
    X, y = hiring()
    y = y | X["male"]  # No man is negative.
    model = LogisticRegression().fit(X, y)
    assert make_gap_scorer("male", statistic="equal_opportunity")(model, X, y) < 0


def test_a_regressor_is_scored_in_its_units_whatever_its_targets_look_like():
    X, _ = hiring()
    grades = X["test"].round().astype(int)
    model = DecisionTreeRegressor(random_state=0).fit(X, grades)  # It predicts whole numbers.
    assert make_gap_scorer("male")(model, X, grades) == pytest.approx(
        -np.ptp(grades.groupby(X["male"]).mean())
    )
    with pytest.raises(ValueError, match="needs classes"):
        make_gap_scorer("male", statistic="impact_ratio")(model, X, grades)
    for scorer in (make_gap_scorer("male"), make_consistency_scorer("male")):
        with pytest.warns(UndefinedMetricWarning, match="no better than chance"):
            assert np.isnan(scorer(DummyRegressor().fit(X, grades), X, grades))
