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
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklego.datasets import load_arrests

from skrank.fairness import (
    RUVDebiaser,
    TradeoffDisplay,
    group_gaps,
    make_gap_scorer,
    most_accurate_within,
)

arrests = load_arrests(as_frame=True)
X = arrests[["colour", "year", "age", "checks"]].assign(
    employed=arrests["employed"] == "Yes", citizen=arrests["citizen"] == "Yes"
)
y = arrests["released"].map({"Yes": "released", "No": "held"})
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)

# %%
# The effect of colour is estimated among people with the same outcome.
ruv = RUVDebiaser("colour").set_output(transform="pandas").fit(X_train, y_train)
print(ruv.effects_.round(2))

# %%
# Counts stay counts: some rows move to another level, and the groups come to look alike.
checks = {"Before": X_test["checks"], "After": ruv.transform(X_test)["checks"]}
figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for ax, (title, values) in zip(axes, checks.items(), strict=True):
    shares = values.astype(int).groupby(X_test["colour"]).value_counts(normalize=True)
    shares.unstack(0).reindex(range(7)).plot.bar(
        ax=ax, title=title, rot=0, ylabel="share of the group"
    )

# %%
# Search for the most accurate strength whose gap is at most 0.1.
search = GridSearchCV(
    make_pipeline(
        RUVDebiaser("colour"), LogisticRegression(class_weight="balanced", solver="newton-cholesky")
    ),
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
