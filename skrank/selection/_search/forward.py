"""Forward selection of the features that, together, tell every pair of classes apart.

Features are standardised ranks. If a panel puts two classes a Mahalanobis distance d apart, least
squares on it leaves 1 / (1 + d²/4) of their difference unexplained. Each step adds the feature that
most lowers the mean of that error over pairs, so pairs that are already apart stop counting.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from skrank._core.jit import kernel
from skrank._core.matrix.block import as_block
from skrank._core.matrix.lazy import is_by_columns
from skrank._core.matrix.row_blocks import row_blocks, stored_blocks
from skrank._core.threads import map_threads, serial_blas
from skrank.selection._statistics.column_ranges import cached_runs
from skrank.selection._statistics.levels import Entries, sorted_levels
from skrank.selection._statistics.midranks import midranks
from skrank.selection._statistics.target import Target

_SAMPLE_ROWS = 2**13  # Enough to know a correlation to about 0.01.
_MAX_PAIRS = 2**11
_SHRINKAGE = 0.1  # Of each variance, added so that chance correlations are not exploited.
_VARIANCE_FLOOR = 1e-2


@dataclass(frozen=True)
class Steps:
    """The candidates in the order chosen, and what is left unexplained after 0, 1, 2... steps."""

    order: np.ndarray
    errors: np.ndarray
    class_errors: np.ndarray  # (steps + 1) × classes


def select_forward(
    X: Any,
    target: Target,
    candidates: np.ndarray,
    correlations: np.ndarray,
    n_forced: int,
    n_jobs: int | None,
) -> Steps:
    """Order the `candidates`, whose Spearman `correlations` with the classes are known.

    The first `n_forced` keep their places.
    """
    with serial_blas():
        if target.is_continuous:
            contrasts, weights, members = correlations, np.ones(1), np.zeros((2, 1), np.intp)
            explained = correlations[0] ** 2
        else:
            shares = np.bincount(target.codes) / len(target.codes)
            means = correlations * np.sqrt((1 - shares) / shares)[:, None]
            members = _close_pairs(means)
            contrasts = (means[members[0]] - means[members[1]]) / 2
            weights = np.sqrt(shares[members].prod(axis=0))  # Rare classes count, but less.
            explained = shares @ means**2
        deviations = np.sqrt(np.maximum(1 - explained, 0))
        within = _residual_correlations(X, target, candidates, n_jobs)
    within *= np.outer(deviations, deviations)
    variances = (1 + _SHRINKAGE) * deviations**2 + _VARIANCE_FLOOR

    order = np.empty(len(candidates), np.int64)
    pair_errors = np.ones((len(candidates) + 1, len(weights)))
    scratch = np.empty_like(within), np.empty((2, len(order)))
    contrasts = np.array(contrasts, order="C")
    _add_greedily(within, variances, contrasts, weights, n_forced, *scratch, order, pair_errors)

    class_errors = np.zeros((len(correlations), len(pair_errors)))
    for member in members:
        np.add.at(class_errors, member, (pair_errors * weights).T)
    errors = (pair_errors * weights).sum(axis=1) / weights.sum()
    return Steps(candidates[order], errors, class_errors.T / class_errors[:, 0])


def _close_pairs(means: np.ndarray) -> np.ndarray:
    """Return 2 × pairs of classes: all of them or, if that is many, each class's nearest."""
    n_classes = len(means)
    if n_classes * (n_classes - 1) // 2 <= _MAX_PAIRS:
        return np.array(np.nonzero(np.tri(n_classes, k=-1, dtype=bool)))
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=max(2, _MAX_PAIRS // n_classes), algorithm="brute")
    nearest = search.fit(means).kneighbors(return_distance=False)
    pairs = np.stack(np.broadcast_arrays(np.arange(n_classes)[:, None], nearest)).reshape(2, -1)
    return np.unique(np.sort(pairs, axis=0), axis=1)


def _residual_correlations(
    X: Any, target: Target, candidates: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Correlate what is left of the candidates' ranks once the target is accounted for."""
    rows = np.arange(X.shape[0])
    if len(rows) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(rows), _SAMPLE_ROWS, replace=False))
    target = target.take(rows)
    columns = as_block(_submatrix(X, rows, candidates, n_jobs).T)
    residuals = np.empty((len(candidates), len(rows)), np.float32)
    # Each row's residual is its rank less its group's slope times its own regressor.
    groups, regressor = np.unique(target.groups, return_inverse=True)[1], np.ones(len(rows))
    if target.is_continuous:
        groups, regressor = target.batches, rankdata(target.groups)
        regressor -= (np.bincount(groups, regressor) / np.maximum(target.batch_sizes, 1))[groups]
    norms = np.maximum(np.bincount(groups, regressor**2), 1e-9)
    by_row = target.batches, 1 / (target.batch_sizes + 1), groups, regressor, norms

    def rank(run: slice) -> None:
        entries = Entries(*columns[:3]).columns(run.start, run.stop)
        levels = sorted_levels(entries, target.batches, len(target.batch_sizes))
        ranks = midranks(levels, target.batch_sizes)
        of_x = ranks.of_levels.take(levels.of_entries), ranks.of_zero
        scratch = np.empty(len(rows)), np.empty(len(norms))
        _write_residuals(*entries[1:3], *of_x, *by_row, *scratch, residuals[run.start :])

    list(map_threads(rank, cached_runs(columns.indptr, len(target.batch_sizes)), n_jobs))

    def product(start: int) -> np.ndarray:
        part = residuals[:, start : start + 2**12]
        return (part @ part.T).astype(np.float64)

    products: Any = sum(map_threads(product, range(0, len(rows), 2**12), n_jobs))
    lengths = np.sqrt(np.maximum(products.diagonal(), 1e-9))
    return products / np.outer(lengths, lengths)


