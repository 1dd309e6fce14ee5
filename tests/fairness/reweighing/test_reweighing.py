import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from skrank.fairness import ReweighingSampler, reweighing_weights


def biased(n=2000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"sex": rng.integers(2, size=n), "race": rng.integers(3, size=n), "id": range(n)}
    )
    return X, (rng.random(n) < 0.15 + 0.3 * X["sex"] + 0.1 * X["race"]).astype(int)


@pytest.mark.parametrize("prior", [None, np.linspace(0, 3, 2000)])
def test_weights_make_label_and_group_independent_and_keep_both_margins(prior):
    X, y = biased()
    weights = reweighing_weights(y, sensitive_features=X[["sex", "race"]], sample_weight=prior)
    before, after = (
        pd.crosstab([X["sex"], X["race"]], y, w, aggfunc="sum").to_numpy()
        for w in (np.ones(len(y)) if prior is None else prior, weights)
    )
    assert_allclose(after, np.outer(before.sum(axis=1), before.sum(axis=0)) / before.sum())


def test_each_row_is_repeated_within_one_of_its_weight():
    X, y = biased()
    weights = reweighing_weights(y, sensitive_features=X[["sex", "race"]])
    X_new, y_new = ReweighingSampler(["sex", "race"], random_state=0).fit_resample(X, y)
    assert np.abs(np.bincount(X_new["id"], minlength=len(y)) - weights).max() < 1
    assert_allclose(
        y_new.groupby([X_new["sex"].values, X_new["race"].values]).mean(), y.mean(), atol=0.003
    )


@pytest.mark.parametrize(
    "container", [pl.from_pandas, np.array, sparse.coo_matrix, lambda X: X.values.tolist()]
)
def test_every_container_and_label_name_gives_the_same_rows(container):
    X, y = biased()
    expected = ReweighingSampler(0, random_state=0).fit_resample(X, y)[0]
    X_new, y_new = ReweighingSampler(0, random_state=0).fit_resample(
        container(X), np.array(["b", "a"])[y]
    )
    assert type(X_new) is type(container(X))
    assert_array_equal(X_new.toarray() if sparse.issparse(X_new) else np.asarray(X_new), expected)
    assert_array_equal(y_new == "a", y[expected["id"]])


def test_in_a_pipeline_the_sampler_removes_the_models_use_of_the_group():
    X, y = biased()
    X = X[["sex", "race"]]
    fair = make_pipeline(ReweighingSampler("sex", random_state=0), LogisticRegression()).fit(X, y)
    assert abs(fair[-1].coef_[0, 0]) < 0.1 < 1 < LogisticRegression().fit(X, y).coef_[0, 0]
    assert len(fair.predict(X[:7])) == 7


@pytest.mark.parametrize("dtype", [float, int])
def test_a_continuous_target_loses_its_gap_between_groups(dtype):
    X, _ = biased()
    pay = (1000 * (50 + 10 * X["sex"] + np.random.default_rng(1).normal(0, 10, 2000))).astype(dtype)
    weights = reweighing_weights(pay, sensitive_features=X["sex"])
    means = [np.average(pay, weights=weights * (X["sex"] == sex)) for sex in (0, 1)]
    assert np.ptp(means) < 600
    deciles = pd.qcut(pay, 10, labels=False)
    assert_allclose(weights, reweighing_weights(deciles, sensitive_features=X["sex"]))
    sampler = ReweighingSampler("sex", random_state=0)
    X_new, pay_new = sampler.fit_resample(X, pay)
    assert np.ptp(pay_new.groupby(X_new["sex"].to_numpy()).mean()) < 600
    assert len(sampler.target_cuts_) == 9


def test_many_numbered_classes_can_be_kept_apart():
    X, y = biased()[0], np.arange(2000) % 40
    expected = reweighing_weights(y.astype(str), sensitive_features=X["sex"])
    assert_allclose(reweighing_weights(pd.Categorical(y), sensitive_features=X["sex"]), expected)
    assert_allclose(
        reweighing_weights(y, sensitive_features=X["sex"], target_type="classes"), expected
    )
    with pytest.raises(ValueError, match="needs numbers"):
        reweighing_weights(["a", "b"], sensitive_features=[0, 1], target_type="continuous")
