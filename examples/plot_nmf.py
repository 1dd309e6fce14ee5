"""
Gene programs in blood cells
============================

Factorize the raw counts of 700 blood cells, let held-out likelihood choose the number of
components, and compare the components with cell types that the fit never saw.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.model_selection import GridSearchCV, KFold

from skrank import SampledNMF

adata = sc.datasets.pbmc68k_reduced()
depths = adata.obs["n_counts"].to_numpy()[:, None]
values = np.round(np.expm1(adata.raw.X.toarray()) * depths / 1e4)
counts = pd.DataFrame(values, index=adata.obs_names, columns=adata.raw.var_names)

# %%
# Choose the number of components
# -------------------------------
# ``score`` needs no labels. It also shows that these counts vary more than Poisson's would.
grid = {"n_components": [2, 4, 6, 9, 14, 20], "distribution": ["poisson", "negative_binomial"]}
folds = KFold(2, shuffle=True, random_state=0)
search = GridSearchCV(SampledNMF(random_state=0), grid, cv=folds).fit(counts)

scores = pd.DataFrame(search.cv_results_["params"]).assign(
    score=search.cv_results_["mean_test_score"]
)
ax = scores.pivot(index="n_components", columns="distribution", values="score").plot(marker="o")
ax.set(ylabel="Held-out log-likelihood per cell", xticks=grid["n_components"])
print(search.best_params_)

# %%
# Read the components
# -------------------
nmf = search.best_estimator_
loadings = nmf.transform(counts)
shares = pd.DataFrame(loadings / loadings.sum(axis=1, keepdims=True), index=counts.index)
by_type = shares.groupby(adata.obs["bulk_labels"], observed=True).mean()
genes = nmf.top_features(3, by="specificity").apply(", ".join)

figure, ax = plt.subplots(figsize=(8, 6.5), layout="constrained")
figure.colorbar(ax.imshow(by_type.T, cmap="Blues", aspect="auto"), label="Mean share of a cell")
ax.set_xticks(range(len(by_type)), by_type.index, rotation=45, ha="right")
ax.set_yticks(range(len(genes)), genes)
plt.show()
