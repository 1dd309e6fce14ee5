"""Every call matches rows by position, and refuses pandas inputs whose indexes say otherwise."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import skrank as sk
from skrank import fairness, ranking, selection
from tests.test_common import FORMS, IN_USE, table

X, Y = table()
X, Y = FORMS["pandas"](X), pd.Series(Y)
ARGUMENTS = {
    "y": Y,
    "sample_weight": 1.0 + Y,
    "batch": pd.Series(np.arange(len(Y)) % 2),
    "groups": pd.Series(np.arange(len(Y)) % 2),
    "subgroups": Y,
    "covariates": X[["x1"]],
    "W": pd.DataFrame(np.ones((len(Y), 3))),
    "counts": X,
    "X_val": X,
    "y_val": Y,
}
ESTIMATORS = {name: each for name, (each, *_) in IN_USE.items()}
ESTIMATORS["ReweighingSampler"] = sk.ReweighingSampler(0)
IGNORE_Y = ("ConsensusNMF", "FairProjector", "LogNormalizer", "SampledNMF")
METHODS = "fit partial_fit fit_transform fit_predict fit_resample transform inverse_transform score"
CALLS = [
    (name, method, argument)
    for name, estimator in ESTIMATORS.items()
    for method in METHODS.split()
    if hasattr(estimator, method)
    for argument in inspect.signature(getattr(estimator, method)).parameters
    if argument not in ("X", "X_val", "H", "fit_params")
    and (argument, name) not in [("y", each) for each in IGNORE_Y]
]


def shuffled(values):
    return values.sample(frac=1, random_state=0)


@pytest.mark.parametrize(("name", "method", "argument"), CALLS)
def test_every_argument_of_every_estimator_must_be_aligned(name, method, argument):
    estimator = clone(ESTIMATORS[name])
    if not method.startswith("fit"):
        estimator.fit(X, Y)
    wanted = inspect.signature(getattr(estimator, method)).parameters
    given = {key: ARGUMENTS[key] for key in wanted if key in ("y", "X_val", "y_val")}
    with pytest.raises(ValueError, match="same index labels in a different order"):
        getattr(estimator, method)(X, **given | {argument: shuffled(ARGUMENTS[argument])})


@pytest.mark.parametrize(
    "call",
    [
        lambda model, y: selection.marker_curve(sk.RankCorrSelector(), X, y, sizes=[1]),
        lambda model, y: selection.marker_curve(sk.RankCorrSelector(), X, Y, sizes=[1], batch=y),
        lambda model, y: ranking.selection_stability(sk.RankCorrSelector(), X, y),
        lambda model, y: ranking.selection_stability(sk.RankCorrSelector(), X, Y, groups=y),
        lambda model, y: ranking.make_ndcg_scorer(None)(model, X, y),
        lambda model, y: fairness.make_gap_scorer(0)(model, X, Y, sample_weight=1 + y),
        lambda model, y: fairness.make_consistency_scorer([0])(model, X, y),
        lambda model, y: fairness.consistency_score(model, X, [0], sample_weight=1 + y),
        lambda model, y: fairness.group_gaps(Y, Y, sensitive_features={"a": y}),
        lambda model, y: fairness.reweighing_weights(y, sensitive_features=X["x0"]),
        lambda model, y: fairness.audit(model, X, y, 0),
    ],
)
def test_every_function_wants_its_rows_aligned(call):
    model = sk.BuDROClassifier(0, n_estimators=1, calibration=None).fit(X, Y)
    with pytest.raises(ValueError, match="same index labels in a different order"):
        call(model, shuffled(Y))


@pytest.mark.parametrize(
    "call",
    [
        lambda values: sk.RankCorrSelector(exclude=values > 5).fit(X, Y),
        lambda values: sk.InteractionSelector(column_groups=values).fit(X, Y),
        lambda values: sk.InteractionSelector(anchors=values > 5).fit(X, Y),
        lambda values: sk.RUVDebiaser(values == 0).fit(X, Y),
        lambda values: sk.BuDROClassifier(monotone_constraints=values % 2).fit(X, Y),
        lambda values: sk.SampledNMF(1, init="custom").fit(X, H=values.to_frame().T),
        lambda values: sk.SampledNMF(distribution="negative_binomial", dispersion=values).fit(X),
    ],
)
def test_values_by_column_must_be_aligned_too(call):
    with pytest.raises(ValueError, match="same index labels in a different order"):
        call(shuffled(pd.Series(range(7), X.columns)))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_index_of_other_labels_means_position(name):
    fitted = clone(ESTIMATORS[name]).fit(X.set_axis(X.index[::-1] + 5), Y)
    assert fitted.n_features_in_ == 7
