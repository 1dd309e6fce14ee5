"""The accuracy, fairness and probabilities of BuDRO's defaults. About 10 minutes."""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.class_weight import compute_sample_weight
from xgboost import XGBClassifier

from benchmarks import budro_tables, tables
from benchmarks import budro_thesis as thesis
from benchmarks.harness import Table
from skrank import BuDROClassifier, FairProjector
from skrank.fairness import reweighing_weights

SPLITS = "Means over ten splits with a fifth held out."


def run():
    yield adult_defaults()
    yield probabilities()
    yield never_collapse()


def balanced_xgboost(X, y, first=None, groups=None, **settings):
    """Fit XGBoost with balanced classes, after a `first` step, and reweighed for any `groups`."""
    weights = compute_sample_weight("balanced", y)
    if groups is not None:
        weights *= reweighing_weights(y, sensitive_features=groups)
    model = make_pipeline(first, XGBClassifier(enable_categorical=True, **settings))
    return model.fit(X, y, xgbclassifier__sample_weight=weights)


def dropping(columns):
    return FunctionTransformer(lambda X: X.drop(columns=columns))


def merge_spouses(X):
    is_spouse = X["relationship"].isin(["Husband", "Wife"])
    return X.assign(relationship=X["relationship"].astype(str).mask(is_spouse, "Spouse"))


def adult_defaults():
    protected, results = thesis.ADULT_PROTECTED, []
    for X_train, X_test, y_train, y_test in tables.splits(*tables.adult()):
        train, drop = (X_train, y_train), dropping(protected)
        merge = FunctionTransformer(merge_spouses)
        merge_and_drop = FunctionTransformer(
            lambda X: merge_spouses(X).drop(columns=protected).astype({"relationship": "category"})
        )
        reweighing = BuDROClassifier(protected, class_weight="balanced", reweigh=1.4)
        models = {
            "BuDRO, defaults": BuDROClassifier(protected, class_weight="balanced").fit(*train),
            "BuDRO, spouses merged, reweigh=1.4": make_pipeline(merge, reweighing).fit(*train),
            "XGBoost": balanced_xgboost(*train),
            "Columns dropped": balanced_xgboost(*train, drop),
            "Columns dropped, learning rate 0.04": balanced_xgboost(
                *train, drop, learning_rate=0.04
            ),
            "Projection": balanced_xgboost(*train, FairProjector(protected)),
            "Reweighing": balanced_xgboost(*train, groups=X_train[protected]),
            "Columns dropped, spouses merged, reweighed": balanced_xgboost(
                *train, merge_and_drop, X_train[protected]
            ),
        }
        points = FairProjector(protected).fit(X_train).transform(X_test)
        results.append(
            {
                name: [
                    *thesis.adult_measures(model, X_test, y_test),
                    thesis.worst_case_accuracy(model.predict(X_test), y_test, points),
                ]
                for name, model in models.items()
            }
        )
    return Table(
        "BuDRO on Adult, with its defaults",
        f"{SPLITS} The 11 columns as they come, balanced classes, and XGBoost's defaults unless "
        "stated. The worst case is balanced accuracy after an exact adversary has moved test rows "
        "onto any other test rows, by a mean squared fair distance of 0.1.",
        thesis.means(results, [*thesis.ADULT_COLUMNS, "Worst case"], thesis.ADULT_PUBLISHED),
    )


def calibration_error(y, probability, n_bins=10):
    bins = np.minimum((probability * n_bins).astype(int), n_bins - 1)
    return np.abs(np.bincount(bins, probability - y)).sum() / len(y)


def probabilities():
    cases = [
        ("Adult", tables.adult(), thesis.ADULT_PROTECTED),
        ("German", tables.german(), "age"),
        ("COMPAS", tables.compas(), "race"),
    ]
    frames = []
    for table, (X, y), protected in cases:
        results = []
        for X_train, X_test, y_train, y_test in tables.splits(X, y):
            models = {
                "BuDRO, defaults": BuDROClassifier(protected),
                "XGBoost": XGBClassifier(enable_categorical=True),
                "XGBoost, learning rate 0.04": XGBClassifier(
                    enable_categorical=True, learning_rate=0.04
                ),
            }
            found = {
                k: m.fit(X_train, y_train).predict_proba(X_test)[:, 1] for k, m in models.items()
            }
            results.append(
                {k: [log_loss(y_test, p), calibration_error(y_test, p)] for k, p in found.items()}
            )
        frames.append(thesis.means(results, ["Log loss", "Calibration error"]))
        frames[-1].insert(0, "Table", table)
    return Table(
        "BuDRO's probabilities",
        f"{SPLITS} No class weights; XGBoost sees every column. The calibration error is the mean "
        "gap between probability and frequency in ten equal bins. On German's 200 test rows much "
        "of it is sampling noise.",
        pd.concat(frames),
    )


def never_collapse():
    rows = []
    for name, X, labels, protected in [
        *budro_tables.real_tables(),
        *budro_tables.simulated_tables(),
    ]:
        X = tables.with_categories(X)
        scores = []
        y, n_splits = pd.Series(pd.factorize(labels)[0]), 10 if len(X) <= 1000 else 3
        for X_train, X_test, y_train, y_test in tables.splits(X, y, n_splits):
            budro = BuDROClassifier(protected, class_weight="balanced").fit(X_train, y_train)
            plain = balanced_xgboost(X_train, y_train, dropping(protected))
            scores.append(
                [balanced_accuracy_score(y_test, m.predict(X_test)) for m in (budro, plain)]
            )
        ours, theirs = np.mean(scores, axis=0)
        rows.append([name, round(ours, 3), round(theirs, 3), round(100 * (ours - theirs), 1)])
    return Table(
        "BuDRO's defaults on other tables",
        "Balanced accuracy with balanced classes, as means over ten splits with a fifth held out, "
        "or three past 1,000 rows. The tables with a size in their name "
        "are simulated, with a protected column that is correlated with the signal. The defaults "
        "were chosen with these tables in view.",
        pd.DataFrame(
            rows, columns=["Table", "BuDRO", "XGBoost, columns dropped", "Difference, points"]
        ),
    )
