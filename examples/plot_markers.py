"""
From markers to a panel to scanpy's plots
=========================================

Find the genes that mark each kind of blood cell, then the twenty that together tell the kinds
apart. The data are 700 cells of Zheng et al. (2017), as scanpy ships them.
"""

# %%
import matplotlib.pyplot as plt
import scanpy as sc

import skrank
from skrank.selection import MarkerDotDisplay

cells = sc.datasets.pbmc68k_reduced().raw.to_adata()  # Log-normalised values.

# %%
# Wilcoxon's test
# ---------------
# The result goes where scanpy's own would, so its tables and plots read it.
skrank.tl.rank_genes_groups(cells, "bulk_labels")
print(cells.uns["rank_genes_groups"]["scale"])
print(skrank.tl.marker_table(cells, "CD19+ B", n_genes=5).to_string(index=False))

# %%
# The same as an estimator
# ------------------------
selector = skrank.RankCorrSelector(direction="up").fit(cells.to_df(), cells.obs["bulk_labels"])
MarkerDotDisplay.from_estimator(selector, n_markers=3)
plt.show()

# %%
# A panel
# -------
# CD3D is on the panel already, and ribosomal genes are not wanted.
ribosomal = cells.var_names.str.match("RP[LS]")
skrank.tl.select_panel(cells, "bulk_labels", 20, include=["CD3D"], exclude=ribosomal)
print(cells.uns["panel"]["steps"].head(8).round(2).to_string(index=False))
figure, ax = plt.subplots(figsize=(11, 4.5), gridspec_kw={"left": 0.22, "bottom": 0.25})
sc.pl.dotplot(cells, list(cells.uns["panel"]["genes"]), "bulk_labels", standard_scale="var", ax=ax)
