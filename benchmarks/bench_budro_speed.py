"""BuDRO's default fit beside XGBoost's, by the table's size and shape. About 2.5 minutes.

The suite `interfaces` has its containers, solvers and options.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.harness import Table, measure
from skrank import BuDROClassifier

PROTECTED = ["sex", "race"]


def resampled(X, y, n_rows):
    """Jitter makes every row distinct, so that merging duplicates saves nothing."""
    rng = np.random.default_rng(0)
    rows = rng.integers(len(X), size=n_rows)
    X = X.iloc[rows].reset_index(drop=True)
    jittered = {name: X[name] + rng.normal(0, 2, n_rows) for name in ("age", "hours_per_week")}
    return X.assign(**jittered), y.to_numpy()[rows]


def cases(X, y):
    yield "Adult", X, y, PROTECTED
    for n_rows in (150, 10_000, 300_000):
        yield "Adult, resampled and jittered", *resampled(X, y, n_rows), PROTECTED
    rng = np.random.default_rng(0)
    towns = pd.Categorical([f"town {i}" for i in rng.integers(3000, size=20_000)])
    yield "Adult and 3,000 towns", X[:20_000].assign(town=towns), y[:20_000], PROTECTED
    wide = rng.normal(size=(4000, 200)).astype(np.float32)
    yield "Normal values", wide, wide[:, :10].sum(axis=1) + rng.logistic(size=len(wide)) > 0, 0
    words = sparse.random(2000, 3000, density=0.005, format="csr", random_state=rng)
    yield "CSR", words, words @ rng.normal(size=words.shape[1]) > 0, 0


def compare(name, X, y, protected):
    fit = partial(measure, repeats=2, budget=1)
    ours = fit(partial(BuDROClassifier(protected, n_jobs=1).fit, X, y))
    booster = partial(XGBClassifier, enable_categorical=True, n_jobs=1)
    default = fit(partial(booster().fit, X, y))
    pace = {"learning_rate": ours.result.learning_rate_, "max_depth": ours.result.max_depth_}
    alike = booster(**pace).fit(X, y)
    predict = [measure(partial(each.predict_proba, X)).seconds for each in (ours.result, alike)]
    return {
        "Table": f"{name}, {X.shape[0]:,} × {X.shape[1]:,}",
        "Fit, s": ours.seconds,
        "XGBoost, s": default.seconds,
        "Fit ÷ XGBoost": round(ours.seconds / default.seconds, 1),
        "Predict ÷ XGBoost": round(predict[0] / predict[1], 2),
        "MB": round(ours.extra_mb),
        "XGBoost, MB": round(default.extra_mb),
    }


def run():
    X, y = tables.adult()
    BuDROClassifier(PROTECTED, n_estimators=2).fit(X[:200], y[:200])  # Loads the kernels.
    yield Table(
        "BuDRO's default fit beside XGBoost's",
        "One thread and 100 rounds each, on the same input. BuDRO's fit is whole: its search for a "
        "rate and a depth, and its calibration, are in it. XGBoost's is one fit with its defaults. "
        "Prediction is `predict_proba` on the training table, beside XGBoost at BuDRO's rate and "
        "depth. Memory is the peak above what was held before the fit.",
        pd.DataFrame([compare(*case) for case in cases(X, y)]),
    )
