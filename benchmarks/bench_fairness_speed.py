"""The measures and the audit beside their peers, on one thread."""

from functools import partial

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.harness import Table, measure
from skrank.fairness import (
    ReweighingSampler,
    audit,
    consistency_score,
    group_gaps,
    reweighing_weights,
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
    yield gaps_table(n_rows)
    yield workflow_table()
