"""RUVDebiaser beside one XGBoost fit and fairlearn's CorrelationRemover, on one thread."""

import pickle
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
from fairlearn.preprocessing import CorrelationRemover
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from benchmarks.bench_ruv_quality import load
from benchmarks.harness import Table, measure
from skrank.fairness import RUVDebiaser


def simulate(n_rows, n_columns):
    """The first column is a protected dummy. The others depend on it, and half are counts."""
    rng = np.random.default_rng(0)
    group, y = rng.integers(2, size=(2, n_rows))
    X = rng.normal(rng.normal(0.5 * (group + y))[:, None], size=(n_rows, n_columns))
    X[:, ::2] = np.floor(np.exp(X[:, ::2] / 2))
    X[:, 0] = group
    return X, y


def with_levels(n_rows, n_levels):
    """Ten numbers, a town whose shares differ by group, and its county."""
    X, y = simulate(n_rows, 11)
    town = (np.random.default_rng(0).random(n_rows) ** (1 + X[:, 0]) * n_levels).astype(int)
    places = {"town": town, "county": town // 100}
    named = {key: pd.Categorical(f"{key} " + pd.Series(x).astype(str)) for key, x in places.items()}
    return pd.DataFrame(X).add_prefix("x").assign(**named), y


def booster():
    return XGBClassifier(enable_categorical=True, max_cat_to_onehot=4, n_jobs=1)


def debias(X, y, protected=0, **options):
    out = RUVDebiaser(protected, **options).fit_transform(X, y)
    return out.sum().compute(scheduler="synchronous") if isinstance(out, da.Array) else None


def adult_table():
    X, y, column = load("Adult")
    text = X.astype(dict.fromkeys(X.select_dtypes("category"), object))
    fitted = RUVDebiaser(column).fit(X, y)
    calls = {
        "fit_transform, pandas categories": partial(debias, X, y, column),
        "fit_transform, pandas text": partial(debias, text, y, column),
        "fit_transform, polars": partial(debias, pl.from_pandas(text), y, column),
        "fit_transform, sex and race": partial(debias, X, y, [column, "race"]),
        "fit of a Pipeline with XGBoost": partial(
            make_pipeline(RUVDebiaser(column), booster()).fit, X, y
        ),
        "transform": partial(fitted.transform, X),
        "transform, one row": partial(fitted.transform, X[:1]),
    }
    peer = measure(partial(booster().fit, X, y)).seconds
    seconds = np.array([measure(call).seconds for call in calls.values()])
    return Table(
        "RUVDebiaser on Adult",
        "All 48,842 rows and 14 columns as they come, beside a default XGBoost fit on them.",
        pd.DataFrame(
            {"Call": list(calls), "Seconds": seconds, "XGBoost fits": (seconds / peer).round(2)}
        ),
    )


def size_table():
    cases = {
        "150 × 14": partial(simulate, 150, 14),
        "10,000 × 14": partial(simulate, 10_000, 14),
        "100,000 × 14": partial(simulate, 100_000, 14),
        "300,000 × 14": partial(simulate, 300_000, 14),
        "1,000,000 × 14": partial(simulate, 1_000_000, 14),
        "20,000 × 500": partial(simulate, 20_000, 500),
        "200,000 × 13, with 10,000 levels": partial(with_levels, 200_000, 10_000),
    }
    rows = []
    for name, make in cases.items():
        X, y = make()
        fit = measure(partial(RUVDebiaser(0).fit, X, y), budget=1)
        transform = measure(lambda X=X, ruv=fit.result: ruv.transform(X).shape, budget=1)
        peer = measure(partial(booster().fit, X, y), budget=1)
        ratio = round((fit.seconds + transform.seconds) / peer.seconds, 2)
        size = round(len(pickle.dumps(fit.result)) / 2**20, 1)
        rows.append([name, fit.seconds, transform.seconds, ratio, round(fit.extra_mb), size])
    columns = ["Table", "Fit, s", "Transform, s", "XGBoost fits", "Fit's MB", "Model's MB"]
    return Table(
        "RUVDebiaser by size",
        "Correlated columns that all depend on the group; half are counts. Fit and transform "
        "together are compared with a default XGBoost fit. Memory is the peak beyond the input.",
        pd.DataFrame(rows, columns=columns),
    )


def container_table(n_rows=1_000_000):
    X, y = simulate(n_rows, 14)
    peer = measure(lambda: CorrelationRemover(sensitive_feature_ids=[0]).fit_transform(X).shape)
    inputs = {
        "array": X,
        "pandas": pd.DataFrame(np.asfortranarray(X)),
        "polars": pl.DataFrame(X),
        "Dask array": da.from_array(X, chunks=(100_000, -1), name=False),
    }
    rows = []
    for keep_levels in True, False:
        for name, given in inputs.items():
            with dask.config.set(scheduler="synchronous"):
                ours = measure(partial(debias, given, y, keep_levels=keep_levels))
            ratio = round(ours.seconds / peer.seconds, 2)
            rows.append([keep_levels, name, ours.seconds, ratio, round(ours.extra_mb)])
    return Table(
        "RUVDebiaser beside fairlearn's CorrelationRemover",
        f"`fit_transform` on {n_rows:,} rows and 14 columns. The peer gets the array, and peaks at "
        f"{peer.extra_mb:.0f} MB. It does the work of `keep_levels=False`. The Dask output is "
        "summed, not stored.",
        pd.DataFrame(rows, columns=["keep_levels", "Input", "Seconds", "Times the peer's", "MB"]),
    )


def run():
    for keep_levels in True, False:  # Loads the kernels.
        debias(*simulate(2000, 5), keep_levels=keep_levels)
    yield adult_table()
    yield size_table()
    yield container_table()
