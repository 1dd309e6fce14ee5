"""Probabilities are fitted to rows that the trees have not seen."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from skrank import BuDROClassifier
from skrank.fairness._boosting import held_out


def simulate(n, noise, seed, n_features=20):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    return X, 0.7 * X[:, 0] + 0.4 * X[:, 1] - 1.5 + noise * rng.logistic(size=n) > 0


@pytest.mark.parametrize(("n", "noise", "rounds"), [(12_000, 1, 100), (70_000, 0.3, 25)])
def test_the_held_out_calibration_slope_is_near_one(n, noise, rounds):
    model = BuDROClassifier(19, n_estimators=rounds).fit(*simulate(n, noise, 0))
    X, y = simulate(40_000, noise, 1)
    line = LogisticRegression(C=1e9).fit(model.decision_function(X)[:, None], y)
    assert 0.85 < line.coef_[0, 0] < 1.2
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize(("calibration", "n_fits"), [("auto", 5), (0.2, 1)])
def test_no_row_is_calibrated_on_by_trees_that_saw_it(monkeypatch, calibration, n_fits):
    seen, checked, boost, predict = {}, [], held_out.boost, held_out.margins_of

    def remember(train, *arguments):
        boosted = boost(train, *arguments)
        seen[boosted.booster] = train.features[:, 0]
        return boosted

    def check(booster, features):
        checked.append(np.isin(features[:, 0], seen[booster]).any())
        return predict(booster, features)

    monkeypatch.setattr(held_out, "boost", remember)
    monkeypatch.setattr(held_out, "margins_of", check)
    model = BuDROClassifier(2, n_estimators=10, calibration=calibration).fit(
        *simulate(2000, 1, 0, 3)
    )
    assert len(seen) == n_fits and checked and not any(checked)
    np.testing.assert_allclose(model.transport_plan_.sum(axis=1), 1)
