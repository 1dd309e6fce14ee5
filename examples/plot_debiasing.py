"""
Debias features, and tune how far
=================================

Toronto police released some of the people whom they arrested with a little marijuana, and held
the others. A model of that decision treats Black and white people differently even without the
``colour`` column, because other columns, such as the number of police checks, carry it.
:class:`~skrank.fairness.RUVDebiaser` takes that part out of them.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklego.datasets import load_arrests
from xgboost import XGBClassifier

from skrank.fairness import (
    DebiasingDisplay,
    RUVDebiaser,
    TradeoffDisplay,
    group_gaps,
    make_gap_scorer,
    most_accurate_within,
)

X = load_arrests(as_frame=True)
y = (X.pop("released") == "No").astype(int)
X = X.astype(dict.fromkeys(["sex", "employed", "citizen"], "category"))
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)

# %%
# Groups are compared among people with the same outcome. The summary shows which columns told
# them apart, and how many rows had to move.
ruv = RUVDebiaser("colour").fit(X_train, y_train)
print(ruv.summary_.round(2))
DebiasingDisplay.from_estimator(ruv)

# %%
# Counts stay counts and categories stay categories, and the groups come to look alike.
checks = {"Before": X_test["checks"], "After": ruv.transform(X_test)["checks"]}
figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for ax, (title, values) in zip(axes, checks.items(), strict=True):
    shares = values.groupby(X_test["colour"]).value_counts(normalize=True)
    shares.unstack(0).reindex(range(7)).plot.bar(
        ax=ax, title=title, rot=0, ylabel="share of the group"
    )

# %%
# Removal costs accuracy. Search for the most accurate strength whose gap is at most 0.1.
trees = XGBClassifier(n_estimators=30, max_depth=2, scale_pos_weight=5, enable_categorical=True)
search = GridSearchCV(
    make_pipeline(RUVDebiaser("colour"), trees),
    {"ruvdebiaser__strength": np.linspace(0, 1, 5)},
    scoring={"balanced accuracy": "balanced_accuracy", "gap": make_gap_scorer("colour")},
    refit=most_accurate_within(at_most={"gap": 0.1}, score="balanced accuracy"),
    cv=3,
).fit(X_train, y_train)
TradeoffDisplay.from_search(search, score="balanced accuracy", limit=0.1)

# %%
# Check the choice on rows that the search never saw.
print(group_gaps(y_test, search.predict(X_test), sensitive_features=X_test["colour"]))
plt.show()
