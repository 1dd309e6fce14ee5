import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import (
    balanced_accuracy_score,
    log_loss,
    precision_score,
    r2_score,
    roc_auc_score,
)
from sklearn.preprocessing import FunctionTransformer

from skrank.fairness import audit, consistency_score, group_gaps
from tests.fairness.audit.cases import applicants


def numeric(n=30):
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.integers(2, size=n), rng.normal(size=(n, 2))])
    y = (X.sum(axis=1) + rng.normal(size=n) > 0.5).astype(int)
    return LogisticRegression().fit(X, y), X, y


def test_the_report_agrees_with_the_separate_measures():
    model, X, y = applicants()
    report = audit(model, X, y, ["sex", "age"], bins={"age": [40]}, vary={"test": [0, 0.5]})
    predicted = model.predict(X)
    both = group_gaps(y, predicted, sensitive_features={"sex": X["sex"], "old": X["age"] >= 40})
    assert_allclose(report.gaps.loc["sex & age", ["max", "rms"]], [both.max, both.rms])
    assert_allclose(report.rates.loc["sex & age"][list(both.by_group)], both.by_group)
    assert report.consistency["sex"] == consistency_score(model, X, ["sex"]) < 1
    assert report.consistency["test"] == consistency_score(model, X, {"test": [0, 0.5]})
    at_rest = [
        log_loss(y, model.predict_proba(X)),
        model.score(X, y),
        balanced_accuracy_score(y, predicted),
    ]
    assert_allclose(report.worst_case.loc[0], at_rest)


def test_the_worst_case_is_the_optimum_of_the_linear_program():
    model, X, y = numeric()
    report = audit(model, X, y, 0, fair_metric=FunctionTransformer(), budgets=[0.2])
    n = len(y)

    def optimum(loss):  # Entry (i, j) is the mass that row i sends to row j.
        return -optimize.linprog(
            -loss[:, y].T.ravel(),
            A_ub=cdist(X, X, "sqeuclidean").reshape(1, -1),
            b_ub=[0.2],
            A_eq=np.kron(np.eye(n), np.ones(n)),
            b_eq=np.full(n, 1 / n),
        ).fun

    errors = 1.0 * (model.predict(X)[:, None] != [0, 1])
    expected = [optimum(-model.predict_log_proba(X)), 1 - optimum(errors)]
    assert_allclose(report.worst_case.loc[0.2, ["robust_loss", "accuracy"]], expected, rtol=1e-6)


def test_the_first_pair_is_the_closest_with_different_predictions():
    model, X, y = numeric(200)
    pairs = audit(model, X, y, 0, fair_metric=FunctionTransformer()).pairs
    predicted = model.predict(X)
    assert pairs["distance"][0] == pytest.approx(cdist(X[predicted == 0], X[predicted == 1]).min())
    assert (predicted[pairs["first"]] != predicted[pairs["second"]]).all()
    assert len({*pairs["first"], *pairs["second"]}) == 10


def test_a_model_that_reads_a_copy_of_the_protected_column_is_caught():
    _, X, y = applicants()
    X = X.assign(is_male=X["sex"] == "m")
    model = SimpleNamespace(predict=lambda X: np.where(X["is_male"], "hire", "decline"))
    assert audit(model, X, y, "sex").consistency["sex"] == 0


def test_containers_give_the_same_report():
    model, X, y = applicants()
    assert repr(audit(model, pl.from_pandas(X), pl.Series(y), "sex")) == repr(
        audit(model, X, y, "sex")
    )
    model, X, y = numeric(100)
    assert repr(audit(model, sparse.csr_array(X), y, 0)) == repr(audit(model, X, y, 0))


def test_several_classes_and_no_probabilities_are_audited():
    _, X, _ = numeric(300)
    y = np.digitize(X[:, 1], [-0.5, 0.5])
    report = audit(RidgeClassifier().fit(X, y), X, y, 0)
    assert {"recall[0]", "recall[2]_high"} <= set(report.rates)
    scores, rows = RidgeClassifier().fit(X, y).decision_function(X), X[:, 0] == 1
    assert report.rates["auc[2]"].iloc[1] == roc_auc_score(y[rows] == 2, scores[rows, 2])
    assert report.worst_case["robust_loss"].isna().all() and report.calibration.empty
    assert report.worst_case["accuracy"].is_monotonic_decreasing


