"""BuDRO's time and memory beside XGBoost's, one thread each. About 4 minutes."""

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.harness import Table, measure
from skrank import BuDROClassifier, FairProjector
from skrank.datasets import fetch_adult

PROTECTED = ["sex", "race"]
METHOD = (
    "One thread each. Both have their defaults, with 100 rounds, and XGBoost reads "
    "categories natively. Prediction is predict_proba on the training table. Memory is the peak "
    "above what was held before the fit."
)


def run():
    X, y = tables.adult()
    BuDROClassifier(PROTECTED, n_estimators=2).fit(X[:200], y[:200])
    X_train, X_test, y_train, y_test = next(tables.splits(X, y))
    for title, cases in [
        ("BuDRO on Adult, by container", containers(X_train, y_train)),
        ("BuDRO by rows, on Adult's rows resampled and jittered", sizes(X, y)),
        ("BuDRO on wide tables and many categories", shapes(X_train, y_train)),
    ]:
        yield Table(title, METHOD, pd.DataFrame([compare(*case) for case in cases]))
    yield solvers(X_train, X_test, y_train, y_test)
    yield projector(X, y)


def compare(name, X, y, protected):
    ours = measure(lambda: BuDROClassifier(protected, n_jobs=1).fit(X, y), budget=4)
    theirs = measure(lambda: XGBClassifier(enable_categorical=True, n_jobs=1).fit(X, y))
    predict = [
        measure(lambda fit=fit: fit.result.predict_proba(X)).seconds for fit in (ours, theirs)
    ]
    return {
        "Table": f"{name}, {X.shape[0]:,} × {X.shape[1]:,}",
        "Fit, s": ours.seconds,
        "XGBoost, s": theirs.seconds,
        "Fit ÷ XGBoost": round(ours.seconds / theirs.seconds, 1),
        "Predict ÷ XGBoost": round(predict[0] / predict[1], 2),
        "MB": round(ours.extra_mb),
        "XGBoost, MB": round(theirs.extra_mb),
    }


def containers(X, y):
    encoded = tables.encoded(X)
    positions = encoded.columns.get_indexer(PROTECTED)
    X_raw, _, y_raw, _ = next(tables.splits(*fetch_adult(return_X_y=True)))
    yield "pandas", X, y, PROTECTED
    yield "pandas, all columns and missing values", X_raw, y_raw, PROTECTED
    yield "polars, one-hot", pl.from_pandas(encoded), y, PROTECTED
    yield "array, one-hot", encoded.to_numpy(), y, positions
    yield "CSR, one-hot", sparse.csr_matrix(encoded), y, positions


def resampled(X, y, n_rows):
    """Jitter makes every row distinct, so that merging duplicates saves nothing."""
    rng = np.random.default_rng(0)
    rows = rng.integers(len(X), size=n_rows)
    X = X.iloc[rows].reset_index(drop=True)
    jittered = {name: X[name] + rng.normal(0, 2, n_rows) for name in ("age", "hours_per_week")}
    return X.assign(**jittered), y.to_numpy()[rows]


def sizes(X, y):
    for n_rows in (150, 1000, 10_000, 100_000, 1_000_000):
        yield "pandas", *resampled(X, y, n_rows), PROTECTED


def shapes(X, y):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(20_000, 500)).astype(np.float32)
    yield "array", wide, wide[:, :10].sum(axis=1) + rng.logistic(size=len(wide)) > 0, 0
    words = sparse.random(10_000, 20_000, density=0.003, format="csr", random_state=rng)
    yield "CSR", words, words @ rng.normal(size=words.shape[1]) > 0, 0
    towns = pd.Categorical([f"town {i}" for i in rng.integers(10_000, size=len(X))])
    yield "Adult and 10,000 towns", X.assign(town=towns), y, PROTECTED


def solvers(X_train, X_test, y_train, y_test):
    rows = []
    for solver in ("dual", "dual_sgd", "entropic", "entropic_sgd"):
        model = BuDROClassifier(PROTECTED, solver=solver, class_weight="balanced", n_jobs=1)
        seconds = measure(lambda model=model: model.fit(X_train, y_train), repeats=1).seconds
        rows.append([solver, seconds, balanced_accuracy_score(y_test, model.predict(X_test))])
    return Table(
        "BuDRO's solvers",
        "A fit on one split of Adult, on one thread, with balanced classes and other defaults.",
        pd.DataFrame(rows, columns=["Solver", "Fit, s", "Balanced accuracy"]),
    )


def projector(X, y):
    encoder = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
        sparse_threshold=0,
    )
    rows = []
    for n_rows in (1000, 100_000, 1_000_000):
        table, _ = resampled(X, y, n_rows)
        ours, theirs = (
            measure(lambda step=step, table=table: step.fit_transform(table)).seconds
            for step in (FairProjector(PROTECTED), encoder)
        )
        rows.append([f"{n_rows:,}", ours, theirs, round(ours / theirs, 1)])
    return Table(
        "FairProjector",
        "fit_transform on one thread. scikit-learn only scales and one-hot encodes the table.",
        pd.DataFrame(rows, columns=["Rows", "FairProjector, s", "ColumnTransformer, s", "Ratio"]),
    )
