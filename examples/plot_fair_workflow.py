"""
From a raw CSV to an audited predictions file
=============================================

The whole of a competition entry: read the files, prepare the columns, resample, tune a
:class:`~skrank.fairness.BuDROClassifier` within a fairness limit, audit it, and write the
predictions. The data are Toronto arrests, and the task is to predict who was held.
"""

# %%
# Lay the data out as a competition would: ``train.csv``, and ``test.csv`` without the label.
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import KBinsDiscretizer
from sklego.datasets import load_arrests

from skrank.fairness import (
    BuDROClassifier,
    FairProjector,
    ReweighingSampler,
    TradeoffDisplay,
    audit,
    make_gap_scorer,
    most_accurate_within,
)

scratch = TemporaryDirectory()
folder = Path(scratch.name)
arrests = load_arrests(as_frame=True).rename_axis("id")
labelled, unlabelled = train_test_split(arrests, test_size=700, random_state=0)
labelled.to_csv(folder / "train.csv")
unlabelled.drop(columns="released").to_csv(folder / "test.csv")

# %%
# Read it back, and keep some rows aside for the audit.
X = pd.read_csv(folder / "train.csv", index_col="id")
y = X.pop("released").map({"Yes": "released", "No": "held"})
X_train, X_audit, y_train, y_audit = train_test_split(X, y, test_size=0.35, random_state=0)

# %%
# BuDRO reads text as it comes, so the ColumnTransformer only does our own feature work. It must
# keep the column names, by which the later steps find the protected columns.
columns = ColumnTransformer(
    [("age_band", KBinsDiscretizer(6, encode="ordinal", strategy="kmeans"), ["age"])],
    remainder="passthrough",
    verbose_feature_names_out=False,
).set_output(transform="pandas")
pipeline = Pipeline(
    [
        ("columns", columns),
        ("sampler", ReweighingSampler("colour", random_state=0)),
        (
            "model",
            BuDROClassifier(
                ["colour", "sex"], class_weight="balanced", n_estimators=50, random_state=0
            ),
        ),
    ]
)

# %%
# Take the most accurate candidate whose gap between the colours is at most 0.18.
search = GridSearchCV(
    pipeline,
    {"model__epsilon": [0.0, "auto"], "model__max_depth": [2, 5]},
    scoring={"balanced accuracy": "balanced_accuracy", "gap": make_gap_scorer("colour")},
    refit=most_accurate_within(at_most={"gap": 0.18}, score="balanced accuracy"),
    cv=3,
).fit(X_train, y_train)
TradeoffDisplay.from_search(search, score="balanced accuracy", limit=0.18)

# %%
# Audit the chosen Pipeline. Colour and sex never change a prediction, yet the groups' error
# rates still differ: those are two kinds of fairness, and the report shows both. Here
# people count as similar if all their other columns are close.
protected = ["colour", "sex"]
similar = FairProjector(protected, learn_directions=False)
report = audit(
    search,
    X_audit,
    y_audit,
    protected,
    limits={"equalized_odds": 0.18},
    vary=["citizen"],
    fair_metric=similar,
    pos_label="released",
)
print(report)

# %%
# Write the predictions.
test = pd.read_csv(folder / "test.csv", index_col="id")
predictions = pd.DataFrame(search.predict_proba(test), test.index, search.classes_)[["held"]]
predictions.assign(prediction=search.predict(test)).to_csv(folder / "predictions.csv")
print(pd.read_csv(folder / "predictions.csv").head())
scratch.cleanup()
plt.show()
