"""
A gene panel that can be ordered
================================

Choose 30 genes for a spatial assay that saturates on bright genes, see which cell types it would
confuse, and plan for probes that fail. The data are 700 blood cells of Zheng et al. (2017).
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc

import skrank
from skrank.selection import PanelDisplay

source = sc.datasets.pbmc68k_reduced()
cells = source.raw.to_adata()
cells.X = np.round(np.expm1(cells.X.toarray()) * cells.obs[["n_counts"]].to_numpy() / 1e4)

# %%
# A budget of counts
# ------------------
# A panel's load is the sum of its genes' mean counts in a cell type. Allow a third of the free one.
skrank.tl.select_panel(cells, "bulk_labels", 30, key_added="free")
free = cells.uns["free"]["classes"]
budget = free["load"].max() / 3
skrank.tl.select_panel(cells, "bulk_labels", 30, budget=budget, class_weight="balanced")
classes = cells.uns["panel"]["classes"]
print(classes[["class", "closest", "confusion", "best_marker", "load"]].round(2).to_string())

figure, (left, right) = plt.subplots(1, 2, figsize=(13, 6), layout="constrained")
left.barh(free["class"], free["load"], color="lightgrey", label="Free")
left.barh(classes["class"], classes["load"], label="With a budget")
left.set_xlabel("Counts per cell")
left.legend()
PanelDisplay.from_adata(cells, ax=right)
plt.show()

# %%
# Substitutes
# -----------
# Each of these swaps stays within the budget.
print(cells.uns["panel"]["substitutes"].head(6).round(2).to_string(index=False))

# %%
# Without labels
# --------------
# This panel keeps the principal components, and never sees the cell types.
skrank.tl.select_panel(cells, None, 30, use_rep="X_pca", key_added="unlabelled")
print(cells.uns["unlabelled"]["genes"][:10].tolist())
