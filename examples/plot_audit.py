"""
A fairness review, with a report to sign
========================================

:func:`~skrank.fairness.audit` judges any fitted model by limits. This one predicts who was released
after an arrest in Toronto. It never sees colour or sex, which are held apart for the review.
"""

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, train_test_split
from sklego.datasets import load_arrests

from skrank.fairness import audit

arrests = load_arrests(as_frame=True)
X = pd.get_dummies(arrests[["age", "checks", "employed", "citizen"]], drop_first=True)
X_train, X_test, y_train, y_test, _, attributes = train_test_split(
    X, arrests["released"], arrests[["colour", "sex"]], test_size=0.5, random_state=0
)
model = FixedThresholdClassifier(LogisticRegression(), threshold=0.8).fit(X_train, y_train)

# %%
# Release is the favourable outcome. A limit is met only if its whole interval is within it.
report = audit(
    model,
    X_test,
    y_test,
    sensitive_features=attributes,
    pos_label="Yes",
    limits={"equalized_odds": 0.1, "impact_ratio": 0.8},
)
print(report)

# %%
# Leaving colour out did not close its gaps, because other columns stand in for it.
proxies = report.proxies.loc["colour", "auc"]
ax = plt.subplots(figsize=(6, 2.5), layout="constrained")[1]
ax.barh(proxies.index[::-1], proxies[::-1] - 0.5, left=0.5)
ax.set(xlim=(0.5, 1), xlabel="AUC for colour, from each column alone")

# %%
# The page holds all of this, with charts, and can be mailed or printed as it is.
with TemporaryDirectory() as folder:
    path = Path(folder, "report.html")
    report.save(path, title="Release after arrest")
    print(f"Passed: {report.passed}. The page has {path.stat().st_size // 1000} kB.")

# %%
# A regressor's gaps and limits are in the target's units.
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
regressor = LinearRegression().fit(X_train, y_train)
report = audit(regressor, X_test, y_test, "sex", limits={"demographic_parity": 25})
print(report.verdicts.drop(columns="reason").round(1))
print(report.shifts.round(1))
plt.show()
