"""
A table as it comes
===================

This staff table has an email column, a salary with one "?", and a ``gender`` column that repeats
``sex`` but for a typo. BuDRO reads the salary, forgets the addresses and protects both columns.
"""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skrank import BuDROClassifier

rng = np.random.default_rng(0)
sex, salary = rng.choice(["F", "M"], 1000), rng.lognormal(10.5, 0.3, 1000)
X = pd.DataFrame(
    {
        "email": [f"staff{number}@example.org" for number in range(1000)],
        "sex": sex,
        "gender": ["?", *np.where(sex == "F", "female", "male")[1:]],
        "salary": ["?", *salary.round(2).astype(str)[1:]],
        "hired": (
            pd.Timestamp("2015") + pd.to_timedelta(rng.integers(3000, size=1000), "D")
        ).astype(str),
    }
)
promoted = 4 * np.log(salary / 40_000) + (sex == "M") + rng.logistic(size=1000) / 2 > 0

model = BuDROClassifier("sex").fit(X, promoted)
print(model.feature_kinds_, model.copies_, sep="\n\n")
print("\nAddresses in the saved model:", pickle.dumps(model).count(b"@example.org"))

# %%
# Only the salary and the date can change a prediction.

_, ax = plt.subplots(figsize=(6, 2.5), layout="constrained")
ax.barh(X.columns[::-1], model.feature_importances_[::-1])
ax.set_xlabel("Importance")
plt.show()
