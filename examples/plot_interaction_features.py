"""
Feature crosses for a linear model
==================================

A diet changes how fast a chick grows, which no sum of an effect of diet and one of age can say. The
screen finds the pair, and gives a linear model one more feature for it.
"""

# %%
# The table has 578 weighings of 50 chicks, and comes with scikit-lego. The screen runs inside each
# fold, and whole chicks are held out.
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklego.datasets import load_chicken

from skrank.interaction import InteractionDisplay, InteractionFeatures

X = load_chicken(as_frame=True)
y, chicks = X.pop("weight"), X.pop("chick")
encode = make_column_transformer((OneHotEncoder(), ["diet"]), remainder=StandardScaler())
models = {
    "Linear": make_pipeline(encode, RidgeCV()),
    "Linear, with crosses": make_pipeline(InteractionFeatures(), encode, RidgeCV()),
}
scores = {
    name: cross_val_score(model, X, y, groups=chicks, cv=GroupKFold(5))
    for name, model in models.items()
}
print("R² in each held-out fold:", pd.DataFrame(scores).round(3), sep="\n")

# %%
# The pair, and its table.
crosses = InteractionFeatures().fit(X, y)
print(crosses.pairs_[["first", "second", "p_adjusted", "effect_size"]])
InteractionDisplay(crosses).plot_pair(0)
plt.show()
