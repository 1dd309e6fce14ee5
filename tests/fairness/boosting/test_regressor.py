import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

from skrank import BuDRORegressor
from skrank.fairness._transport.worst_case import worst_case_squared_error

QUICK = {"n_estimators": 20, "learning_rate": 0.2, "max_depth": 3, "calibration": 0.2}


def wages(n=600, seed=0):
    rng = np.random.default_rng(seed)
    male = rng.integers(2, size=n)
    X = pd.DataFrame({"sex": np.array(["f", "m"])[male], "job": rng.choice(list("abc"), n)})
    X["years"], X["hours"] = rng.normal(size=n), rng.normal(2 * male)
    return X, (3 * X["years"] + X["hours"] + 2 * (X["job"] == "a") + rng.normal(size=n)).to_numpy()


def test_without_a_budget_it_is_xgboost():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(100, size=(200, 3)).astype(float), rng.integers(1, 4, 200)
    y = 500 + X[:, 0] * X[:, 1] + rng.normal(size=200)
    shared = {"n_estimators": 5, "learning_rate": 0.3, "max_depth": 2}
    ours = BuDRORegressor(epsilon=0, calibration=None, **shared).fit(X, y, sample_weight=weights)
    theirs = xgboost.XGBRegressor(base_score=np.average(y, weights=weights), n_jobs=1, **shared)
    assert_allclose(ours.predict(X), theirs.fit(X, y, sample_weight=weights).predict(X), rtol=1e-4)
    assert ours.history_["loss"][0] == pytest.approx(np.cov(y, fweights=weights, ddof=0))


@pytest.mark.parametrize("solver", ["dual", "dual_sgd", "entropic", "entropic_sgd"])
def test_the_adversary_lowers_the_worst_error(solver):
    (X, y), (new, new_y) = wages(250), wages(seed=1)
    plain, robust = (
        BuDRORegressor("sex", epsilon=epsilon, solver=solver, plan_rate=0.5, **QUICK)
        .set_params(calibration=None)
        .fit(X, y)
        for epsilon in (0, 0.5)
    )
    points = robust.fair_metric_.transform(new)
    errors = [
        worst_case_squared_error(points, m.predict(new), new_y, None, [0.5])[0]
        for m in (plain, robust)
    ]
    assert errors[1] < errors[0] and robust.score(new, new_y) > 0.4
    assert_allclose(robust.transport_plan_.sum(axis=1), 1)


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (-1e6, 0), (1, 1e9)])
def test_the_units_of_y_change_nothing(scale, shift):
    X, y = wages()
    settings = QUICK | {"epsilon": 0, "calibration": None}
    expected = BuDRORegressor("sex", **settings).fit(X, y).predict(X)
    found = BuDRORegressor("sex", **settings).fit(X, scale * y + shift).predict(X)
    assert_allclose((found - shift) / scale, expected, atol=1e-4)


def test_the_booster_and_the_contributions_give_the_prediction():
    X, y = wages()
    model = BuDRORegressor("sex", monotone_constraints={"years": 1}, **QUICK).fit(X, 100 + y)
    predicted = model.predict(X)
    assert_allclose(model.predict_contributions(X).sum(axis=1), predicted, rtol=1e-6)
    assert_allclose(
        model.get_booster().inplace_predict(model.booster_input(X)), predicted, rtol=1e-5
    )
    assert_array_equal(model.predict(X.drop(columns="sex")), predicted)
    assert (model.predict(X.assign(years=X["years"] + 0.3)) >= predicted).all()


def test_early_stopping_watches_the_squared_error_of_the_given_rows():
    (X, y), (new, new_y) = wages(200), wages(200, seed=1)
    settings = {"learning_rate": 0.5, "max_depth": 6, "calibration": None, "n_iter_no_change": 3}
    model = BuDRORegressor("sex", early_stopping=True, **settings).fit(X, y, X_val=new, y_val=new_y)
    assert model.n_estimators_ < 50
    error = np.square(model.predict(new) - new_y).mean()
    assert model.history_["validation_loss"].min() == pytest.approx(error, rel=1e-4)


def test_reweighing_narrows_the_gap_in_mean_prediction():
    X, y = wages(2000)
    plain, reweighed = (BuDRORegressor("sex", reweigh=power, **QUICK).fit(X, y) for power in (0, 2))
    gaps = [np.ptp(pd.Series(m.predict(X)).groupby(X["sex"]).mean()) for m in (plain, reweighed)]
    assert gaps[1] < gaps[0] - 0.1


def test_a_constant_target_is_predicted_and_a_word_in_one_is_named():
    X, y = wages(50)
    assert_allclose(BuDRORegressor("sex").fit(X, np.full(50, 7)).predict(X), 7)
    with pytest.raises(ValueError, match=r"y must hold numbers, but holds '\?'"):
        BuDRORegressor("sex").fit(X, ["?", *y[1:].astype(str)])
