"""Pearson's correlation of every feature with every class, from sums that add up over blocks."""

from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.jit import frozen, kernel
from skrank._core.matrix.block import Block
from skrank._core.matrix.row_blocks import BLOCK_ENTRIES, row_blocks
from skrank.selection._statistics.target import Target

_MAX_SUMS = 2**24  # Groups times features in one pass.
_LEAST_WEIGHT = 1e-12


def pearson(
    X: Any, target: Target, n_jobs: int | None, verbose: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the correlations (classes × features) and standard deviations, within batches.

    Each feature uses the rows where it is not missing, whose share is the third result.
    """
    n_batches, n_classes = len(target.batch_sizes), len(target.classes)
    if target.is_continuous:
        y = target.levels.astype(np.float64)[target.codes]
        y, groups = y - y.mean(), target.batches
    else:
        y, groups = np.ones(X.shape[0]), target.groups
    n_groups = n_batches * n_classes
    # Moments of y in each group, had no row been missing.
    weights = target.row_weights
    complete = np.stack([np.bincount(groups, weights * y**n, n_groups) for n in range(3)], axis=1)
    complete = complete.reshape(n_batches, n_classes, 1, 3)

    step = max(1, _MAX_SUMS // (n_classes * X.shape[1]))
    entries = max(BLOCK_ENTRIES, 32 * min(step, n_batches) * n_classes * X.shape[1])
    entries = entries if sparse.issparse(X) else min(entries, 4 * BLOCK_ENTRIES)
    blocks = row_blocks(X, n_jobs=n_jobs, verbose=verbose, entries=entries)
    centres = _centres(blocks.peek())
    totals: Any = 0
    for start in range(0, n_batches, step):
        of_y = complete[start : start + step]
        shifted = groups - start * n_classes
        sums, missing = blocks.sum(
            _block_sums, shifted, y, weights, n_groups=len(of_y) * n_classes, centres=centres
        )
        if np.ndim(missing):
            of_y = of_y - missing.reshape(len(of_y), n_classes, -1, 3)
        totals = totals + _centred_sums(sums.reshape(len(of_y), n_classes, -1, 3), of_y)
    products, x_squares, y_squares, n_rows = totals
    scale = np.sqrt(x_squares * y_squares)
    correlations = np.divide(products, scale, out=np.zeros_like(scale), where=scale > 0)
    deviations = np.sqrt(x_squares[0] / np.maximum(n_rows[0], _LEAST_WEIGHT))
    return np.clip(correlations, -1, 1), deviations, n_rows[0] / weights.sum()


def _centres(sample: list[Block]) -> np.ndarray:
    """Return a typical value of each feature that is seldom zero, so that squares do not cancel."""
    centres = np.zeros(sample[0].n_columns)
    for block in sample:
        finite = np.isfinite(block.data)
        centres[block.indices[finite]] = block.data[finite]
    stored = np.bincount(
        np.concatenate([block.indices for block in sample]), minlength=len(centres)
    )
    return centres * (stored == sum(block.n_rows for block in sample))


def _block_sums(
    block: Block,
    groups: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    n_groups: int,
    centres: np.ndarray,
) -> tuple[np.ndarray, Any]:
    """Sum x, x² and x·y by group and feature, and 1, y and y² where x is missing, if it ever is."""
    rows = np.flatnonzero((groups >= 0) & (groups < n_groups))
    rows = rows[np.argsort(groups[rows], kind="stable")]  # One group's sums stay in the cache.
    sums, missing = (
        np.zeros((n_groups, block.n_columns, 3)),
        np.zeros((n_groups, block.n_columns, 3)),
    )
    centred = np.flatnonzero(centres)
    last_row = np.full(block.n_columns, -1)
    by_row = rows, groups[rows], y[rows], weights[rows]
    n_missing = _add_rows(*block[:3], *by_row, frozen(centres), centred, last_row, sums, missing)
    if not np.isfinite(sums).all():
        raise ValueError("Input X contains infinity, or values too large to square. Replace them.")
    return sums, missing if n_missing else 0.0


def _centred_sums(of_x: np.ndarray, of_y: np.ndarray) -> np.ndarray:
    """Centre within batches and add them up. Inputs are batches × classes × features × 3."""
    n_rows = of_y[..., 0].sum(axis=1, keepdims=True)
    x_sum, x_squares = (of_x[..., power].sum(axis=1, keepdims=True) for power in range(2))
    per_row = 1 / np.maximum(n_rows, _LEAST_WEIGHT)
    spread = x_squares - x_sum**2 * per_row
    spread[spread <= 1e-12 * x_squares] = 0  # Constant, but for rounding.
    products = (of_x[..., 2] - x_sum * per_row * of_y[..., 1]) * (spread > 0)
    y_spread = np.maximum(of_y[..., 2] - of_y[..., 1] ** 2 * per_row, 0)
    parts = products, spread, y_spread, n_rows
    return np.stack(np.broadcast_arrays(*(part.sum(axis=0) for part in parts)))


@kernel
def _add_rows(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    centred: np.ndarray,
    last_row: np.ndarray,
    sums: np.ndarray,
    missing: np.ndarray,
) -> int:
    """Add `rows`, less `centres`, to the sums. Only the `centred` features' zeros need a visit."""
    n_missing = 0
    shifts = len(centred) > 0
    for step in range(len(rows)):
        own, target, weight = sums[groups[step]], y[step], weights[step]
        for entry in range(np.uint64(indptr[rows[step]]), np.uint64(indptr[rows[step] + 1])):
            feature, value = np.uint64(indices[entry]), np.float64(data[entry])
            if shifts:
                last_row[feature] = step
                value -= centres[feature]
            if value == value:
                weighted = weight * value
                own[feature, 0] += weighted
                own[feature, 1] += weighted * value
                own[feature, 2] += weighted * target
            else:
                missing[groups[step], feature, 0] += weight
                missing[groups[step], feature, 1] += weight * target
                missing[groups[step], feature, 2] += weight * target * target
                n_missing += 1
        for shifted in centred:
            if last_row[shifted] != step:
                own[shifted, 0] -= weight * centres[shifted]
                own[shifted, 1] += weight * centres[shifted] ** 2
                own[shifted, 2] -= weight * centres[shifted] * target
    return n_missing
