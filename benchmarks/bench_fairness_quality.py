"""RUV on COMPAS in front of a logistic regression: the thesis's tables, and a tuned strength."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks import tables
from benchmarks.harness import Table
from skrank.fairness import RUVDebiaser, group_gaps, make_gap_scorer

# Vargo's Tables 4.1 to 4.3: accuracy, then FPR and FNR for everyone, Caucasians and
# African-Americans. The three 0.09 are printed as 0.9.
THESIS = {
    ("raw", 0.8): [0.61, 0.08, 0.68, 0.05, 0.81, 0.11, 0.62],
    ("debiased", 0.8): [0.60, 0.09, 0.69, 0.09, 0.72, 0.09, 0.68],
    ("raw", 0.5): [0.67, 0.32, 0.32, 0.22, 0.50, 0.40, 0.23],
    ("debiased", 0.5): [0.65, 0.40, 0.34, 0.42, 0.31, 0.27, 0.35],
}
RATES = ["Accuracy", "FPR", "FNR", "FPR, C", "FNR, C", "FPR, AA", "FNR, AA"]


def thirds(n_rows, n_splits):
    for seed in range(n_splits):
        yield np.array_split(np.random.default_rng(seed).permutation(n_rows), 3)


def logistic():
    return LogisticRegression(solver="newton-cholesky")


def rates(y, predicted, group):
    """The figures that `RATES` names."""
    y, predicted = np.asarray(y), np.asarray(predicted)
    by_group = group_gaps(y, predicted, sensitive_features=group).by_group
    overall = (y == predicted).mean(), predicted[y == 0].mean(), 1 - predicted[y == 1].mean()
    return [*overall, *by_group[["fpr", "fnr"]].to_numpy().ravel()]


def thesis_rates():
    """The means of `RATES` over a hundred splits, by the keys of `THESIS`."""
    X, y, subgroups, _ = tables.compas(extras=True)
    found = {key: [] for key in THESIS}
    for estimate, train, test in thirds(len(X), 100):
        ruv = RUVDebiaser("race", keep_levels=False).fit(
            X.iloc[estimate], subgroups=subgroups[estimate]
        )
        for name, Z in ("raw", X.drop(columns="race").to_numpy()), ("debiased", ruv.transform(X)):
            scores = logistic().fit(Z[train], y[train]).decision_function(Z[test])
            for quantile in 0.5, 0.8:
                predicted = scores > np.quantile(scores, quantile)
                found[name, quantile].append(rates(y[test], predicted, X["race"][test]))
    return {key: np.mean(runs, axis=0) for key, runs in found.items()}


def thesis_table():
    _, y, _, deciles = tables.compas(extras=True)
    medium, high = (((deciles >= lowest) == y).mean() for lowest in (5, 8))
    rows = []
    for (features, quantile), ours in thesis_rates().items():
        rows.append([features, quantile, "thesis", *THESIS[features, quantile]])
        rows.append([features, quantile, "skrank", *ours.round(3)])
    return Table(
        "RUV on COMPAS, beside the thesis's Tables 4.1 to 4.3",
        "Means over a hundred splits into thirds, which estimate the effect "
        "(`keep_levels=False`), fit a logistic regression and test it; the thesis uses thirty, "
        "which leave noise of about 0.005. The subgroups are the degrees of the new charge. C is "
        "Caucasian and AA African-American. The thesis prints its three 0.09 as 0.9. Its overall "
        "FPR of 0.40 looks like another misprint: its two groups' rates average to 0.34. COMPAS's "
        f"own scores have accuracy {medium:.3f} from 'Medium' up and {high:.3f} for 'High', "
        "against the thesis's 0.65 and 0.61.",
        pd.DataFrame(rows, columns=["Features", "Threshold quantile", "Source", *RATES]),
    )


def signed_gaps(runs):
    """Accuracy, and the FPR and TPR gaps (group 1 minus group 0) of the averaged rates."""
    accuracy, _, _, fpr_0, fnr_0, fpr_1, fnr_1 = np.mean(runs, axis=0)
    return np.round([accuracy, fpr_1 - fpr_0, fnr_0 - fnr_1], 3)


def tuned_table():
    X, y = tables.compas()
    rows = []
    for keep_levels in True, False:
        runs, strengths = [], []
        for *parts, test in thirds(len(X), 10):
            train = np.concatenate(parts)
            search = GridSearchCV(
                make_pipeline(RUVDebiaser("race", keep_levels=keep_levels), logistic()),
                {"ruvdebiaser__strength": np.linspace(0, 1.2, 7)},
                scoring=make_gap_scorer("race"),
                cv=3,
            ).fit(X.iloc[train], y[train])
            runs.append(rates(y[test], search.predict(X.iloc[test]), X["race"][test]))
            strengths.append(search.best_params_["ruvdebiaser__strength"])
        rows.append([keep_levels, round(np.mean(strengths), 2), *signed_gaps(runs)])
    return Table(
        "RUV on COMPAS with a tuned strength",
        "In each of ten splits, GridSearchCV chooses `strength` from 0 to 1.2 by "
        "`make_gap_scorer`, on the training two thirds alone. The model is a logistic regression. "
        "Gaps are African-American minus Caucasian, from held-out rates averaged over the splits.",
        pd.DataFrame(
            rows, columns=["keep_levels", "Mean strength", "Accuracy", "FPR gap", "TPR gap"]
        ),
    )


def run():
    yield thesis_table()
    yield tuned_table()
