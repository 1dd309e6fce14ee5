"""
A branching tree from very few counts
=====================================

Cells differentiate along a trunk that forks in two. When each cell gives only a few counts, most
of what least squares sees is depth and sampling noise. A Poisson likelihood expects both.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import procrustes
from sklearn.decomposition import NMF, PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from skrank import LogNormalizer, SampledNMF
from skrank.datasets import make_tree_counts

tree = make_tree_counts(1500, 1000, counts_per_cell=5000, divergence=2, random_state=0)


def states(loadings, components):
    """Project the fitted frequencies, on a square-root scale, onto a plane."""
    return PCA(2, random_state=0).fit_transform(np.sqrt(normalize(loadings @ components, "l1")))


def embeddings(counts):
    logged = LogNormalizer().fit_transform(counts)
    squares = NMF(4, init="nndsvda", max_iter=2000, tol=1e-3, random_state=0)
    poisson = SampledNMF(4, random_state=0)
    return {
        "PCA of log-normalised counts": PCA(2, random_state=0).fit_transform(logged),
        "Least-squares NMF": states(squares.fit_transform(counts), squares.components_),
        "SampledNMF": states(poisson.fit_transform(counts), poisson.components_),
    }


# %%
# Keep each count with a small probability. Every panel is turned to match the true states, and
# says how often a cell's neighbours in it give its branch.
truth = states(tree.loadings, tree.components)
figure, grid = plt.subplots(2, 4, figsize=(12, 6), layout="constrained")
for axes, kept in zip(grid, (0.1, 0.02), strict=True):
    counts = tree.data.copy()
    counts.data = np.random.default_rng(0).binomial(counts.data, kept)
    axes[0].set_ylabel(f"{counts.sum(axis=1).mean():.0f} counts per cell")
    panels = {"Truth": truth, **embeddings(counts)}
    for ax, (name, points) in zip(axes, panels.items(), strict=True):
        accuracy = cross_val_score(KNeighborsClassifier(15), points, tree.target).mean()
        ax.scatter(*procrustes(truth, points)[1].T, c=[f"C{b}" for b in tree.target], s=4)
        ax.set(title=f"{name}: {accuracy:.0%}", xticks=[], yticks=[])
plt.show()