def _submatrix(X: Any, rows: np.ndarray, columns: np.ndarray, n_jobs: int | None) -> Any:
    if isinstance(X, np.ndarray):
        return X.T[np.ix_(columns, rows)].T if X.flags.f_contiguous else X[np.ix_(rows, columns)]
    if is_by_columns(X):
        rising = stored_blocks(X, n_jobs=n_jobs).take(np.sort(columns), rows)
        return rising[np.argsort(np.argsort(columns))].T
    return row_blocks(X, n_jobs=n_jobs).take(rows, columns)


@kernel
def _write_residuals(
    rows: np.ndarray,
    starts: np.ndarray,
    ranks: np.ndarray,
    zero_ranks: np.ndarray,
    batch_of: np.ndarray,
    batch_scales: np.ndarray,
    group_of: np.ndarray,
    regressor: np.ndarray,
    norms: np.ndarray,
    dense: np.ndarray,
    sums: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Spread each column's ranks over all rows, missing ones at the centre, and regress."""
    for column in range(len(starts) - 1):
        for row in range(len(dense)):
            dense[row] = zero_ranks[column, batch_of[row]]
        for entry in range(starts[column], starts[column + 1]):
            dense[rows[entry]] = ranks[entry] if ranks[entry] == ranks[entry] else 0.0
        sums.fill(0)
        for row in range(len(dense)):
            sums[np.uint64(group_of[row])] += dense[row] * regressor[row]
        for group in range(len(sums)):
            sums[group] /= norms[group]
        for row in range(len(dense)):
            fitted = sums[np.uint64(group_of[row])] * regressor[row]
            residuals[column, row] = (dense[row] - fitted) * batch_scales[np.uint64(batch_of[row])]


@kernel
def _add_greedily(
    within: np.ndarray,
    variances: np.ndarray,
    contrasts: np.ndarray,
    weights: np.ndarray,
    n_forced: int,
    factor: np.ndarray,
    scratch: np.ndarray,
    order: np.ndarray,
    pair_errors: np.ndarray,
) -> None:
    """Run a Cholesky factorisation of `within`, whose diagonal is `variances`, pivoting on gain.

    `contrasts` (pairs × candidates) and `variances` always hold what the chosen features do not
    explain, so a candidate would add contrast² / variance to a pair's d²/4. Chosen features get
    a negative variance.
    """
    gains, column = scratch[0], scratch[1]
    for step in range(len(order)):
        gains.fill(0)
        for pair in range(len(weights)):
            error, contrast = pair_errors[step, pair], contrasts[pair]
            weight = weights[pair] * error
            for candidate in range(len(gains)):
                added = error * contrast[candidate] ** 2
                gains[candidate] += weight * added / (abs(variances[candidate]) + added)
        best = step if step < n_forced else -1
        for candidate in range(len(gains) if best < 0 else 0):
            # The margin lets position decide ties, where rounding otherwise would.
            if variances[candidate] > 0 and (best < 0 or gains[candidate] > gains[best] * 1.000001):
                best = candidate
        order[step] = best

        for candidate in range(len(column)):
            column[candidate] = within[best, candidate]
        for earlier in range(step):
            previous, loading = factor[earlier], factor[earlier, best]
            for candidate in range(len(column)):
                column[candidate] -= loading * previous[candidate]
        pivot = variances[best] ** -0.5
        variances[best] = -1.0
        for candidate in range(len(column)):
            column[candidate] *= pivot if variances[candidate] > 0 else 0.0
            factor[step, candidate] = column[candidate]
            variances[candidate] -= column[candidate] ** 2
        for pair in range(len(weights)):
            contrast, whitened = contrasts[pair], contrasts[pair, best] * pivot
            pair_errors[step + 1, pair] = 1 / (1 / pair_errors[step, pair] + whitened**2)
            for candidate in range(len(column)):
                contrast[candidate] -= whitened * column[candidate]
