"""BuDRORegressor beside XGBoost: its fit, its worst case and its time. About 5 minutes."""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from xgboost import XGBRegressor

from benchmarks import tables
from benchmarks.harness import Table
from skrank import BuDRORegressor, FairProjector
from skrank.fairness._transport.worst_case import worst_case_squared_error


def run():
    X, income = tables.gss()
    BuDRORegressor("gender", n_estimators=3).fit(X[:500], income[:500])  # Loads the kernels.
    rows = [
        *compare("GSS, log income", X, np.log(income), "gender", 10),
        *compare("Ames, price", *tables.ames(), "Neighborhood", 10),
        *compare("GSS, 250,000 rows", *enlarged(X, np.log(income), 250_000), "gender", 1),
    ]
    found = pd.DataFrame(rows).groupby(["Table", "Method"], sort=False, as_index=False).mean()
    found["Fit time"] /= found.groupby("Table")["Fit time"].transform("first")
    yield Table(
        "BuDRORegressor",
        "Means over ten splits with a fifth held out, and one split of the large table, whose "
        "rows are resampled and jittered. Both have their defaults. Gender is protected in the "
        "GSS, and the neighbourhood in Ames. The worst case is R² after an exact adversary has "
        "moved test rows, 4,000 at most, by a mean squared fair distance of 0.1. Fit time is CPU "
        "time on one thread, as a multiple of XGBoost's.",
        found.round(3).round({"Fit time": 1}),
    )


def enlarged(X, y, n_rows):
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(X), size=n_rows)
    X, y = X.iloc[drawn].reset_index(drop=True), y.iloc[drawn].reset_index(drop=True)
    numbers = X.select_dtypes("number")
    X[numbers.columns] = numbers + rng.normal(0, 0.2 * numbers.std(), numbers.shape)
    return X, y + rng.normal(0, 0.2 * y.std(), n_rows)


def compare(name, X, y, protected, n_splits):
    for X_train, X_test, y_train, y_test in tables.splits(X, y, n_splits):
        X_test, y_test = X_test[:4000], y_test[:4000].to_numpy(float)
        points = FairProjector(protected).fit(X_train).transform(X_test)
        for method, model, dropped in (
            ("XGBoost, column dropped", XGBRegressor(enable_categorical=True, n_jobs=1), protected),
            ("BuDRO", BuDRORegressor(protected, n_jobs=1), []),
        ):
            start = time.process_time()
            model.fit(X_train.drop(columns=dropped), y_train)
            seconds = time.process_time() - start
            predicted = model.predict(X_test.drop(columns=dropped)).astype(float)
            worst = worst_case_squared_error(points, predicted, y_test, np.ones(len(y_test)), [0.1])
            yield {
                "Table": name,
                "Method": method,
                "R²": r2_score(y_test, predicted),
                "Worst case": 1 - worst[0] / y_test.var(),
                "Fit time": seconds,
            }
