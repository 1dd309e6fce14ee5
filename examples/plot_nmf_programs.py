"""
Consensus programs, and new cells on them
=========================================

Find the gene programs on which restarts agree in 500 blood cells. Then look for those programs in
200 other cells, of which only a third of the genes were measured.
"""

# %%
import anndata
import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc

import skrank
from skrank.decomposition import ConsensusDisplay

blood = sc.datasets.pbmc68k_reduced()
depths = blood.obs["n_counts"].to_numpy()[:, None]
counts = np.round(np.expm1(blood.raw.X.toarray()) * depths / 1e4)
adata = anndata.AnnData(counts, blood.obs[["bulk_labels"]], blood.raw.var[[]])
reference, query = adata[:500].copy(), adata[500:, ::3].copy()

# %%
# Choose the number of programs
# -----------------------------
# Each dot is a program. Take the most that stay stable while the score still rises.
nmf = skrank.ConsensusNMF(n_restarts=6, random_state=0)
ConsensusDisplay.from_estimator(nmf, reference.X, n_components=[3, 5, 7, 10, 14])

# %%
# Fit the reference, and project the query
# ----------------------------------------
skrank.tl.nmf(reference, 7, n_restarts=20)
skrank.tl.project_nmf(query, reference)

result = query.uns["nmf"]
labels = [
    f"{', '.join(genes[:3])} ({stability:.2f})"
    for genes, stability in zip(result["top_genes"].values(), result["stability"], strict=True)
]
figure, axes = plt.subplots(1, 2, figsize=(10, 5), sharey=True, layout="constrained")
for ax, (title, cells) in zip(axes, {"Reference": reference, "Query": query}.items(), strict=True):
    by_type = cells.obs.groupby("bulk_labels", observed=True).mean()
    image = ax.imshow(by_type.T, cmap="Blues", aspect="auto", vmin=0, vmax=1)
    ax.set_xticks(range(len(by_type)), by_type.index, rotation=45, ha="right")
    ax.set_title(title)
axes[0].set_yticks(range(len(labels)), labels)
axes[0].set_ylabel("Top genes (stability)")
figure.colorbar(image, label="Mean share of a cell")
plt.show()
