"""Limits on gaps, beside fairlearn, FairGBM and OxonFair. About 20 minutes."""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.budro_thesis import worst_case_accuracy
from benchmarks.harness import Table
from benchmarks.limit_peers import PEERS, unlimited
from skrank import BuDROClassifier, FairProjector
from skrank.fairness import group_gaps

SPLITS = "Means over ten splits with a fifth held out."


def run():
    BuDROClassifier("race", n_estimators=3).fit(*tables.compas())  # Loads the kernels.
    yield gss()
    yield compas()
    yield coverage()
    yield adult()


def ours(X, y, protected, **settings):
    return BuDROClassifier(protected, class_weight="balanced", n_jobs=1, **settings).fit(X, y)


def judge(predicted, X, y, protected):
    gaps = [group_gaps(y, predicted, sensitive_features=X[name]).max for name in protected]
    return {"Balanced accuracy": balanced_accuracy_score(y, predicted), "Gap": max(gaps)}


def means(rows, *keys):
    return pd.DataFrame(rows).groupby(list(keys), sort=False, as_index=False).mean().round(3)


def choose_setting(fit, settings, X, y, protected, wanted):
    """Return the most accurate setting that keeps to the `wanted` gap, or else the nearest."""
    X_fit, X_val, y_fit, y_val = train_test_split(X, y, test_size=0.25, random_state=0)

    def shortfall(setting):
        found = judge(fit(X_fit, y_fit, protected, setting)(X_val), X_val, y_val, protected)
        return max(found["Gap"] - wanted, 0), -found["Balanced accuracy"]

    return min(settings, key=shortfall)


def adult():
    X, y = tables.adult()
    rows = []
    for protected, wanted in ((["sex"], 0.035), (["sex", "race"], 0.045)):
        fitters = {
            "XGBoost, columns dropped": unlimited,
            "BuDRO, max_gap=0.03": lambda *data: ours(*data, max_gap=0.03).predict,
        }
        first, _, first_y, _ = next(tables.splits(tables.encoded(X), y))
        for name, (fit, settings) in PEERS.items():
            if "inferred" in name and len(protected) > 1:
                continue
            chosen = choose_setting(fit, settings, first, first_y, protected, wanted)
            fitters[f"{name}, at {chosen:g}"] = lambda *data, f=fit, c=chosen: f(*data, c)
        splits = zip(tables.splits(X, y), tables.splits(tables.encoded(X), y), strict=True)
        for raw, encoded in splits:
            points = FairProjector(protected).fit(raw[0]).transform(raw[1])
            for name, fit in fitters.items():
                X_train, X_test, y_train, y_test = raw if name.startswith("BuDRO") else encoded
                start = time.process_time()
                predict = fit(X_train, y_train, protected)
                seconds = time.process_time() - start
                predicted = np.asarray(predict(X_test)).astype(int)
                rows.append(
                    {"Protected": " and ".join(protected), "Method": name}
                    | judge(predicted, X_test, y_test, protected)
                    | {"Worst case": worst_case_accuracy(predicted, y_test, points)}
                    | {"Fit time": seconds}
                )
    found = means(rows, "Protected", "Method")
    found["Fit time"] /= found.groupby("Protected")["Fit time"].transform("first")
    return Table(
        "Equalized odds on Adult",
        f"{SPLITS} The gap is the largest of the FPR and TPR gaps of each protected column, on the "
        "test rows. BuDRO has its defaults. The peers have 100 trees of depth 6 at rate 0.1. "
        "Each peer's own limit, or FairGBM's multiplier rate, is the best of three on a quarter of "
        "the first split's training rows. A method marked * reads the protected columns to "
        "predict. OxonFair raises an error with four inferred groups. "
        "fairlearn's predictions are random, with one fixed seed. The worst case is "
        "balanced accuracy at a budget of 0.1. Fit time is CPU time on one thread, as a multiple "
        "of XGBoost's.",
        found.round({"Fit time": 1}),
    )


def gss():
    X, income = tables.gss()
    rows = []
    for X_train, X_test, y_train, y_test in tables.splits(X, income > income.median()):
        for limits in ({}, {"max_gap": 0.05, "min_impact_ratio": 0.8}):
            model = BuDROClassifier("gender", n_jobs=1, **limits).fit(X_train, y_train)
            predicted = model.predict(X_test)
            selected = pd.Series(predicted, X_test.index).groupby(X_test["gender"], observed=True)
            rows.append(
                {
                    "Limits": ", ".join(f"{k}={v}" for k, v in limits.items()) or "none",
                    "Accuracy": np.mean(predicted == y_test),
                    "Gap": judge(predicted, X_test, y_test, ["gender"])["Gap"],
                    "Impact ratio": selected.mean().min() / selected.mean().max(),
                }
            )
    return Table(
        "A gap and the four-fifths rule together",
        f"{SPLITS} Income above the median in the General Social Survey, with gender protected.",
        means(rows, "Limits"),
    )


def compas():
    rows = []
    for X_train, X_test, y_train, y_test in tables.splits(*tables.compas()):
        for limit, reads in ((None, False), (0.1, False), (0.05, False), (0.05, True)):
            row = {"max_gap": str(limit), "split_on_protected": reads}
            try:
                model = ours(X_train, y_train, "race", max_gap=limit, split_on_protected=reads)
            except ValueError:
                rows.append(row | {"Share refused": 1})
            else:
                found = judge(model.predict(X_test), X_test, y_test, ["race"])
                rows.append(row | found | {"Share refused": 0})
    return Table(
        "What not reading race costs on COMPAS",
        f"{SPLITS} On 1,056 test rows, sampling alone makes a gap of about 0.05.",
        means(rows, "max_gap", "split_on_protected"),
    )


def coverage():
    rows = []
    for name, (X, y), protected, limit, n_rows, n_fits in (
        ("Adult", tables.adult(), "sex", 0.03, 36_000, 16),
        ("COMPAS", tables.compas(), "race", 0.1, 4_200, 30),
    ):
        truth = _true_chances(X, y)
        for seed in range(n_fits):
            rng = np.random.default_rng(seed)
            drawn = rng.permutation(len(X))[:n_rows]
            labels = rng.random(n_rows) < truth[drawn]
            model = ours(X.iloc[drawn], labels, protected, max_gap=limit)
            chosen, groups = model.predict(X), X[protected].to_numpy()
            gap = max(
                np.ptp([np.average(chosen, weights=chance * (groups == g)) for g in (0, 1)])
                for chance in (truth, 1 - truth)
            )
            rows.append(
                {"Rows of": name, "max_gap": limit, "Fits": n_fits, "True gap": gap}
                | {"Reported gap": model.gap_, "Share that meet the limit": gap <= limit}
            )
    return Table(
        "How often the limit truly holds",
        "Each fit draws four fifths of the table's rows, and new labels from known probabilities, "
        "those of an XGBoost model of the real labels. The true gap is worked out from those "
        "probabilities, over the whole table.",
        means(rows, "Rows of"),
    )


def _true_chances(X, y):
    model = XGBClassifier(max_depth=4, learning_rate=0.1, enable_categorical=True, n_jobs=1)
    return model.fit(X, y).predict_proba(X)[:, 1].astype(float)
