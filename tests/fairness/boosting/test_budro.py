"""What BuDRO learns, and what it tells about it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks import budro_tables, tables
from benchmarks import budro_thesis as thesis
from skrank import BuDROClassifier, BuDRORegressor, FairProjector

QUICK = {"n_estimators": 15, "learning_rate": 0.2, "max_depth": 6, "calibration": "train"}


def loans(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n_rows)
    X = pd.DataFrame(
        {
            "group": group,
            "district": rng.normal(2 * group - 1),
            "credit": rng.normal(size=n_rows),
            "job": rng.choice(list("abc"), n_rows),
        }
    )
    score = X["credit"] + 0.7 * X["district"] + (X["job"] == "a") + rng.normal(0, 0.5, n_rows)
    return X, (score > 0.8).to_numpy().astype(int)


def balanced_xgboost(X, y):
    model = xgboost.XGBClassifier(enable_categorical=True, n_jobs=1)
    return model.fit(X, y, sample_weight=compute_sample_weight("balanced", y))


def softmax_derivatives(y, margins, sample_weight):
    p, weights = softmax(margins, axis=1), sample_weight[:, None]
    return weights * (p - np.eye(3)[y.astype(int)]), weights * 2 * p * (1 - p)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_without_a_budget_it_is_xgboost_with_balanced_classes(n_classes):
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(200, 3)).astype(float)
    y = np.digitize(X[:, 0] + rng.normal(0, 20, 200), [60, 80][: n_classes - 1])
    shared = {"n_estimators": 5, "learning_rate": 0.3, "max_depth": 2}
    ours = BuDROClassifier(epsilon=0, class_weight="balanced", calibration=None, **shared).fit(X, y)
    theirs = xgboost.XGBClassifier(base_score=0.5, max_delta_step=2, n_jobs=1, **shared)
    if n_classes > 2:  # XGBoost's own multiclass step differs between its versions.
        theirs.set_params(objective=softmax_derivatives)
    theirs.fit(X, y, sample_weight=compute_sample_weight("balanced", y))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("solver", ["dual", "dual_sgd", "entropic", "entropic_sgd"])
def test_every_solver_stops_the_trees_leaning_on_what_the_metric_ignores(solver):
    X, y = loans(120)
    only_credit = make_column_transformer(("passthrough", ["credit"]))

    def reliance(**settings):
        model = BuDROClassifier("group", plan_rate=0.5, **QUICK, **settings).fit(X, y)
        assert model.score(X, y) > 0.7
        contributions = np.abs(model.predict_contributions(X)).mean(axis=0)
        return contributions[1] / contributions[2]

    assert reliance(solver=solver, fair_metric=only_credit, epsilon=0.05) < 0.5 * reliance(
        epsilon=0
    )


def test_protected_columns_matter_only_if_splits_on_them_are_allowed():
    X, y = loans()
    X, y = X.assign(twin=1 - X["group"]), y | X["group"].to_numpy()
    flipped = X.assign(group=X["twin"], twin=X["group"])
    blind = BuDROClassifier("group", **QUICK).fit(X, y)
    assert_array_equal(blind.predict_proba(X), blind.predict_proba(flipped))
    assert blind.protected_.tolist() == [0, 4]
    assert blind.feature_importances_[[0, 4]].sum() == 0
    assert blind.feature_importances_.sum() == pytest.approx(1)
    seeing = BuDROClassifier("group", split_on_protected=True, **QUICK).fit(X, y)
    assert (seeing.predict(X) != seeing.predict(flipped)).any()


@pytest.mark.parametrize("shard_size", [None, 50])
def test_plan_is_in_the_callers_rows_and_spends_the_budget(shard_size):
    X, y = loans(150)
    X, y = pd.concat([X, X[:30]]), np.r_[y, y[:15], 1 - y[15:30]]
    weights = np.random.default_rng(0).integers(4, size=180) / 2
    model = BuDROClassifier("group", epsilon=0.1, shard_size=shard_size, **QUICK).fit(X, y, weights)
    plan, points = model.transport_plan_.toarray(), model.fair_metric_.transform(X)
    assert_allclose(plan.sum(axis=1), weights)
    assert not plan[:, weights == 0].any()
    cost = (plan * cdist(points, points, "sqeuclidean")).sum() / weights.sum()
    assert cost == pytest.approx(model.epsilon_, rel=1e-5)
    assert model.price_ > 0


def test_history_holds_the_losses_that_each_round_starts_from():
    X, y = loans()
    settings = QUICK | {"calibration": None, "class_weight": "balanced"}
    history = BuDROClassifier("group", **settings).fit(X, y).history_
    before_last = BuDROClassifier("group", **settings | {"n_estimators": 14}).fit(X, y)
    loss = log_loss(
        y, before_last.predict_proba(X), sample_weight=compute_sample_weight("balanced", y)
    )
    assert history["loss"][[0, -1]] == pytest.approx([np.log(2), loss], rel=1e-5)
    gain = (history["robust_loss"] - history["loss"])[1:]
    assert (gain > 0).all()
    assert (gain <= 0.3 * (np.log(2) - history["loss"][1:]) + 1e-12).all()


def test_automatic_budget_is_a_share_of_the_mean_cost():
    X, y = loans()
    model = BuDROClassifier("group", **QUICK).fit(X, y)
    points = FairProjector("group").fit_transform(X)
    assert model.epsilon_ == pytest.approx(0.025 * cdist(points, points, "sqeuclidean").mean())


@pytest.mark.parametrize("multiclass", [False, True])
def test_booster_and_contributions_reproduce_the_calibrated_model(multiclass):
    X, y = load_iris(return_X_y=True, as_frame=True) if multiclass else loans()
    model = BuDROClassifier(0, **QUICK, xgb_params={"num_parallel_tree": 2}).fit(X, y)
    booster = model.get_booster()
    assert booster.feature_names == list(X)
    expected = model.predict_proba(X) if multiclass else model.predict_proba(X)[:, 1]
    assert_allclose(booster.inplace_predict(model.booster_input(X)), expected, atol=1e-6)
    contributions = model.predict_contributions(X)
    assert_allclose(contributions.sum(axis=-1), model.decision_function(X), atol=1e-4)
    assert not contributions[..., 0].any()


def test_class_weight_sets_the_prior_of_the_probabilities():
    X, y = loans(1000)
    share = y.mean()
    for class_weight, weights in [
        (None, [1, 1]),
        ("balanced", [share, 1 - share]),
        ({1: 5}, [1, 5]),
    ]:
        model = BuDROClassifier("group", class_weight=class_weight, **QUICK).fit(X, y)
        rows = np.array(weights)[y]
        mean = np.average(model.predict_proba(X)[:, 1], weights=rows)
        assert mean == pytest.approx(np.average(y, weights=rows), abs=0.005)


@pytest.mark.parametrize("weight", [1, 5])
def test_memorised_noise_gives_no_confidence(weight):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 5)), rng.integers(2, size=600)
    model = BuDROClassifier(n_estimators=20, learning_rate=0.3).fit(
        X[:300], y[:300], [weight] * 300
    )
    assert log_loss(y[300:], model.predict_proba(X[300:])) < np.log(2) + 0.02


def test_table_of_a_few_repeated_rows_is_learnt_with_confidence():
    X, y = np.tile(np.eye(6), (50, 1)), np.tile([0, 1, 0, 0, 1, 0], 50)
    model = BuDROClassifier(n_estimators=20, early_stopping=True).fit(X, y)
    assert model.predict_proba(X)[np.arange(300), y].min() > 0.9


@pytest.mark.parametrize("external", [False, True])
def test_early_stopping_keeps_the_trees_up_to_the_best_round(external):
    X, y = loans()
    validation = dict(zip(("X_val", "y_val"), loans(seed=1), strict=True)) if external else {}
    model = BuDROClassifier("group", early_stopping=True, n_iter_no_change=4, calibration=None)
    model.set_params(n_estimators=500, learning_rate=0.5, class_weight="balanced")
    losses = model.fit(X, y, **validation).history_["validation_loss"]
    assert model.get_booster().num_boosted_rounds() == model.n_estimators_ == losses.argmin() + 1
    assert len(losses) == model.n_estimators_ + 4
    assert_allclose(model.transport_plan_.sum(axis=1), 1)  # Rows set aside stay where they are.
    if external:
        X_val, y_val = validation.values()
        weights = compute_sample_weight("balanced", y_val)
        assert log_loss(y_val, model.predict_proba(X_val), sample_weight=weights) == pytest.approx(
            losses.min(), rel=1e-5
        )


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "form", [lambda s: {"credit": s}, lambda s: (0, 0, s, 0), "(0,0,{},0)".format]
)
def test_monotone_constraint_holds_for_the_second_class(sign, form):
    X, y = loans()
    model = BuDROClassifier("group", monotone_constraints=form(sign), **QUICK)
    model.fit(X, y if sign > 0 else 1 - y)
    curves = [model.predict_proba(X[:50].assign(credit=c))[:, 1] for c in np.linspace(-3, 3, 15)]
    steps = sign * np.diff(curves, axis=0)
    assert steps.min() >= 0
    assert steps.max() > 0.1


def test_other_parameters_reach_xgboost():
    X, y = loans()
    apart = {"interaction_constraints": [["credit"], ["district", "job"]], "max_bin": 16}
    margin = BuDROClassifier("group", xgb_params=apart, **QUICK).fit(X, y).decision_function
    assert np.ptp(margin(X.assign(credit=1.0)) - margin(X.assign(credit=-1.0))) < 1e-5
    stumps = BuDROClassifier("group", xgb_params={"gamma": 1e9}, **QUICK).fit(X, y)
    assert np.ptp(stumps.decision_function(X)) == 0


def test_reweighing_narrows_the_gap_between_groups():
    X, y = loans(1500)
    models = [BuDROClassifier("group", reweigh=power, **QUICK).fit(X, y) for power in (0, 1, 2)]
    gaps = [np.ptp(pd.Series(m.predict(X)).groupby(X["group"]).mean()) for m in models]
    assert gaps[2] + 0.03 < gaps[1] < gaps[0] - 0.03


def test_progress_bar_shows_only_when_verbose(capsys):
    for verbose in (False, True):
        BuDROClassifier(verbose=verbose, **QUICK).fit(*loans(50))
        assert ("15/15" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize(("shape", "is_slow"), [("linear, 3,000", True), ("checkerboard", False)])
def test_defaults_keep_up_with_xgboost_on_narrow_tables(shape, is_slow):
    X, y, protected = next(t[1:] for t in budro_tables.simulated_tables() if shape in t[0])
    X_train, X_test, y_train, y_test = next(tables.splits(X, y))
    ours = BuDROClassifier(protected, class_weight="balanced").fit(X_train, y_train)
    theirs = balanced_xgboost(X_train.drop(columns=protected), y_train)
    baseline = balanced_accuracy_score(y_test, theirs.predict(X_test.drop(columns=protected)))
    assert balanced_accuracy_score(y_test, ours.predict(X_test)) > baseline - 0.02
    assert (ours.learning_rate_ < 0.1) == (ours.max_depth_ == 2) == is_slow


def test_defaults_on_adult_are_accurate_blind_and_robust(data_folder):
    X_train, X_test, y_train, y_test = next(tables.splits(*tables.adult()))
    protected = thesis.ADULT_PROTECTED
    model = BuDROClassifier(protected, class_weight="balanced").fit(X_train, y_train)
    accuracy, _, consistency, *_ = thesis.adult_measures(model, X_test, y_test)
    assert accuracy > 0.82
    assert consistency == 1
    plain = balanced_xgboost(X_train.drop(columns=protected), y_train)
    points = model.fair_metric_.transform(X_test)
    ours, theirs = (
        thesis.worst_case_accuracy(predicted, y_test, points)
        for predicted in (model.predict(X_test), plain.predict(X_test.drop(columns=protected)))
    )
    assert ours > theirs + 0.04


def test_default_probabilities_on_german_beat_xgboosts(data_folder):
    X_train, X_test, y_train, y_test = next(tables.splits(*tables.german()))
    models = BuDROClassifier("age"), xgboost.XGBClassifier(enable_categorical=True, n_jobs=1)
    ours, theirs = (log_loss(y_test, m.fit(X_train, y_train).predict_proba(X_test)) for m in models)
    assert ours < theirs


@pytest.mark.parametrize("solver", ["dual", "dual_sgd", "entropic", "entropic_sgd"])
def test_gpu_fit_predicts_much_as_the_cpu_fit(solver):
    pytest.importorskip("cupy")
    X, y = loans(1500)
    settings = {"solver": solver, "n_estimators": 20, "early_stopping": True}
    cpu, gpu = (BuDROClassifier("group", device=d, **settings).fit(X, y) for d in ("cpu", "cuda"))
    assert np.abs(cpu.predict_proba(X) - gpu.predict_proba(X)).mean() < 0.03


def test_the_cap_keeps_an_adversary_with_free_moves_from_erasing_the_signal():
    X, y = loans(500)
    free_moves = FunctionTransformer(lambda X: np.zeros((len(X), 1)))
    capped, uncapped = (
        BuDROClassifier("group", fair_metric=free_moves, gain_cap=cap, plan_rate=0.5, **QUICK)
        .set_params(n_estimators=40)
        .fit(X, y)
        .score(*loans(2000, seed=1))
        for cap in ("auto", None)
    )
    assert uncapped < 0.75 and capped > 0.85


@pytest.mark.parametrize("estimator", [BuDROClassifier, BuDRORegressor])
@pytest.mark.parametrize("n_rows", [400, 12_000])
def test_what_was_chosen_makes_the_same_model_again(estimator, n_rows):
    X, y = loans(n_rows)
    y = y if estimator is BuDROClassifier else X["credit"] + y
    first = estimator("group", n_estimators=20).fit(X, y)
    names = "epsilon", "gain_cap", "learning_rate", "max_depth", "calibration"
    again = clone(first).set_params(**{name: getattr(first, f"{name}_") for name in names})
    assert again.fit(X, y).get_booster().save_raw() == first.get_booster().save_raw()


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_predictions_need_no_column_that_the_trees_do_not_read(container):
    X, y = loans()
    X = X.assign(twin=1 - X["group"])
    model = BuDROClassifier("group", **QUICK).fit(container(X), y)
    for absent in (["group"], ["twin"], ["group", "twin"]):
        given = container(X.drop(columns=absent))
        assert_array_equal(model.predict_proba(given), model.predict_proba(container(X)))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(container(X.drop(columns=["group", "credit"])))
    with pytest.raises(ValueError, match="feature names"):
        model.set_params(split_on_protected=True).fit(X, y).predict(X.drop(columns="group"))
