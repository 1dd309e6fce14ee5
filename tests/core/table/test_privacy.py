"""No fitted estimator holds anything that names a person."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

import skrank as sk

RAW_TABLES = {
    "BuDROClassifier": sk.BuDROClassifier("sex", n_estimators=3),
    "BuDRORegressor": sk.BuDRORegressor("sex", n_estimators=3),
    "FairProjector": sk.FairProjector("sex"),
    "InteractionFeatures": sk.InteractionFeatures(),
    "InteractionSelector": sk.InteractionSelector(),
    "ReweighingSampler": sk.ReweighingSampler("sex"),
    "RUVDebiaser": sk.RUVDebiaser("sex"),
    "ConsensusSelector": sk.ConsensusSelector(
        make_pipeline(make_column_transformer(("passthrough", ["pay"])), sk.RankCorrSelector()),
        cv=1,
    ),
}


def staff(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": rng.choice(["f", "m"], n), "pay": rng.normal(size=n)})
    X["job"] = rng.choice(["cook", "nurse"], n)
    X.index = [f"SECRET row {row}" for row in range(n)]
    return X, (X["pay"] + rng.normal(size=n) > 1).to_numpy()


IDENTIFIERS = {
    "unique": lambda n: [f"SECRET {row}" for row in range(n)],
    "category": lambda n: pd.Categorical([f"SECRET {row}" for row in range(n)]),
    "some return": lambda n: [f"SECRET {row // 8 if row < n / 10 else row}" for row in range(n)],
    "mostly blank": lambda n: [f"SECRET {row}" if row < 9 else "none" for row in range(n)],
    "three rows each": lambda n: [f"SECRET {row // 3 if n > 100 else row}" for row in range(n)],
    "frequent address": lambda n: [f"SECRET{row % 7}@example.org" for row in range(n)],
}


@pytest.mark.parametrize("n", [40, 600])
@pytest.mark.parametrize("identifier", IDENTIFIERS)
@pytest.mark.parametrize("name", sorted(set(RAW_TABLES) - {"ConsensusSelector"}))
def test_no_pickle_holds_an_identifier_whatever_the_weights_and_repeats(name, identifier, n):
    X, y = staff(n)
    X["who"] = IDENTIFIERS[identifier](n)
    estimator, repeats = clone(RAW_TABLES[name]), np.repeat(np.arange(n), np.where(y, 30, 1))
    if name.startswith("BuDRO") and identifier != "unique":  # Its folds come after the reading.
        estimator.set_params(learning_rate=0.3, max_depth=6, calibration="train")
    fits = [clone(estimator).fit(X, y), clone(estimator).fit(X.iloc[repeats], y[repeats])]
    if has_fit_parameter(estimator, "sample_weight"):
        for weights in (compute_sample_weight("balanced", y), np.full(n, 2000.0)):
            fits.append(clone(estimator).fit(X, y, sample_weight=weights))
    for fitted in fits:
        assert b"SECRET" not in pickle.dumps(fitted)


@pytest.mark.parametrize("name", [name for name in sk.__all__ if name[0].isupper()])
def test_no_estimator_holds_row_labels_or_query_names(name, tmp_path):
    X, y = staff(300)
    X["who"], y = IDENTIFIERS["unique"](300), pd.Series(y, X.index)
    if name == "RankAggregator":
        estimator, X = (
            sk.RankAggregator(query="who"),
            X[["pay", "who"]].assign(who=X["job"] + "SECRET"),
        )
    elif name in RAW_TABLES:
        estimator = clone(RAW_TABLES[name])
    else:
        estimator, X = getattr(sk, name)(), X[["pay"]].abs().assign(other=1.0)
    joblib.dump(estimator.fit(X, y), tmp_path / "model")
    assert b"SECRET" not in (tmp_path / "model").read_bytes()


def test_an_identifier_changes_no_prediction_and_is_reported_unused():
    X, y = staff(600)
    fitted = sk.BuDROClassifier("sex", n_estimators=10).fit(X.assign(who=X.index), y)
    assert fitted.feature_kinds_.tolist() == ["category", "number", "category", "unused"]
    expected = sk.BuDROClassifier("sex", n_estimators=10).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(fitted.predict_proba(X.assign(who=7)), expected, atol=1e-6)


@pytest.mark.parametrize("n_levels", [3, 200])
@pytest.mark.parametrize("others", [[], ["sex"], ["sex", "pay"]])
def test_a_real_category_is_kept_even_where_most_rows_are_equal(n_levels, others):
    X = staff(4000)[0][others].assign(town=[f"town {row % n_levels}" for row in range(4000)])
    assert len(sk.FairProjector().fit(X)._schema.levels[len(others)]) == n_levels


def test_weights_and_repeats_reveal_nobody_even_where_most_rows_are_equal():
    X = staff(100)[0][["sex", "job"]].assign(who=IDENTIFIERS["unique"](100))
    assert b"SECRET" not in pickle.dumps(sk.FairProjector("sex").fit(pd.concat([X] * 30)))
    X["who"] = IDENTIFIERS["mostly blank"](100)
    fitted = sk.FairProjector("sex").fit(X, sample_weight=np.where(np.arange(100) < 5, 30, 1))
    assert b"SECRET" not in pickle.dumps(fitted)


def test_a_table_of_frequencies_keeps_its_levels():
    X = pd.DataFrame({"town": ["a", "b", "c"]})
    fitted = sk.FairProjector().fit(X, sample_weight=[40, 50, 60])
    assert fitted.get_feature_names_out().tolist() == ["town_a", "town_b", "town_c"]