def test_a_constant_model_has_no_pairs_and_an_empty_group_is_undefined():
    _, X, y = numeric()
    report = audit(SimpleNamespace(predict=lambda X: np.zeros(len(X))), X, y * X[:, 0], 0)
    assert report.pairs.empty
    assert report.gaps[["max", "max_low", "impact_ratio"]].isna().all(axis=None)
    assert "undefined" in repr(report)


def test_users_text_stays_text_in_a_notebook_and_in_a_terminal():
    model, X, y = applicants(sexes=("<script>alert(1)</script>", "\x1b[2J"))
    renamed = SimpleNamespace(
        predict=lambda X: model.predict(X.set_axis(["sex", "age", "test"], axis=1))
    )
    X = X.set_axis(["<img src=x>", "<i>", "test"], axis=1).rename(index="<u>{}".format)
    report = audit(renamed, X, y, 0)
    html = report._repr_html_()
    assert "&lt;script&gt;" in html
    assert not any(tag in html for tag in ("<script", "<img", "<i>", "<u>"))
    assert "\x1b" not in repr(report)


def test_an_identifier_as_the_protected_column_is_refused():
    X = pd.DataFrame({"name": [f"no. {i}" for i in range(3000)], "x": 1.0})
    model = SimpleNamespace(predict=lambda X: np.zeros(len(X)))
    with pytest.raises(ValueError, match="3,000 groups"):
        audit(model, X, np.arange(3000) % 2, "name")


def test_a_near_copy_and_the_rest_of_a_one_hot_block_are_varied_too():
    rng = np.random.default_rng(0)
    sex, race = rng.choice(["f", "m"], 1000), rng.choice(["a", "b", "c"], 1000)
    X = pd.get_dummies(pd.DataFrame({"race": race})).assign(sex=sex, gender=sex, x=rng.random(1000))
    X.loc[0, "gender"] = "f" if sex[0] == "m" else "m"
    for column, reads in (("sex", lambda X: X["gender"] == "m"), ("race_a", lambda X: X["race_c"])):
        model = SimpleNamespace(
            predict=lambda X, reads=reads: (reads(X) & (X["x"] > 0.3)).to_numpy()
        )
        report = audit(model, X, model.predict(X), column)
        assert report.consistency[column] == pytest.approx((X["x"] <= 0.3).mean())
        assert f"{report.copies.index[0]} repeats {column}" in repr(report)
        alone = audit(model, X, model.predict(X), column, protect_copies=False)
        assert alone.consistency[column] == 1 and alone.copies.empty


def test_weighted_measures_of_each_group_match_scikit_learn():
    model, X, y = applicants()
    weights = np.random.default_rng(2).integers(0, 4, len(y))
    report = audit(model, X, y, "sex", sample_weight=weights, pos_label="decline")
    is_true, probability = y == "decline", model.predict_proba(X)[:, 0]
    for sex in "fm":
        own = weights * (X["sex"] == sex)
        expected = {
            "base_rate": np.average(is_true, weights=own),
            "precision": precision_score(is_true, probability > 0.5, sample_weight=own),
            "auc": roc_auc_score(is_true, probability, sample_weight=own),
            "calibration": np.average(probability - is_true, weights=own),
        }
        assert_allclose(report.rates.loc[("sex", sex), list(expected)], list(expected.values()))
    gaps = group_gaps(
        y, model.predict(X), sensitive_features=X["sex"], sample_weight=weights, pos_label="decline"
    )
    for name in ("max", "rms", "equal_opportunity", "selection_gap", "impact_ratio"):
        assert report.gaps.loc["sex", name] == pytest.approx(getattr(gaps, name))
    assert report.consistency["sex"] == pytest.approx(
        consistency_score(model, X, "sex", sample_weight=weights)
    )
    assert report.worst_case["accuracy"][0] == pytest.approx(
        model.score(X, y, sample_weight=weights)
    )
    predicted = model.predict(X)  # Pairs are positions in all of X, with its rows of no weight.
    assert (predicted[report.pairs["first"]] == report.pairs["first_prediction"]).all()
    assert weights[report.pairs[["first", "second"]]].all()


