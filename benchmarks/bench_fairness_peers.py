"""Every way to a fairer model that sets no limit on a gap, with the same trees. About 2 minutes."""

from functools import partial

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.preprocessing import CorrelationRemover
from imblearn.pipeline import make_pipeline
from sklearn.compose import make_column_transformer
from sklearn.metrics import balanced_accuracy_score
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.budro_thesis import worst_case_accuracy
from benchmarks.harness import Table
from skrank import BuDROClassifier, FairProjector, ReweighingSampler, RUVDebiaser
from skrank.fairness import consistency_score, group_gaps


class Float64Booster(XGBClassifier):
    """ThresholdOptimizer cannot write its results into float32 scores."""

    def predict_proba(self, X):
        return super().predict_proba(X).astype(np.float64)


class Thresholds:
    """ThresholdOptimizer with the groups read from X, and one seed for its random predictions."""

    def __init__(self, fitted, X, y, protected):
        aims = {"constraints": "equalized_odds", "objective": "balanced_accuracy_score"}
        self.model = ThresholdOptimizer(estimator=fitted, prefit=True, **aims)
        self.model.fit(X, y, sensitive_features=X[protected])
        self.protected = protected

    def predict(self, X):
        return self.model.predict(X, sensitive_features=X[self.protected], random_state=0)


def fit_all(X, y, protected):
    budro = partial(BuDROClassifier, protected, class_weight="balanced", n_jobs=1)
    ours = budro().fit(X, y)
    pace = {"learning_rate": ours.learning_rate_, "max_depth": ours.max_depth_}
    trees = partial(Float64Booster, scale_pos_weight=(1 - y.mean()) / y.mean(), n_jobs=1)
    drop = partial(make_column_transformer, ("drop", protected), remainder="passthrough")

    def after(*steps):
        return make_pipeline(*steps, trees(**pace)).fit(X, y)

    blind = after(drop())
    return pace, {
        "XGBoost": after(),
        "XGBoost, columns dropped": blind,
        "The same, at XGBoost's own rate and depth": make_pipeline(drop(), trees()).fit(X, y),
        "BuDROClassifier": ours,
        "BuDROClassifier, reweigh=1": budro(reweigh=1.0, **pace).fit(X, y),
        "ReweighingSampler": after(ReweighingSampler(protected, random_state=0), drop()),
        "RUVDebiaser": after(RUVDebiaser(protected)),
        "fairlearn CorrelationRemover": after(CorrelationRemover(sensitive_feature_ids=protected)),
        "fairlearn ThresholdOptimizer": Thresholds(blind, X, y, protected),
    }


def compare(name, X, y, protected, budget, n_splits):
    rows, paces = [], []
    for X_train, X_test, y_train, y_test in tables.splits(X, y, n_splits):
        pace, models = fit_all(X_train, y_train, protected)
        paces.append(pace)
        points = FairProjector(protected).fit(X_train).transform(X_test)
        for method, model in models.items():
            predicted = model.predict(X_test)
            row = {
                "Method": method,
                "Balanced accuracy": balanced_accuracy_score(y_test, predicted),
            }
            for column in protected:
                gaps = group_gaps(y_test, predicted, sensitive_features=X_test[column])
                row[f"Gap, {column}"] = gaps.max
            row["Consistency"] = consistency_score(model, X_test, protected)
            rows.append(
                row | {"Worst case": worst_case_accuracy(predicted, y_test, points, budget)}
            )
    rate, depth = pd.DataFrame(paces).median()
    return Table(
        f"The methods side by side, on {name}",
        f"Means over {n_splits} splits with a fifth held out, with balanced classes and one-hot "
        "columns. Every model has 100 trees. BuDRO's defaults choose a rate and a depth on each "
        f"training set, {rate:g} and {depth:g} at the median, and the others get the same. "
        "ThresholdOptimizer aims at equalized odds, and one seed keeps its random predictions from "
        "counting against its consistency, which varies the protected columns. A gap is the larger "
        f"of the FPR and TPR gaps. The worst case is balanced accuracy at a budget of {budget}.",
        pd.DataFrame(rows).groupby("Method", sort=False, as_index=False).mean().round(3),
    )


def run():
    X, y = tables.adult()
    yield compare("Adult", tables.encoded(X), y, ["sex", "race"], budget=0.1, n_splits=3)
    # COMPAS has so few columns that moves are cheap.
    yield compare("COMPAS", *tables.compas(), ["race"], budget=0.001, n_splits=8)
