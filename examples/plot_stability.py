"""
How far down a marker list can be trusted
=========================================

A selector returns as many genes as it is asked for, whether or not they mean anything. Fitting
it on separate halves of the cells shows how many come back.
"""

# %%
# First, simulated counts with exactly 50 markers. The halves agree best on the top 50, and
# their agreement then falls towards chance.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from skrank import ConsensusSelector, RankCorrSelector
from skrank.datasets import make_counts
from skrank.ranking import StabilityDisplay, jaccard_index

counts = make_counts(2000, 3000, n_classes=5, n_markers=10, random_state=0)
figure, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
StabilityDisplay.from_estimator(
    RankCorrSelector(), counts.data, counts.target, random_state=0, ax=axes[0]
)
axes[0].set_title("Simulated, 50 true markers")

# Real blood cells (Zheng et al. 2017, as shipped with scanpy) have no such sharp edge. With their
# labels shuffled, nothing replicates.
adata = sc.datasets.pbmc68k_reduced()
X, y = adata.raw.to_adata().to_df(), adata.obs["bulk_labels"]
shuffled = np.random.default_rng(0).permutation(y)
for ax, labels, title in zip(
    axes[1:], (y, shuffled), ("Blood cells", "Labels shuffled"), strict=True
):
    StabilityDisplay.from_estimator(RankCorrSelector(), X, labels, random_state=0, ax=ax)
    ax.set_title(title)

# %%
# A consensus
# -----------
# ``ConsensusSelector`` merges the rankings from many halves. Its selection frequencies tell the
# genes that every fit picks from those that could be swapped for others.
base = RankCorrSelector(20)
consensus = ConsensusSelector(base, random_state=0).fit(X, y)
frequency = pd.Series(consensus.selection_frequency_, X.columns)
chosen = frequency.iloc[np.argsort(consensus.ranking_)[:20]]

figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
chosen.plot.bar(ax=ax, xlabel="", ylabel="Share of fits that select it")
ax.set_title("The consensus genes, best first")

# %%
# Whether a consensus is more stable than its base selector depends on the selector, so measure
# it: choose a panel on each of two halves, and compare the panels.
for selector in (base, consensus):
    overlaps = []
    for seed in range(3):
        halves = train_test_split(X.index, test_size=0.5, stratify=y, random_state=seed)
        fits = [clone(selector).fit(X.loc[cells], y[cells]) for cells in halves]
        overlaps.append(jaccard_index(*(fit.get_feature_names_out() for fit in fits)))
    print(f"{type(selector).__name__}: Jaccard index {np.mean(overlaps):.2f}")
plt.show()
