"""RUV, the measures and the audit beside their peers, on one thread."""

from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from fairlearn.preprocessing import CorrelationRemover
from sklearn.feature_selection import SelectKBest
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.harness import Table, measure
from skrank.fairness import (
    ReweighingSampler,
    RUVDebiaser,
    audit,
    consistency_score,
    group_gaps,
    reweighing_weights,
)


def simulate(n_rows, n_columns, discrete=False):
    """The first column is a protected dummy, on which all the others depend."""
    rng = np.random.default_rng(0)
    group, y = rng.integers(2, size=(2, n_rows))
    shape = n_rows, n_columns
    X = (
        rng.poisson(2.0 + group[:, None], shape).astype(float)
        if discrete
        else rng.normal(group[:, None], size=shape)
    )
    X[:, 0] = group
    return X, y


def debias(X, y):
    out = RUVDebiaser(0).fit_transform(X, y)
    return out.sum().compute() if isinstance(out, da.Array) else None


def ruv_table(n_rows):
    debias(*simulate(1000, 5, discrete=True))
    containers = {
        "array": lambda X: X,
        "pandas": lambda X: pd.DataFrame(np.asfortranarray(X)),
        "polars": pl.DataFrame,
        "float32 array": lambda X: X.astype(np.float32),
        "Dask array": lambda X: da.from_array(X, chunks=(50_000, -1), name=False),
    }
    cases = [(n_rows // 10, "continuous", "array"), (n_rows, "counts", "array")]
    rows = []
    for size, values, container in [*cases, *((n_rows, "continuous", name) for name in containers)]:
        X, y = simulate(size, 100, values == "counts")
        if container == "array":
            peer = measure(
                lambda X=X: CorrelationRemover(sensitive_feature_ids=[0]).fit_transform(X).shape
            )
        X = containers[container](X)
        with dask.config.set(scheduler="synchronous"):
            ours = measure(partial(debias, X, y))
        rows.append(
            [
                f"{size:,}",
                values,
                container,
                ours.seconds,
                peer.seconds / ours.seconds,
                round(ours.extra_mb),
                round(peer.extra_mb),
            ]
        )
        del X
    return Table(
        "RUVDebiaser beside fairlearn's CorrelationRemover",
        "`fit_transform` with the defaults on 100 columns. The peer always gets the float64 "
        "array. Memory is the peak beyond the input; a float64 output of a million rows is 755 MB. "
        "The Dask output is summed, not stored.",
        pd.DataFrame(
            rows, columns=["Rows", "Values", "Input", "Seconds", "Times faster", "MB", "Peer's MB"]
        ),
    )


def small_fit_table():
    rows = []
    for n_columns, values in (5, "continuous"), (5, "counts"), (100, "continuous"), (100, "counts"):
        X, y = simulate(150, n_columns, values == "counts")
        fits = (
            partial(SelectKBest(k=2).fit, X, y),
            partial(RUVDebiaser(0).fit, X, y),
            partial(RUVDebiaser().fit, X, subgroups=np.arange(150) // 2),
        )
        peer, *ours = (measure(lambda fit=fit: [fit() for _ in range(50)]).seconds for fit in fits)
        rows.append([n_columns, values, *np.round(np.divide(ours, peer), 1)])
    return Table(
        "A 150-row RUV fit",
        "Time as a multiple of `SelectKBest`'s, with the attribute observed and unobserved.",
        pd.DataFrame(rows, columns=["Columns", "Values", "Observed", "Unobserved"]),
    )


def gaps_table(n_rows):
    rng = np.random.default_rng(0)
    truth, predicted, sex = rng.integers(2, size=(3, n_rows))
    race = pd.Series(
        np.array(list("abcde"), dtype=object)[rng.integers(5, size=n_rows)], name="race"
    )
    metrics = {"tpr": true_positive_rate, "fpr": false_positive_rate}
    rows = []
    for name, groups in {
        "integers": sex,
        "text": race,
        "two columns": race.to_frame().assign(sex=sex),
    }.items():
        inputs = {"y_true": truth, "y_pred": predicted, "sensitive_features": groups}
        ours = measure(partial(group_gaps, **inputs))
        peer = measure(partial(MetricFrame, metrics=metrics, **inputs))
        rows.append([name, ours.seconds, peer.seconds / ours.seconds])
    return Table(
        "group_gaps beside fairlearn's MetricFrame",
        f"True and false positive rates by group, on {n_rows:,} rows.",
        pd.DataFrame(rows, columns=["Groups", "Seconds", "Times faster"]),
    )


def workflow_table():
    X, y = tables.adult()
    X_train, X_test, y_train, y_test = next(tables.splits(X, y))
    model = XGBClassifier(enable_categorical=True, n_jobs=1)
    fit = measure(partial(model.fit, X_train, y_train))
    protected = ["sex", "race"]
    calls = {
        "audit, test rows": partial(audit, model, X_test, y_test, protected, n_jobs=1),
        "consistency_score, test rows": partial(consistency_score, model, X_test, protected),
        "reweighing_weights": partial(
            reweighing_weights, y_train, sensitive_features=X_train[protected]
        ),
        "ReweighingSampler": partial(ReweighingSampler(protected).fit_resample, X_train, y_train),
        "RUVDebiaser": partial(RUVDebiaser(protected).fit_transform, X_train, y_train),
    }
    seconds = pd.Series({name: measure(call, budget=10).seconds for name, call in calls.items()})
    return Table(
        "The workflow on Adult",
        "36,177 training rows and 9,045 test rows, with categories as they come.",
        pd.DataFrame(
            {
                "Call": seconds.index,
                "Seconds": seconds,
                "Share of one XGBoost fit": seconds / fit.seconds,
            }
        ),
    )


def run(n_rows=1_000_000):
    yield ruv_table(n_rows)
    yield small_fit_table()
    yield gaps_table(n_rows)
    yield workflow_table()
