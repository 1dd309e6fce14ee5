"""
BuDRO on a raw table
====================

Whether 5,226 people arrested in Toronto for possessing marijuana were released with a summons
(Friendly's data, shipped with scikit-lego). The table goes in as it comes, and colour and sex are
protected.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklego.datasets import load_arrests
from xgboost import XGBClassifier

from skrank import BuDROClassifier
from skrank.fairness import consistency_score

X = load_arrests(as_frame=True)
y = X.pop("released") == "Yes"
X = X.astype(dict.fromkeys(["colour", "sex", "employed", "citizen"], "category"))  # For XGBoost.
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)

protected = ["colour", "sex"]
budro = BuDROClassifier(protected, monotone_constraints={"checks": -1})
models = {"XGBoost": XGBClassifier(enable_categorical=True), "BuDRO": budro}
for name, model in models.items():
    probability = model.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    print(
        f"{name:8} AUC {roc_auc_score(y_test, probability):.3f}, "
        f"log loss {log_loss(y_test, probability):.3f}, "
        f"same decision for any colour and sex: {consistency_score(model, X_test, protected):.1%}"
    )

# %%
# Who was compared with whom? Here are three people, each above the one they were moved onto.
source, destination = budro.transport_plan_.nonzero()
moves = np.column_stack([source, destination])[source != destination]
print(X_train.iloc[moves[:3].ravel()])

# %%
# The gap between the two losses is what the adversary gained in each round. The probabilities
# are calibrated, and the protected columns contribute nothing.
_, (rounds, calibration, columns) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
history = pd.DataFrame(budro.history_)[["loss", "robust_loss"]]
history.plot(ax=rounds, xlabel="Round", ylabel="Balanced log loss", title="Training")

for name, model in models.items():
    CalibrationDisplay.from_estimator(
        model, X_test, y_test, n_bins=8, strategy="quantile", name=name, ax=calibration
    )
calibration.set(xlabel="Predicted", ylabel="Share released", title="Held-out calibration")
calibration.set(xlim=(0.3, 1), ylim=(0.3, 1))

contributions = pd.DataFrame(budro.predict_contributions(X_test)[:, :-1], columns=X.columns)
contributions.abs().mean().sort_values().plot.barh(ax=columns)
columns.set(xlabel="Mean absolute contribution to the log-odds", title="What counts")
plt.show()
