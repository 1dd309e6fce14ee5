"""Simulated counts of cells that differentiate along a branching tree."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch, check_random_state

from skrank._core.checks import check_count, check_number

_VALUES_PER_DRAW = 2**22


def make_tree_counts(
    n_cells: int = 1000,
    n_genes: int = 1000,
    *,
    n_branches: int = 3,
    counts_per_cell: float = 500.0,
    depth_spread: float = 0.5,
    divergence: float = 1.0,
    dispersion: Any = 0.0,
    random_state: Any = None,
) -> Bunch:
    """Simulate counts sampled from states that lie on the branches of a binary tree.

    Each of the ``n_branches + 1`` nodes has a profile of gene frequencies, which differs from its
    parent's in a fifth of the genes. A cell mixes the profiles at the two ends of its branch, so
    the means have exactly that many non-negative components.

    Parameters
    ----------
    n_cells, n_genes : int
    n_branches : int, default=3
        Branch b runs from node ``(b + 1) // 2`` to node ``b + 1``: a trunk, then forks.
    counts_per_cell : float, default=500.0
        The mean total of a cell. Lowering it is the same as down-sampling the counts.
    depth_spread : float, default=0.5
        The standard deviation of the logarithm of the cells' depths.
    divergence : float, default=1.0
        The standard deviation of the log fold change of a gene that changes along a branch.
    dispersion : float or array of shape (n_genes,), default=0.0
        The variance is mean + dispersion × mean². Zero gives Poisson counts.
    random_state : int or RandomState, optional

    Returns
    -------
    Bunch
        ``data``, int32 CSR counts; ``target``, each cell's branch; ``pseudotime``, its distance
        from the root in branches; ``loadings`` and ``components``, whose product is the mean; and
        ``edges``, the parent and child node of each branch.

    Examples
    --------
    >>> from skrank.datasets import make_tree_counts
    >>> tree = make_tree_counts(200, 100, random_state=0)
    >>> tree.data.shape, tree.components.shape, tree.edges.tolist()
    ((200, 100), (4, 100), [[0, 1], [1, 2], [1, 3]])
    """
    for name, count in {"n_cells": n_cells, "n_genes": n_genes, "n_branches": n_branches}.items():
        check_count(count, name)
    check_number(counts_per_cell, "counts_per_cell", 0, 1e7, closed="right")
    check_number(depth_spread, "depth_spread", 0, 2)
    check_number(divergence, "divergence", 0, 10)
    dispersions = np.asarray(dispersion, dtype=float)
    if dispersions.shape not in ((), (n_genes,)) or not (
        0 <= dispersions.min() <= dispersions.max() <= 100
    ):
        raise ValueError(f"dispersion must be one number from 0 to 100, or {n_genes} such numbers.")
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))

    children = np.arange(1, n_branches + 1)
    edges = np.column_stack([children // 2, children])
    components = np.tile(rng.lognormal(size=n_genes), (n_branches + 1, 1))
    for parent, child in edges:
        changes = rng.normal(0, divergence, n_genes) * (rng.random(n_genes) < 0.2)
        components[child] = components[parent] * np.exp(changes)
    components /= components.sum(axis=1, keepdims=True)

    branches, progress = rng.integers(n_branches, size=n_cells), rng.random(n_cells)
    depths = counts_per_cell * rng.lognormal(-(depth_spread**2) / 2, depth_spread, n_cells)
    loadings = np.zeros((n_cells, n_branches + 1))
    shares = np.column_stack([1 - progress, progress])
    np.put_along_axis(loadings, edges[branches], depths[:, None] * shares, axis=1)

    pieces = np.array_split(loadings, 1 + n_cells * n_genes // _VALUES_PER_DRAW)
    return Bunch(
        data=sparse.vstack([_draw(rows @ components, dispersions, rng) for rows in pieces], "csr"),
        target=branches,
        pseudotime=np.floor(np.log2(branches + 1)) + progress,
        loadings=loadings,
        components=components,
        edges=edges,
    )


def _draw(means: np.ndarray, dispersions: np.ndarray, rng: np.random.Generator) -> Any:
    if dispersions.any():
        shapes = 1 / np.maximum(dispersions, 1e-12)
        means = rng.gamma(shapes, means / shapes)
    return sparse.csr_array(rng.poisson(means).clip(max=2**31 - 1).astype(np.int32))