def test_calibration_curves_match_scikit_learn():
    model, X, y = applicants(1200)
    rows = X["sex"] == "m"
    expected = calibration_curve(
        y[rows] == "hire", model.predict_proba(X[rows])[:, 1], n_bins=10, strategy="quantile"
    )
    curve = audit(model, X, y, "sex").calibration.xs("m", level="group")
    assert_allclose(curve[["observed", "predicted"]].T, expected, atol=0.02)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.array, sparse.csr_array])
def test_an_attribute_held_apart_gives_the_findings_of_one_that_is_ignored(container):
    _, X, y = numeric(300)
    X = pd.DataFrame(X + np.outer(X[:, 0], [0, 1, 0]), columns=["male", "a", "b"])
    fitted = LogisticRegression().fit(X.to_numpy()[:, 1:], y)

    def predict(X):
        return fitted.predict((X.toarray() if sparse.issparse(X) else np.asarray(X))[:, -2:])

    model = SimpleNamespace(predict=predict)
    inside = audit(model, X, y, "male")
    apart = audit(model, container(X[["a", "b"]]), y, sensitive_features=X["male"])
    for name in ("rates", "gaps", "worst_case"):
        assert_allclose(getattr(apart, name), getattr(inside, name), atol=1e-6)
    assert apart.consistency.empty and apart.held_apart == ("male",)


def test_a_copy_in_x_of_an_attribute_held_apart_is_found_and_varied():
    model, X, y = applicants()
    apart = {"gender": X["sex"].map({"f": "woman", "m": "man"}), "years": X["age"]}
    report = audit(model, X, y, sensitive_features=apart, bins={"years": [40]})
    assert report.copies["copy_of"].to_dict() == {"sex": "gender", "age": "years"}
    assert report.consistency["gender"] == consistency_score(model, X, "sex") < 1
    assert report.bins == {"years": [40]}


@pytest.mark.parametrize("argument", ["sensitive_features", "sample_weight"])
def test_attributes_and_weights_must_be_aligned(argument):
    model, X, y = applicants()
    with pytest.raises(ValueError, match="different order"):
        audit(model, X, y, "sex", **{argument: X["age"].sample(frac=1, random_state=0)})


def test_an_audit_without_an_attribute_says_how_to_give_one():
    with pytest.raises(ValueError, match=r"protected.*sensitive_features"):
        audit(*applicants())


def test_a_regressor_of_whole_prices_is_audited_in_its_units():
    _, X, _ = numeric(300)
    y = (X @ [5000, 3000, 0] + np.random.default_rng(3).normal(50_000, 1000, 300)).astype(int)
    model = LinearRegression().fit(X, y)
    report, predicted = audit(model, X, y, 0, limits={"demographic_parity": 1000}), model.predict(X)
    gap = np.ptp(pd.Series(predicted).groupby(X[:, 0]).mean())
    assert_allclose(report.gaps.loc["x0", ["max", "selection_gap"]], gap)
    assert_allclose([report.r2, report.worst_case["r2"][0]], r2_score(y, predicted))
    assert_allclose(report.shifts.loc["x0"], model.coef_[0])
    assert report.worst_case["rmse"].is_monotonic_increasing
    apart = report.pairs["second_prediction"] - report.pairs["first_prediction"]
    assert len(apart) == 5 and (apart > predicted.std() / 2).all()
    assert report.verdicts["verdict"].tolist() == ["not met"] and report.defect is None
    assert "Gap in mean prediction" in repr(report)
    assert "predicting the mean" in audit(model, X, y[::-1], 0).defect
    with pytest.raises(ValueError, match="needs classes"):
        audit(model, X, y, 0, limits={"impact_ratio": 0.8})


