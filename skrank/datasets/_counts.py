"""Simulated single-cell counts with known markers or programs."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from sklearn.utils import Bunch, check_random_state

from skrank._core.checks import check_count, check_number
from skrank._core.jit import kernel

_GENE_SPREAD = 2.0  # Standard deviations of the log of gene means, and of the log of depths.
_DEPTH_SPREAD = 0.35
_PROGRAM_GENE_SPREAD = 1.5  # Less than that of all genes, as among variable genes.
_CELLS_PER_DRAW = 2048


def make_counts(
    n_cells: int = 1000,
    n_genes: int = 2000,
    *,
    n_classes: int = 5,
    n_markers: int = 10,
    fold_change: float = 4.0,
    genes_per_cell: float | None = None,
    dispersion: float = 0.2,
    n_batches: int = 1,
    confounding: float = 0.0,
    random_state: Any = None,
    cell_seed: int | None = None,
) -> Bunch:
    """Simulate sparse counts in the manner of Splat, in time proportional to the non-zeros.

    A count is negative binomial, with mean (cell's depth) × (gene's mean) × (class's factor) ×
    (batch's factor). Genes that are not markers have the same distribution in every class.

    Parameters
    ----------
    n_cells, n_genes, n_classes : int
        The shape, and the number of equally likely classes.
    n_markers : int, default=10
        Markers per class, drawn from the better expressed genes. Classes share none.
    fold_change : float, default=4.0
        The median factor by which a marker is higher in its class.
    genes_per_cell : float, optional
        The mean number of non-zeros in a row: by default 640, or a quarter of the genes if fewer.
    dispersion : float, default=0.2
        The variance is mean + dispersion × mean². Zero gives Poisson counts.
    n_batches : int, default=1
        With more than one, each batch raises `n_markers` further genes by `fold_change`.
    confounding : float, default=0.0
        The share of cells whose batch is decided by their class, and not at random.
    random_state : int or RandomState, optional
        Seeds the genes and the cells.
    cell_seed : int, optional
        Draws other cells from the same genes: another cohort, or another block of a large file.

    Returns
    -------
    Bunch
        ``data`` (int32 CSR), ``target`` and ``batch`` by cell, and the column positions
        ``markers`` (sorted), ``class_markers`` (classes × `n_markers`) and ``batch_genes``.

    Examples
    --------
    >>> from skrank.datasets import make_counts
    >>> counts = make_counts(200, 500, n_classes=3, random_state=0)
    >>> counts.data.shape, counts.class_markers.shape
    ((200, 500), (3, 10))
    """
    sizes = {"n_cells": n_cells, "n_genes": n_genes, "n_classes": n_classes, "n_batches": n_batches}
    for name, size in sizes.items():
        check_count(size, name)
    check_count(n_markers, "n_markers", 0)
    check_number(fold_change, "fold_change", 1)
    check_number(dispersion, "dispersion", 0)
    check_number(confounding, "confounding", 0, 1)
    genes_per_cell = min(640, n_genes / 4) if genes_per_cell is None else genes_per_cell
    check_number(genes_per_cell, "genes_per_cell", 0, 0.9 * n_genes, closed="right")
    n_sets = n_classes + (n_batches if n_batches > 1 else 0)
    if n_sets * n_markers > n_genes:
        raise ValueError(
            f"The classes and batches need {n_sets * n_markers} genes of their own, but "
            f"n_genes={n_genes}. Lower n_markers."
        )

    seed = check_random_state(random_state).randint(2**31 - 1)
    rng = np.random.default_rng(seed)
    base = rng.lognormal(0, _GENE_SPREAD, n_genes)
    expressed = np.argsort(-base)[: max(n_sets * n_markers, int(2 * genes_per_cell))]
    raised = rng.choice(expressed, (n_sets, n_markers), replace=False)
    factors = np.ones((n_classes + n_batches, n_genes))
    np.put_along_axis(
        factors[:n_sets], raised, fold_change ** rng.uniform(0.6, 1.4, raised.shape), 1
    )
    means = (base * factors[:n_classes, None] * factors[None, n_classes:]).reshape(-1, n_genes)
    means *= _scale_for(genes_per_cell, means[0], dispersion)

    rng = np.random.default_rng([seed, 0 if cell_seed is None else cell_seed + 1])
    target = rng.permutation(n_cells) % n_classes
    by_class = rng.random(n_cells) < confounding
    batch = np.where(by_class, target % n_batches, rng.integers(n_batches, size=n_cells))
    depths = rng.lognormal(-(_DEPTH_SPREAD**2) / 2, _DEPTH_SPREAD, n_cells)
    return Bunch(
        data=_draw_counts(means, target * n_batches + batch, depths, float(dispersion), rng),
        target=target,
        batch=batch,
        markers=np.sort(raised[:n_classes], axis=None),
        class_markers=raised[:n_classes],
        batch_genes=np.sort(raised[n_classes:], axis=None),
    )


def make_program_counts(
    n_cells: int = 3000,
    n_genes: int = 2000,
    *,
    n_identities: int = 5,
    n_rare: int = 3,
    n_activities: int = 2,
    rare_share: float = 0.007,
    genes_per_program: int = 50,
    fold_change: float = 6.0,
    counts_per_cell: float = 1000.0,
    dispersion: float = 0.2,
    random_state: Any = None,
) -> Bunch:
    """Simulate counts of cells that each have one identity, and may run activity programs too.

    A program is the common profile of gene frequencies, with some genes of its own raised. An
    activity runs in 30% of the cells of every second common identity, where it takes 10 to 70% of
    the counts.

    Parameters
    ----------
    n_cells, n_genes : int
    n_identities, n_rare, n_activities : int, default=5, 3 and 2
        The numbers of common identities, of rare ones and of activities: the programs, in order.
    rare_share : float, default=0.007
        The share of the cells that each rare identity has.
    genes_per_program : int, default=50
        Drawn from all genes alike. Programs share none.
    fold_change : float, default=6.0
        The median factor by which a program raises its genes.
    counts_per_cell : float, default=1000.0
    dispersion : float, default=0.2
        The variance is mean + dispersion × mean². Zero gives Poisson counts.
    random_state : int or RandomState, optional

    Returns
    -------
    Bunch
        ``data``, int32 CSR counts; ``target``, each cell's identity; ``loadings`` and
        ``components``, whose product is the mean; and each program's ``genes`` and its ``kinds``:
        "identity", "rare" or "activity".

    Examples
    --------
    >>> from skrank.datasets import make_program_counts
    >>> made = make_program_counts(300, 600, n_identities=2, n_rare=1, random_state=0)
    >>> made.data.shape, made.kinds.tolist()
    ((300, 600), ['identity', 'identity', 'rare', 'activity', 'activity'])
    """
    sizes = {"n_cells": n_cells, "n_genes": n_genes, "n_identities": n_identities}
    for name, size in (sizes | {"genes_per_program": genes_per_program}).items():
        check_count(size, name)
    check_count(n_rare, "n_rare", 0)
    check_count(n_activities, "n_activities", 0)
    check_number(rare_share, "rare_share", 0, 1 / (n_rare + 1), closed="right")
    check_number(fold_change, "fold_change", 1)
    check_number(counts_per_cell, "counts_per_cell", 0, 1e6, closed="right")
    check_number(dispersion, "dispersion", 0)
    kinds = np.repeat(["identity", "rare", "activity"], [n_identities, n_rare, n_activities])
    if len(kinds) * genes_per_program > n_genes:
        raise ValueError(
            f"The programs need {len(kinds) * genes_per_program} genes of their own, but "
            f"n_genes={n_genes}. Lower genes_per_program."
        )

    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    genes = rng.choice(n_genes, (len(kinds), genes_per_program), replace=False)
    components = np.ones((len(kinds), n_genes))
    np.put_along_axis(components, genes, fold_change ** rng.uniform(0.5, 1.5, genes.shape), 1)
    components *= rng.lognormal(0, _PROGRAM_GENE_SPREAD, n_genes)
    components /= components.sum(axis=1, keepdims=True)

    target = rng.choice(n_identities, n_cells, p=rng.dirichlet([4] * n_identities))
    rare = np.repeat(np.arange(n_rare), max(1, round(rare_share * n_cells)))[:n_cells]
    target[rng.permutation(n_cells)[: len(rare)]] = n_identities + rare
    shares = np.eye(len(kinds))[target]
    for activity in np.flatnonzero(kinds == "activity"):
        is_able = (target < n_identities) & (target % 2 == activity % min(2, n_identities))
        usage = rng.uniform(0.1, 0.7, n_cells) * (is_able & (rng.random(n_cells) < 0.3))
        shares *= 1 - usage[:, None]
        shares[:, activity] = usage
    depths = counts_per_cell * rng.lognormal(-(_DEPTH_SPREAD**2) / 2, _DEPTH_SPREAD, n_cells)
    parts = [
        _draw_counts(shares[at] @ components, at - at[0], depths[at], float(dispersion), rng)
        for at in np.array_split(np.arange(n_cells), -(-n_cells // _CELLS_PER_DRAW))
    ]
    return Bunch(
        data=sparse.vstack(parts, format="csr"),
        target=target,
        loadings=depths[:, None] * shares,
        components=components,
        genes=np.sort(genes, axis=1),
        kinds=kinds,
    )


def _scale_for(genes_per_cell: float, means: np.ndarray, dispersion: float) -> float:
    """Return the factor on `means` at which a cell detects `genes_per_cell` genes on average."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    rates = np.exp(_DEPTH_SPREAD * nodes - _DEPTH_SPREAD**2 / 2)[:, None] * means

    def excess(log_scale: float) -> float:
        zero = _zero_probability.py_func(rates * np.exp(log_scale), dispersion)
        return np.average((1 - zero).sum(axis=1), weights=weights) - genes_per_cell

    return np.exp(brentq(excess, -60, 60))


def _draw_counts(
    means: np.ndarray,
    groups: np.ndarray,
    depths: np.ndarray,
    dispersion: float,
    rng: np.random.Generator,
) -> sparse.csr_matrix:
    genes = np.argsort(-means, axis=1)
    falling = np.take_along_axis(means, genes, axis=1)
    n_genes = means.shape[1]
    capacity = min(len(groups), _CELLS_PER_DRAW) * n_genes + 1  # Untouched pages cost nothing.
    data, indices = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    pieces = []
    for start in range(0, len(groups), _CELLS_PER_DRAW):
        cells = slice(start, start + _CELLS_PER_DRAW)
        indptr = np.zeros(len(groups[cells]) + 1, np.int64)
        row = np.zeros(n_genes, np.int32)
        size = _draw_rows(
            falling,
            genes,
            groups[cells],
            depths[cells],
            dispersion,
            rng,
            row,
            data,
            indices,
            indptr,
        )
        arrays = data[:size].copy(), indices[:size].copy(), indptr
        pieces.append(sparse.csr_matrix(arrays, shape=(len(indptr) - 1, n_genes)))
    return sparse.vstack(pieces, format="csr")


@kernel
def _zero_probability(mean: Any, dispersion: float) -> Any:
    return np.exp(-mean if dispersion == 0 else -np.log1p(dispersion * mean) / dispersion)


@kernel
def _draw_rows(
    falling: np.ndarray,
    genes: np.ndarray,
    groups: np.ndarray,
    depths: np.ndarray,
    dispersion: float,
    rng: np.random.Generator,
    row: np.ndarray,
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
) -> int:
    """Fill CSR arrays. `falling` holds each group's means in falling order, and `genes` whose.

    A gene's chance of a non-zero bounds that of all later genes, so runs of zeros are skipped
    with one geometric draw, and the gene landed on is accepted in proportion to its own chance.
    """
    size = 0
    for cell in range(len(groups)):
        place, bound = 0, 1.0
        while bound > 0:
            if bound < 1:
                place += int(min(rng.standard_exponential() / -np.log1p(-bound), len(row)))
            if place >= len(row):
                break
            mean = falling[groups[cell], place] * depths[cell]
            mass = _zero_probability(mean, dispersion)
            draw, bound = rng.random() * bound, 1 - mass
            count = 0
            while draw < bound and mean > 50 and count == 0:  # Inversion would be slow here.
                noise = rng.gamma(1 / dispersion, dispersion) if dispersion else 1.0
                count = rng.poisson(min(mean * noise, 2e9))
            while 0 <= draw < bound and mean <= 50 and mass > 0:
                mass *= mean * (1 + dispersion * count) / ((count + 1) * (1 + dispersion * mean))
                draw -= mass
                count += 1
            row[genes[groups[cell], place]] = count
            place += 1
        for gene in range(len(row)):
            data[size], indices[size] = row[gene], gene
            size += row[gene] != 0
            row[gene] = 0
        indptr[cell + 1] = size
    return size
