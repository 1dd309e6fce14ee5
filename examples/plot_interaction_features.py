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
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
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

# %%
# A wider table
# -------------
# Whether a handwritten digit is odd, from its 64 pixels, which make 2,016 pairs.
X, digit = load_digits(return_X_y=True)
folds = KFold(5, shuffle=True, random_state=0)
for name, first_step in (("Linear", None), ("With 20 crosses", InteractionFeatures(20))):
    model = make_pipeline(first_step, StandardScaler(), LogisticRegression())
    print(f"{name}: accuracy {cross_val_score(model, X, digit % 2, cv=folds).mean():.3f}")
plt.show()