def test_proxies_are_ranked_by_their_true_auc_and_noise_scores_chance():
    rng = np.random.default_rng(0)
    male = rng.integers(2, size=3000)
    X = pd.DataFrame(
        {
            "postcode": rng.integers(400, size=3000).astype(str),
            "weak": rng.normal(0.5 * male),
            "height": rng.normal(2 * male),
            "spread": rng.normal(0, 1 + 2 * male),
        }
    )
    model = SimpleNamespace(predict=lambda X: X["weak"].to_numpy() > 0)
    report = audit(model, X, X["weak"] > 0.1, sensitive_features=male, n_pairs=0, budgets=[0])
    aucs = report.proxies.loc["group", "auc"]
    assert aucs.index.tolist() == ["height", "spread", "weak", "postcode"]
    best = [roc_auc_score(male, each) for each in (X["height"], X["spread"].abs(), X["weak"])]
    assert_allclose(aucs, [*best, 0.5], atol=0.025)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_pairs_name_nobody_and_no_attribute_that_the_model_ignores(container):
    _, X, y = applicants()
    numbers = 770_000 + np.random.default_rng(0).permutation(len(X))
    X = X.assign(
        email=[f"p{i}@example.org" for i in numbers],
        name=[f"person {i}" for i in numbers],
        account=numbers,
        household_id=numbers // 40,
        city=np.where(np.arange(len(X)) % 4, "Leeds", [f"hamlet {i}" for i in numbers]),
    ).set_axis([f"row {i}" for i in numbers])
    metric = FunctionTransformer(lambda X: np.column_stack([X["test"], X["age"] / 2]))

    def pairs(rule):
        model = SimpleNamespace(predict=lambda X: np.where(rule(X), "hire", "decline"))
        report = audit(model, container(X), y, "sex", fair_metric=metric, n_pairs=50)
        text = repr(report) + report._repr_html_()
        assert not re.search(r"(?<![.\d])(77\d{4}|192\d\d)|@example|person \d|hamlet", text)
        return " ".join(report.pairs["differences"])

    blind = pairs(lambda X: X["test"] > 0)
    assert "age: " in blind and "(rare)" in blind
    assert not any(name in blind for name in ("sex", "email", "name", "account", "household"))
    assert "sex: f -> m" in pairs(lambda X: X["sex"] == "m")
    assert "account differs" in pairs(lambda X: X["account"] > 770_200)


@pytest.mark.parametrize("coding", [("No", "Yes"), (1, 2), (-0.7, 1.4)])
def test_a_one_hot_block_is_varied_in_any_coding(coding):
    rng = np.random.default_rng(0)
    X = pd.get_dummies(pd.DataFrame({"race": rng.choice(["a", "b", "c"], 1000)}))
    X = X.map(lambda is_set: coding[is_set]).assign(x=rng.random(1000))
    model = SimpleNamespace(
        predict=lambda X: ((X["race_c"] == coding[1]) & (X["x"] > 0.3)).to_numpy()
    )
    report = audit(model, X, model.predict(X), "race_a")
    assert report.consistency["race_a"] == pytest.approx((X["x"] <= 0.3).mean())


def test_in_a_narrow_table_only_people_who_are_alike_count_as_similar():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=900)
    X = rng.normal(size=(900, 2)) + np.eye(3)[group, :2]  # Two directions predict the group.
    y = X.sum(axis=1) > 0.7
    report = audit(LogisticRegression().fit(X, y), X, y, sensitive_features=group.astype(str))
    apart = (X[report.pairs["first"]] - X[report.pairs["second"]]) / X.std(axis=0)
    assert_allclose(report.pairs["distance"], np.linalg.norm(apart, axis=1), rtol=1e-4)
    assert report.pairs["distance"].max() < 0.2
    assert report.worst_case["accuracy"][0.0] == pytest.approx(report.accuracy)
