"""
Seven solvers for one likelihood
================================

The six alternating solvers that Mukherjee and Fan compare, and the default, extrapolated EM. All
start from the same factors, and none is tuned.
"""

# %%
import matplotlib.pyplot as plt

from skrank import SampledNMF
from skrank.datasets import make_tree_counts
from skrank.decomposition import ConvergenceDisplay

X = make_tree_counts(500, 500, n_branches=5, divergence=1.5, random_state=0).data

# %%
# An iteration of EM is one pass over the counts, and of the others ten, so time is the fair axis.
ConvergenceDisplay.from_estimator(SampledNMF(6, max_iter=60, random_state=0), X)

# %%
# The step rule
# -------------
# Each row lengthens its step after a pass that lowered its loss, and otherwise undoes the pass and
# halves the step. With fixed steps, a short one is slow and a long one never settles.
settings = {
    "step rule": {},
    "fixed, short": {"adaptive_step": False, "learning_rate": 0.05},
    "fixed, long": {"adaptive_step": False, "learning_rate": 1.0},
}
fits = {
    label: SampledNMF(6, solver="gd", max_iter=60, tol=0, random_state=0, **options).fit(X)
    for label, options in settings.items()
}
ConvergenceDisplay.from_estimators(fits)
plt.show()
