"""
Feature crosses for a linear model
==================================

An abalone's age is not a sum of separate effects of its measurements. The screen finds the pairs
that act together, and gives a linear model one more feature for each.
"""

# %%
# The table has 4,177 abalones, and comes with scikit-lego. The screen runs inside each fold.
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklego.datasets import load_abalone

from skrank.interaction import InteractionDisplay, InteractionFeatures

X = load_abalone(as_frame=True)
y = X.pop("rings")
encode = make_column_transformer((OneHotEncoder(), ["sex"]), remainder=StandardScaler())
models = {
    "Linear": make_pipeline(encode, RidgeCV()),
    "Linear, with crosses": make_pipeline(InteractionFeatures(10), encode, RidgeCV()),
}
folds = KFold(5, shuffle=True, random_state=0)
scores = pd.DataFrame({name: cross_val_score(m, X, y, cv=folds) for name, m in models.items()})
print("R² in each held-out fold:", scores.round(3), sep="\n")

# %%
# The pairs, and the table of the best one.
crosses = InteractionFeatures(10).fit(X, y)
print(crosses.pairs_[["first", "second", "p_adjusted", "effect_size"]])

figure, axes = plt.subplots(1, 2, figsize=(12, 5), layout="constrained")
InteractionDisplay(crosses).plot(axes[0], kind="circular").plot_pair(0, axes[1])
plt.show()
