"""The scorers and the refit rule, inside scikit-learn's searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UndefinedMetricWarning, UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import Pipeline

from skrank.fairness import audit, make_consistency_scorer, make_gap_scorer, most_accurate_within
from skrank.ranking import make_ndcg_scorer

RNG = np.random.default_rng(0)
X = pd.DataFrame({"male": RNG.integers(2, size=1500), "skill": RNG.normal(size=1500)})
Y = (X["skill"] + X["male"] + RNG.logistic(size=1500) > 1.5).to_numpy(dtype=int)
WEIGHTS = np.where((X["male"] == 1) & (X["skill"] > 1), 9.0, 1.0)
SPLIT = [(np.arange(750), np.arange(750, 1500))]
SCORERS = {
    "gap": lambda: make_gap_scorer("male"),
    "consistency": lambda: make_consistency_scorer(["male"]),
    "ndcg": lambda: make_ndcg_scorer("male", k=None),
}
every_scorer = pytest.mark.parametrize("name", SCORERS)


def by_hand(name, weights):
    """Whole weights repeat rows; those of NDCG average the queries."""
    model = LogisticRegression().fit(X[:750], Y[:750], sample_weight=WEIGHTS[:750])
    test, y, weights, scorer = X[750:], Y[750:], weights[750:], SCORERS[name]()
    if name == "ndcg":
        parts = [test["male"] == male for male in (0, 1)]
        scores = [scorer(model, test[part], y[part]) for part in parts]
        return np.average(scores, weights=[weights[part].mean() for part in parts])
    rows = np.repeat(np.arange(750), weights.astype(int))
    return scorer(model, test.iloc[rows], y[rows])


def searched(scoring, routing, **metadata):
    model = LogisticRegression()
    model = model.set_fit_request(sample_weight=True) if routing else model
    search = GridSearchCV(model, {"C": [1.0]}, scoring=scoring, cv=SPLIT, refit=False)
    return search.fit(X, Y, sample_weight=WEIGHTS, **metadata).cv_results_["mean_test_score"][0]


@every_scorer
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("several", [False, True])
def test_weights_reach_a_scorer_with_or_without_routing(name, routing, several):
    with config_context(enable_metadata_routing=routing):
        scorer = SCORERS[name]()
        found = searched({"score": scorer, "too": scorer} if several else scorer, routing)
    assert_allclose(found, by_hand(name, WEIGHTS))
    assert abs(found - by_hand(name, np.ones(1500))) > 1e-4


@every_scorer
def test_a_request_can_decline_or_rename_the_weights(name):
    other = 1.0 + 3 * (X["skill"] < 0).to_numpy() * X["male"].to_numpy()
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        SCORERS[name]().set_score_request(sample_weight=True)
    with config_context(enable_metadata_routing=True):
        declined = SCORERS[name]().set_score_request(sample_weight=False)
        assert_allclose(searched(declined, True), by_hand(name, np.ones(1500)))
        renamed = pickle.loads(pickle.dumps(SCORERS[name]().set_score_request(sample_weight="w")))
        assert_allclose(searched(renamed, True, w=other), by_hand(name, other))
        with pytest.raises(UnsetMetadataPassedError):
            searched(SCORERS[name]().set_score_request(sample_weight=None), True)


def test_cross_validate_routes_weights_beside_a_scorer_of_scikit_learn():
    with config_context(enable_metadata_routing=True):
        accuracy = get_scorer("accuracy").set_score_request(sample_weight=True)
        model = LogisticRegression().set_fit_request(sample_weight=True)
        scoring = {"accuracy": accuracy, "gap": SCORERS["gap"]()}
        found = cross_validate(
            model, X, Y, scoring=scoring, cv=SPLIT, params={"sample_weight": WEIGHTS}
        )
    assert_allclose(found["test_gap"], by_hand("gap", WEIGHTS))


def limited_search(model, grid, limit):
    scoring = {"accuracy": "accuracy", "gap": make_gap_scorer("male")}
    rule = most_accurate_within(at_most={"gap": limit})
    return GridSearchCV(model, grid, scoring=scoring, refit=rule, cv=3).fit(X, Y)


@every_scorer
def test_the_threshold_tuner_is_told_of_a_way_that_works(name):
    with pytest.raises(ValueError, match="GridSearchCV on FixedThresholdClassifier"):
        TunedThresholdClassifierCV(LogisticRegression(), scoring=SCORERS[name]()).fit(X, Y)
    model = FixedThresholdClassifier(LogisticRegression())
    assert limited_search(model, {"threshold": [0.2, 0.5]}, 1).best_params_ == {"threshold": 0.5}


USELESS = [
    DummyClassifier(),
    DummyClassifier(strategy="stratified", random_state=0),
    FixedThresholdClassifier(LogisticRegression(), threshold=0.86),
]


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("useless", USELESS, ids=["constant", "random", "nearly constant"])
def test_a_model_no_better_than_chance_is_never_chosen(useless):
    grid = {"model": [useless, LogisticRegression()]}
    with (
        pytest.warns(UndefinedMetricWarning, match="no better than chance"),
        pytest.warns(UserWarning, match="No candidate is within"),
    ):
        assert limited_search(Pipeline([("model", useless)]), grid, 0.1).best_index_ == 1


def test_under_other_scorers_a_constant_model_is_known_by_its_steady_score_and_no_gap():
    rule = most_accurate_within(at_most={"gap": 0.05})
    results = {"mean_test_accuracy": [0.85, 0.76, 0.76], "mean_test_gap": [-0.2, 0, -0.01]}
    with pytest.warns(UserWarning, match="No candidate is within"):
        assert rule(results | {"std_test_accuracy": [0.01, 0.0002, 0.0005]}) == 0
    assert rule(results | {"std_test_accuracy": [0.01, 0.02, 0.02]}) == 1
    assert rule({"mean_test_accuracy": [1.0, 0.8], "mean_test_gap": [0.0, -0.01]}) == 0


@pytest.mark.parametrize(
    ("model", "first_words"),
    [
        (USELESS[0], "The model predicts 0 for every row"),
        (USELESS[1], "The model is no better than chance"),
        (USELESS[2], "The model is no better than chance"),
        (LogisticRegression(), "Audit of 1,500 rows"),
    ],
)
def test_an_audit_leads_with_a_useless_model(model, first_words):
    report = audit(model.fit(X, Y), X, Y, "male")
    assert repr(report).startswith(first_words)
    assert report._repr_html_().partition("<b>")[2].startswith(first_words)
    assert (report.defect is None) == first_words.startswith("Audit")


def test_the_odd_undefined_fold_does_not_rule_a_candidate_out():
    gaps = np.array([[-0.02, -0.01, -0.3], [-0.04, np.nan, -0.3], [np.nan, np.nan, -0.3]])
    results = {f"split{k}_test_gap": fold for k, fold in enumerate(gaps)}
    results |= {"mean_test_gap": gaps.mean(axis=0), "mean_test_accuracy": [0.7, 0.8, 0.9]}
    assert most_accurate_within(at_most={"gap": 0.031})(results) == 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_a_coin_seldom_gets_a_score():
    coins = [DummyClassifier(strategy="uniform", random_state=s).fit(X, Y) for s in range(100)]
    scores = [make_gap_scorer("male")(coin, X[:200], Y[:200]) for coin in coins]
    assert np.isnan(scores).mean() > 0.75
