from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from skrank.fairness import audit, consistency_score, group_gaps
from skrank.fairness._attributes.groups import read_groups
from skrank.fairness._audit.intervals import rates_and_gaps
from skrank.fairness._measures.outcomes import read_outcomes


def applicants(n=400, sexes=("f", "m")):
    rng = np.random.default_rng(0)
    male = rng.integers(2, size=n)
    X = pd.DataFrame(
        {"sex": np.array(sexes)[male], "age": rng.integers(18, 70, n), "test": rng.normal(size=n)}
    )
    y = np.where(X["test"] + male + rng.normal(size=n) > 0.8, "hire", "decline")
    encode = make_column_transformer((OneHotEncoder(), [0]), ("passthrough", [1, 2]))
    return make_pipeline(encode, LogisticRegression(solver="newton-cholesky")).fit(X, y), X, y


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


@pytest.mark.parametrize("true_gap", [0, 0.2])
def test_intervals_cover_the_true_gap_and_rate_without_being_vacuous(true_gap):
    rng = np.random.RandomState(0)
    group, truth = np.repeat([0, 1], 200), np.tile([0, 1], 200)
    covered, widths = [], []
    for _ in range(100):
        is_right = rng.random_sample(400) < 0.8 - true_gap * group * truth
        outcomes = read_outcomes(truth, np.where(is_right, truth, 1 - truth))
        rates, gaps = rates_and_gaps(read_groups(group, 400), outcomes, 1, 0.9, rng)
        low, high = rates.loc[0, ["tpr_low", "tpr_high"]]
        covered.append([gaps["max_low"] <= true_gap <= gaps["max_high"], low <= 0.8 <= high])
        widths.append([gaps["max_high"] - gaps["max"], high - low])
    assert (np.mean(covered, axis=0) >= 0.84).all()
    assert (np.mean(widths, axis=0) < 0.14).all()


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
    assert report.worst_case["robust_loss"].isna().all()
    assert report.worst_case["accuracy"].is_monotonic_decreasing


def test_a_constant_model_has_no_pairs_and_an_empty_group_is_undefined():
    _, X, y = numeric()
    report = audit(SimpleNamespace(predict=lambda X: np.zeros(len(X))), X, y * X[:, 0], 0)
    assert report.pairs.empty
    assert report.gaps.isna().all(axis=None)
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
