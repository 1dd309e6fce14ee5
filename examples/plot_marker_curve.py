"""
How many markers are enough?
============================

Cross-validate RankCorr, SPA and panels against the number of genes: first on 700 blood cells of
Zheng et al. (2017), then on simulated counts whose markers are known.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc

from skrank import PanelSelector, RankCorrSelector, SPASelector
from skrank.datasets import make_counts
from skrank.selection import MarkerCurveDisplay, marker_curve

cells = sc.datasets.pbmc68k_reduced()
counts = np.round(np.expm1(cells.raw.X.toarray()) * cells.obs[["n_counts"]].to_numpy() / 1e4)
selectors = {
    "RankCorr": RankCorrSelector(),
    "SPA": SPASelector(normalize=True),
    "Panel": PanelSelector(),
}
curve = marker_curve(
    selectors,
    counts,
    cells.obs["bulk_labels"],
    sizes=[5, 10, 20, 40, 80],
    evaluators=["nearest_centroid", "louvain"],
)

# %%
# With known markers, and none of the evaluators, the curve is a ROC.
simulated = make_counts(fold_change=1.5, random_state=0)
recovery = marker_curve(
    selectors,
    simulated.data,
    simulated.target,
    sizes=[10, 25, 50, 100, 200, 500],
    true_markers=simulated.markers,
    evaluators=[],
)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
MarkerCurveDisplay(curve).plot(axes[0], metric="nearest_centroid_error")
MarkerCurveDisplay(curve).plot(axes[1], metric="louvain_ari")
MarkerCurveDisplay(recovery).plot(axes[2], metric="roc")
for ax, title in zip(axes, ["Blood cells", "Blood cells", "Simulated"], strict=True):
    ax.set_title(title)
plt.show()
