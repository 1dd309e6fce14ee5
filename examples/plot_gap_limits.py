"""
Meeting a limit on gaps
=======================

Simulated hiring, in which experience and the field of study both go with sex. One fit gives a
model that meets the four-fifths rule without reading sex, and shows what each step there costs.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skrank import BuDROClassifier, BuDRORegressor
from skrank.fairness import TradeoffDisplay, group_gaps

rng = np.random.default_rng(0)
is_man = rng.random(12_000) < 0.5
X = pd.DataFrame(
    {
        "sex": np.where(is_man, "man", "woman"),
        "years": rng.gamma(4, np.where(is_man, 2.6, 1.9)),
        "field": np.where(rng.random(12_000) < np.where(is_man, 0.85, 0.15), "physics", "law"),
        "test": rng.normal(60, 10, 12_000),
    }
)
merit = 0.3 * X["years"] + 0.1 * X["test"] + rng.logistic(size=12_000)
train, test, is_hired = X[:8000], X[8000:], merit > 9

model = BuDROClassifier("sex", max_gap=0.06, min_impact_ratio=0.8).fit(train, is_hired[:8000])
print(f"Held-out gap {model.gap_:.3f} ± {model.gap_error_:.3f}, ratio {model.impact_ratio_:.2f}")
hired = model.predict(test.drop(columns="sex"))
print(group_gaps(is_hired[8000:], hired, sensitive_features=test["sex"]))

TradeoffDisplay.from_estimator(model)
plt.show()

# %%
# For an amount, the limit is on the difference in mean prediction, in the amount's own units.
pay = 20_000 + 3000 * merit
for max_gap in (None, 1000):
    regressor = BuDRORegressor("sex", max_gap=max_gap).fit(train, pay[:8000])
    means = test.assign(offer=regressor.predict(test)).groupby("sex")["offer"].mean()
    r2 = regressor.score(test, pay[8000:])
    print(f"max_gap={max_gap}: offers differ by {np.ptp(means):,.0f}, at R² {r2:.2f}")
