"""Run the main estimators on real data, most beside a baseline."""

import warnings

import numpy as np
import scanpy as sc
from scipy import sparse
from scipy.special import kl_div
from sklearn.datasets import load_diabetes
from sklearn.decomposition import NMF
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklego.datasets import load_arrests
from xgboost import XGBClassifier, XGBRegressor

from skrank import (
    BuDROClassifier,
    BuDRORegressor,
    ConsensusNMF,
    InteractionSelector,
    PanelSelector,
    RankCorrSelector,
    RUVDebiaser,
    SampledNMF,
    SPASelector,
)
from skrank.fairness import audit, consistency_score, group_gaps
from skrank.selection import marker_curve


def show(name, result):
    print(f"  {name:<30}{result}", flush=True)


def select_markers(counts, cell_types):
    print("\nChoosing 20 genes: held-out error in telling 10 cell types apart")
    selectors = {
        "RankCorrSelector": RankCorrSelector(),
        "SPASelector": SPASelector(normalize=True),
        "PanelSelector": PanelSelector(),
    }
    curve = marker_curve(selectors, counts, cell_types, sizes=[20], evaluators=["nearest_centroid"])
    for name, error in zip(curve["selector"], curve["nearest_centroid_error"], strict=True):
        show(name.replace("random", "baseline: random genes"), f"{error:.1%}")


def factorize(counts):
    print("\nFactorizing the counts into 10 components: Poisson deviance, lower is better")
    models = {
        "SampledNMF": SampledNMF(10, random_state=0),
        "baseline: scikit-learn's NMF": NMF(
            10, beta_loss=1, solver="mu", max_iter=1000, random_state=0
        ),
    }
    for name, model in models.items():
        means = model.fit_transform(counts) @ model.components_
        show(name, f"{2 * kl_div(counts.toarray(), np.maximum(means, 1e-10)).sum():,.0f}")


def find_programs(counts, genes):
    print("\nSix programs from twenty restarts: each one's stability, and its top genes")
    model = ConsensusNMF(6, random_state=0).fit(counts)
    tops = model.top_features(4, by="specificity")
    for stability, (_, top) in zip(model.stability_, tops.items(), strict=True):
        show(f"ConsensusNMF: {stability:.2f}", ", ".join(genes[top.to_numpy()]))


def screen_pairs(X, y):
    print("\nThe pair of columns that matters most beyond what each does alone")
    best = InteractionSelector(1).fit(X, y).pairs_.iloc[0]
    show("InteractionSelector", f"{best['first']} and {best['second']}, p = {best['p_value']:.1g}")


def debias(X, y):
    print("\nLogistic regression: largest gap between the colours' error rates")
    X = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
    model = LogisticRegression(class_weight="balanced")
    for name, estimator, features in [
        ("RUVDebiaser", make_pipeline(RUVDebiaser("colour"), model), X),
        ("baseline: colour dropped", model, X.drop(columns="colour")),
    ]:
        predicted = cross_val_predict(estimator, features, y)
        gap = group_gaps(y, predicted, sensitive_features=X["colour"]).max
        show(name, f"{gap:.3f}, at balanced accuracy {balanced_accuracy_score(y, predicted):.3f}")


def boost(X, y):
    print("\nBoosted trees: people whose outcome stays the same when colour and sex are changed")
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    protected, ratio = ["colour", "sex"], (y == 0).sum() / (y == 1).sum()
    for name, model in [
        ("BuDROClassifier", BuDROClassifier(protected, class_weight="balanced", random_state=0)),
        ("baseline: XGBoost", XGBClassifier(enable_categorical=True, scale_pos_weight=ratio)),
    ]:
        accuracy = balanced_accuracy_score(y_test, model.fit(X_train, y_train).predict(X_test))
        same = consistency_score(model, X_test, protected)
        show(name, f"{same:.1%}, at balanced accuracy {accuracy:.3f}")


def limit_gaps(X, y):
    print("\nAn audit of new rows, against a limit of 0.1 on the gap between the colours' errors")
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    for name, max_gap in ("BuDRO with max_gap=0.1", 0.1), ("baseline: no limit", None):
        model = BuDROClassifier("colour", max_gap=max_gap, class_weight="balanced", random_state=0)
        model.fit(X_train, y_train)
        report = audit(model, X_test, y_test, "colour", limits={"equalized_odds": 0.1})
        verdict = report.verdicts.iloc[0]
        show(name, f"{verdict['value']:.3f}: {verdict['verdict']}")


def regress(X, y):
    print("\nBoosted regression: R² on new rows")
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    for name, model in [
        ("BuDRORegressor", BuDRORegressor("sex", random_state=0)),
        ("baseline: XGBoost", XGBRegressor()),
    ]:
        show(name, f"{model.fit(X_train, y_train).score(X_test, y_test):.2f}")


def main():
    print("The first run compiles skrank's kernels, which takes a little while.")
    print("\n== 700 blood cells (Zheng et al. 2017, from scanpy)")
    with warnings.catch_warnings(action="ignore"):  # scanpy ships it in an old format.
        cells = sc.datasets.pbmc68k_reduced()
    depths = cells.obs[["n_counts"]].to_numpy()
    counts = sparse.csr_array(np.round(np.expm1(cells.raw.X.toarray()) * depths / 1e4))
    select_markers(counts, cells.obs["bulk_labels"])
    factorize(counts)
    find_programs(counts, cells.raw.var_names)

    print("\n== 5,226 Toronto arrests (from scikit-lego): who was held, and not released")
    arrests = load_arrests(as_frame=True)
    y = (arrests.pop("released") == "No").astype(int)
    X = arrests.astype(dict.fromkeys(["colour", "sex", "employed", "citizen"], "category"))
    X["year"] -= 2000
    screen_pairs(X, y)
    debias(X, y)
    boost(X, y)
    limit_gaps(X, y)

    print("\n== 442 diabetes patients (Efron et al. 2004, from scikit-learn)")
    regress(*load_diabetes(return_X_y=True, as_frame=True))


if __name__ == "__main__":
    main()
