"""What XGBoost can still read after RUVDebiaser, and what the removal costs."""

import numpy as np
import pandas as pd
from fairlearn.preprocessing import CorrelationRemover
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.harness import DATA, Table
from skrank.datasets import fetch_adult
from skrank.fairness import RUVDebiaser, group_gaps

SPLITS = {"Adult": 3, "GSS": 4, "HMDA": 20, "COMPAS": 20}


def load(name):
    """Return a table as it comes, with text as categories; its classes; and what to protect."""
    if name == "COMPAS":
        X, y, column = *tables.compas(), "race"
    elif name == "Adult":
        X, column = fetch_adult().frame, "sex"
        y = X.pop("income")
    elif name == "GSS":
        X, column = pd.read_csv(DATA / "gss_wages.csv.gz"), "gender"
        y = X["realrinc"].median() < X.pop("realrinc")
    else:
        X, column = pd.read_csv(DATA / "hmda.csv"), "afam"
        y = X.pop("deny") == "yes"
    text = [name for name in X if pd.api.types.is_string_dtype(X[name].dtype)]
    return X.astype(dict.fromkeys(text, "category")), y.to_numpy(int), column


def debiaser(column, **options):
    return RUVDebiaser(column, **options).set_output(transform="pandas")


def dropping(column):
    return FunctionTransformer(lambda X: X.drop(columns=column))


def encoding(X, column):
    """The linear methods need numbers: the protected column first, and then dummies and medians."""
    categories = [name for name in X.select_dtypes("category") if name != column]
    return make_column_transformer(
        (OrdinalEncoder(), [column]),
        (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), categories),
        remainder=SimpleImputer(strategy="median"),
    )


def trees(**options):
    fixed = {"max_depth": 4, "learning_rate": 0.1, "max_cat_to_onehot": 4, "n_jobs": 1}
    return XGBClassifier(enable_categorical=True, **fixed | options)


def judge(transformer, X, y, column, n_splits, by_class=False):
    """Return the mean figures over splits, with 30% of the rows held out of every fit."""
    group, rows = pd.factorize(X[column], sort=True)[0], []
    for train, test in ShuffleSplit(n_splits, test_size=0.3, random_state=0).split(X):
        Z = pd.DataFrame(transformer.fit(X.iloc[train], y[train]).transform(X))
        odds = (1 - y[train].mean()) / y[train].mean()
        predicted = trees(scale_pos_weight=odds).fit(Z.iloc[train], y[train]).predict(Z.iloc[test])
        rates = group_gaps(y[test], predicted, sensitive_features=group[test]).by_group
        parts = [(train[y[train] == label], test[y[test] == label]) for label in (0, 1)]
        finder = trees(n_estimators=200).fit(Z.iloc[train], group[train])
        found = {
            "Balanced accuracy": balanced_accuracy_score(y[test], predicted),
            "Gap": np.ptp(rates[["fpr", "fnr"]].to_numpy(), axis=0).max(),
            "AUC": np.mean([recovery(finder, Z, group, held) for _, held in parts]),
        }
        if by_class:
            finders = [trees().fit(Z.iloc[own], group[own]) for own, _ in parts]
            found["AUC, by class"] = np.mean(
                [recovery(f, Z, group, held) for f, (_, held) in zip(finders, parts, strict=True)]
            )
        rows.append(found)
    return pd.DataFrame(rows).mean().round(3).to_dict()


def recovery(finder, Z, group, rows):
    return roc_auc_score(group[rows], finder.predict_proba(Z.iloc[rows])[:, 1])


def peers_table():
    rows = []
    for name, n_splits in SPLITS.items():
        X, y, column = load(name)
        methods = {
            "column dropped": dropping(column),
            "CorrelationRemover": make_pipeline(
                encoding(X, column), CorrelationRemover(sensitive_feature_ids=[0])
            ),
            "RUVDebiaser": debiaser(column),
        }
        for method, transformer in methods.items():
            found = judge(transformer, X, y, column, n_splits, by_class=True)
            rows.append({"Data": name, "Features": method, **found})
    return Table(
        "XGBoost after RUVDebiaser, beside dropping the column and fairlearn's CorrelationRemover",
        "Means over three splits of Adult, four of GSS, and twenty of HMDA and of COMPAS, with 30% "
        "held out. The tables are raw, but CorrelationRemover gets dummies and medians. The model "
        "has 100 trees of depth 4 at rate 0.1, and balanced classes. The gap is the larger of the "
        "FPR and TPR gaps in each split; on HMDA's 714 test rows it is mostly sampling noise. The "
        "AUC is that of 200 such trees trained to find the protected attribute, averaged within "
        "classes. By class, a finder is trained on each class alone, so it also knows the label. "
        "RUVDebiaser was developed with these tables in view.",
        pd.DataFrame(rows),
    )


def strength_table():
    rows = []
    for name in ("Adult", "GSS"):
        X, y, column = load(name)
        for strength in np.linspace(0, 1.25, 6):
            found = judge(debiaser(column, strength=strength), X, y, column, SPLITS[name])
            rows.append({"Data": name, "Strength": strength, **found})
    return Table(
        "What removal costs, by strength", "The same splits and models.", pd.DataFrame(rows)
    )


def noise_table():
    rows = []
    for name in SPLITS:
        X, y, column = load(name)
        numbers = X.drop(columns=column).select_dtypes("number")
        ruv, deviations = debiaser(column).fit(X, y), numbers.std().to_numpy()
        plain, shares = ruv.transform(X), []
        for rng in np.random.default_rng(0).spawn(10):
            noise = 1e-6 * deviations * rng.normal(size=numbers.shape)
            noisy = ruv.transform(X.assign(**numbers + noise))
            pair = [each[numbers.columns].to_numpy(float) for each in (plain, noisy)]
            is_same = np.isclose(*pair, 0, 1e-4 * deviations, equal_nan=True).all(axis=1)
            for other in plain.columns.difference(numbers.columns):
                is_same &= (plain[other].cat.codes == noisy[other].cat.codes).to_numpy()
            shares.append(1 - is_same.mean())
        rows.append({"Data": name, "Rows that change": f"{np.mean(shares):.3%}"})
    return Table(
        "Rounding noise",
        "Every number gets normal noise of a millionth of its standard deviation before "
        "`transform`, ten times. A row changes if a category does, or if a number does by over a "
        "ten-thousandth of its standard deviation.",
        pd.DataFrame(rows),
    )


def run():
    yield peers_table()
    yield strength_table()
    yield noise_table()
