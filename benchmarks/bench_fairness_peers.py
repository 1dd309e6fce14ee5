"""Our fairness estimators beside fairlearn's, on Adult and COMPAS."""

import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.preprocessing import CorrelationRemover
from fairlearn.reductions import EqualizedOdds, ErrorRate, ExponentiatedGradient
from imblearn.pipeline import make_pipeline
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.harness import Table
from skrank.fairness import BuDROClassifier, ReweighingSampler, RUVDebiaser, audit

SPOUSE = {("relationship_Husband", "relationship_Wife"): [(1, 0), (0, 1)]}
TREES = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 4, "n_jobs": 1}


class Float64Booster(XGBClassifier):
    """ThresholdOptimizer cannot write its results into float32 scores."""

    def predict_proba(self, X):
        return super().predict_proba(X).astype(np.float64)


def fitters(X, y, protected):
    """Name a function that fits each method, with balanced classes, and returns the model."""
    odds = (1 - y.mean()) / y.mean()
    trees = partial(XGBClassifier, **TREES, scale_pos_weight=odds)
    linear = partial(LogisticRegression, class_weight="balanced", solver="newton-cholesky")
    drop = partial(make_column_transformer, ("drop", protected), remainder="passthrough")
    remover = partial(CorrelationRemover, sensitive_feature_ids=protected)
    budro = partial(BuDROClassifier, protected, class_weight="balanced", random_state=0, n_jobs=1)

    def pipeline(*steps):
        return lambda: make_pipeline(*steps).fit(X, y)

    def reduction():
        costs = ErrorRate(costs={"fp": 1.0, "fn": odds})
        model = ExponentiatedGradient(XGBClassifier(**TREES), EqualizedOdds(), objective=costs)
        model.fit(X.drop(columns=protected), y, sensitive_features=X[protected])
        return SimpleNamespace(
            predict=lambda Z: model.predict(Z.drop(columns=protected), random_state=0)
        )

    def thresholds():
        model = ThresholdOptimizer(
            estimator=make_pipeline(drop(), Float64Booster(**TREES)).fit(X, y),
            constraints="equalized_odds",
            objective="balanced_accuracy_score",
            prefit=True,
            predict_method="predict_proba",
        )
        model.fit(X, y, sensitive_features=X[protected])
        return SimpleNamespace(
            predict=lambda Z: model.predict(Z, sensitive_features=Z[protected], random_state=0)
        )

    return {
        "XGBoost": pipeline(trees()),
        "XGBoost, columns dropped": pipeline(drop(), trees()),
        "ReweighingSampler": pipeline(
            ReweighingSampler(protected, random_state=0), drop(), trees()
        ),
        "RUVDebiaser": pipeline(RUVDebiaser(protected), trees()),
        "RUVDebiaser, logistic": pipeline(RUVDebiaser(protected), linear()),
        "BuDROClassifier": pipeline(budro()),
        "BuDROClassifier, reweigh=1": pipeline(budro(reweigh=1.0)),
        "fairlearn CorrelationRemover": pipeline(remover(), trees()),
        "fairlearn CorrelationRemover, logistic": pipeline(remover(), linear()),
        "fairlearn ExponentiatedGradient": reduction,
        "fairlearn ThresholdOptimizer": thresholds,
    }


def compare(name, X, y, protected, vary, budget, n_splits):
    rows = []
    for X_train, X_test, y_train, y_test in tables.splits(X, y, n_splits):
        for method, fit in fitters(X_train, y_train, protected).items():
            start = time.process_time()
            model = fit()
            seconds = time.process_time() - start
            labels_only = SimpleNamespace(predict=model.predict)
            report = audit(
                labels_only,
                X_test,
                y_test,
                protected,
                vary=vary,
                budgets=[budget],
                n_pairs=0,
                n_jobs=1,
            )
            rows.append(
                {
                    "Data": name,
                    "Method": method,
                    "Balanced accuracy": report.balanced_accuracy,
                    "Sex gap": report.gaps["max"].get("sex", np.nan),
                    "Race gap": report.gaps["max"]["race"],
                    "Consistency": report.consistency[" & ".join(protected)],
                    "Spouse consistency": report.consistency.iloc[-1] if vary else np.nan,
                    "Worst case": report.worst_case["balanced_accuracy"][budget],
                    "Fit time": seconds,
                }
            )
    means = pd.DataFrame(rows).groupby(["Data", "Method"], sort=False, as_index=False).mean()
    means["Fit time"] = (means["Fit time"] / means["Fit time"][0]).round(1)
    return means.round(3)


def run():
    BuDROClassifier("race", n_estimators=3).fit(*tables.compas())  # Loads the kernels.
    RUVDebiaser("race").fit_transform(*tables.compas())
    X, y = tables.adult()
    parts = [
        compare("Adult", tables.encoded(X), y, ["sex", "race"], SPOUSE, budget=0.1, n_splits=3),
        compare("COMPAS", *tables.compas(), ["race"], None, budget=0.001, n_splits=10),
    ]
    rows = pd.concat(parts)
    yield Table(
        "skrank beside fairlearn",
        "Means of `audit` over three splits of Adult and ten of COMPAS, with a fifth held out. "
        "Every method aims at balanced accuracy, and is untuned. The model is XGBoost with 100 "
        "trees of depth 4 at rate 0.1, except for BuDRO's own and where it says logistic. "
        "fairlearn's last two are constrained to equalized odds; their predictions are random, "
        "and one fixed seed here keeps that from counting against their consistency. Gaps are "
        "the larger of the FPR and TPR gaps. Consistency varies the protected columns. The worst "
        "case is balanced accuracy at a budget of 0.1 on Adult, and of 0.001 on COMPAS, whose few "
        "columns make moves cheap. Fit time is CPU time on one thread, as a multiple of XGBoost's.",
        rows.astype(object).where(rows.notna(), None),
    )
