"""
What BuDRO does, in two features
================================

Vargo's loan illustration. A lender knows each applicant's credit score, and the make-up of their
neighbourhood, which should not count. Plain boosting learns a different bar for each
neighbourhood. BuDRO's adversary may move people sideways for free, which levels the bar.
"""

# %%
# 125 applicants live on the left and 25 on the right. In each cluster the line between those who
# repay and those who default runs along a diagonal.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.inspection import DecisionBoundaryDisplay
from xgboost import XGBClassifier

from skrank import BuDROClassifier

rng = np.random.default_rng(0)
across, credit = rng.normal(0, 0.6, size=(2, 150))
side = np.where(np.arange(150) < 125, -1, 1)
X = pd.DataFrame({"neighbourhood": across + 2 * side, "credit score": credit})
y = (credit > -side * across).astype(int)

# %%
# The fair metric is any transformer. Here it keeps the credit score alone. The trees may still
# split on the neighbourhood, so that only the adversary stands in their way.
only_credit = make_column_transformer(("passthrough", ["credit score"]))
plain = XGBClassifier().fit(X, y)
fair = BuDROClassifier(
    "neighbourhood",
    fair_metric=only_credit,
    epsilon=0.01,
    split_on_protected=True,
    learning_rate=0.04,
).fit(X, y)

for name, model in [("XGBoost", plain), ("BuDRO", fair)]:
    moved = [model.predict(X.assign(neighbourhood=place)) for place in (-3, -2, -1, 1, 2, 3)]
    print(f"{name}: {np.mean(np.ptp(moved, axis=0) == 0):.0%} get one decision wherever they live")

# %%
# ``transport_plan_`` says who was compared with whom in the last round. The arrows are its
# thirty longest moves: each leads to someone with nearly the same score.
figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
for ax, model, title in zip(axes, (plain, fair), ("XGBoost", "BuDRO"), strict=True):
    regions = DecisionBoundaryDisplay.from_estimator(
        model, X, ax=ax, eps=0.3, plot_method="pcolormesh", cmap="RdBu", vmin=0, vmax=1, alpha=0.7
    )
    for label, colour, name in [(1, "tab:blue", "repaid"), (0, "tab:red", "defaulted")]:
        ax.scatter(*X[y == label].T.to_numpy(), c=colour, edgecolor="white", label=name, zorder=3)
    ax.set_title(title)
    ax.label_outer()

source, destination = fair.transport_plan_.nonzero()
start, end = X.to_numpy()[source], X.to_numpy()[destination]
for move in np.argsort(-np.linalg.norm(end - start, axis=1))[:30]:
    axes[1].annotate("", end[move], start[move], arrowprops={"arrowstyle": "->", "alpha": 0.5})
axes[0].legend(loc="lower center")
figure.colorbar(regions.surface_, ax=axes, label="Probability of repaying")
plt.show()
