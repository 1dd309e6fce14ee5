"""
Selecting the columns of a table
================================

Choose among the columns of a raw table, and tune their number inside a Pipeline. The data are 5,226
arrests in Toronto, as scikit-lego ships them, and the target is whether the person was released.
Two columns that mean nothing are added: an identifier, and 1,000 random codes.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklego.datasets import load_arrests

from skrank import PanelSelector
from skrank.selection import MarkerCurveDisplay, marker_curve

X = load_arrests(as_frame=True)
y = X.pop("released")
X["case"] = [f"case {row}" for row in range(len(X))]
X["code"] = [f"K{code}" for code in np.random.default_rng(0).integers(1000, size=len(X))]

# %%
# What each column adds
# ---------------------
print(PanelSelector().fit(X, y).panel_table()[["feature", "gain", "error"]].round(3))

# %%
# How many are enough
# -------------------
judge = {"estimator": LogisticRegression(), "scoring": "roc_auc"}
MarkerCurveDisplay(marker_curve(PanelSelector(), X, y, sizes=range(1, 8), cv=3, **judge)).plot()
plt.show()

# %%
# In a Pipeline
# -------------
# The chosen columns keep their dtypes, so the next step can tell text from numbers.
encode = make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
steps = [("select", PanelSelector()), ("encode", encode), ("model", LogisticRegression())]
sizes = {"select__n_features_to_select": [2, 4, 6]}
search = GridSearchCV(Pipeline(steps), sizes, scoring="roc_auc", cv=3).fit(X, y)
print(search.best_estimator_["select"].get_feature_names_out())
