"""
Selecting the columns of a table
================================

Tune the number of columns inside a Pipeline, on the diabetes data of Efron et al. (2004). The
target is an amount stored as whole numbers, so the selector must be told that it is not classes.
"""

# %%
import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skrank import PanelSelector, RankCorrSelector, SPASelector

X, y = load_diabetes(return_X_y=True, as_frame=True)
sizes = range(1, 11)

figure, ax = plt.subplots(layout="constrained")
for selector in (RankCorrSelector, SPASelector, PanelSelector):
    steps = [("select", selector(target_type="continuous")), ("model", LinearRegression())]
    search = GridSearchCV(Pipeline(steps), {"select__n_features_to_select": sizes}).fit(X, y)
    ax.plot(sizes, search.cv_results_["mean_test_score"], marker="o", label=selector.__name__)
ax.set(xlabel="Columns", ylabel="Held-out R²")
ax.legend()
plt.show()

# %%
# The panel says what each column added to those before it.
print(search.best_estimator_["select"].panel_table())
