"""The problem of a panel of monotone effects, in which each candidate's one term is its ranks."""

from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.jit import frozen, kernel
from skrank._core.threads import map_threads
from skrank.selection._search.problem import Problem, class_pairs, effective_rows, target_pairs
from skrank.selection._search.sample import column_runs, rank_run, sample_rows, submatrix
from skrank.selection._statistics.levels import Entries
from skrank.selection._statistics.target import Target

_SAMPLE_ROWS = 2**13  # Enough to know a correlation to about 0.01.
_SHRINKAGE = 0.1  # Of each variance, added so that chance correlations are not exploited.
_VARIANCE_FLOOR = 1e-2
_ROWS_AT_ONCE = 2**12
_PRIOR_ROWS = 5  # With the pooled scatter, added to each class.


def rank_problem(
    X: Any,
    target: Target,
    candidates: np.ndarray,
    correlations: np.ndarray,
    importance: np.ndarray,
    n_jobs: int | None,
) -> Problem:
    """Describe `candidates` whose Spearman `correlations` with the classes are known.

    `importance` multiplies the weight of each class's rows, or is that of each continuous target.
    """
    rows_worth = effective_rows(target.codes * (not target.is_continuous), target.row_weights)
    is_total = target.outputs is not None
    is_reweighed = not target.is_continuous and np.ptp(importance) > 0
    if target.is_continuous:
        means, (members, weights) = correlations, target_pairs(importance)
        explained = correlations[0] ** 2 * (not is_total)
        rows_worth = rows_worth.repeat(len(means))
    else:
        shares = np.bincount(target.codes, target.weights) / target.row_weights.sum()
        means = correlations * np.sqrt((1 - shares) / shares)[:, None]
        members, weights = class_pairs(means, shares * importance)
        explained = shares @ means**2
    variances = np.maximum(1 - explained, 0)

    rows, sample = sample_rows(target, _SAMPLE_ROWS, is_reweighed)
    residuals = _residuals(submatrix(X, rows, candidates, n_jobs), sample, n_jobs)
    scatter = None
    if not target.is_continuous:
        factors = importance[sample.codes]
        factors /= np.average(factors, weights=sample.weights)
        scatter, growth = _class_scatter(residuals, sample, factors)
        scatter = (scatter * variances + _VARIANCE_FLOOR) / (growth * variances + _VARIANCE_FLOOR)
        scatter = (scatter + 1) / 2  # Classes share their correlations, so half of this is trusted.
        variances *= growth
        residuals *= np.sqrt(factors, dtype=np.float32)

    def product(start: int) -> np.ndarray:
        part = residuals[:, start : start + _ROWS_AT_ONCE]
        return (part @ part.T).astype(np.float64)

    covariance: Any = sum(map_threads(product, range(0, len(rows), _ROWS_AT_ONCE), n_jobs))
    scales = np.sqrt(variances / np.maximum(covariance.diagonal(), 1e-9))
    covariance *= np.outer(scales, scales)
    np.fill_diagonal(covariance, (1 + _SHRINKAGE) * variances + _VARIANCE_FLOOR)
    layout = np.arange(len(candidates) + 1), np.ones(len(candidates), dtype=bool)
    return Problem(
        candidates, *layout, covariance, means, members, weights, rows_worth, is_total, scatter
    )


def _class_scatter(
    residuals: np.ndarray, target: Target, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's variance, and that of rows weighed by `factors`, over the pooled one."""
    weights, n_classes = target.row_weights, len(target.levels)
    squares, sizes = np.square(residuals), np.bincount(target.codes, weights, n_classes)
    stored = np.ones(len(weights), np.float32), (np.arange(len(weights)), target.codes)
    sums = (squares @ sparse.csc_array(stored, shape=(len(weights), n_classes))).T.astype(float)
    totals = np.maximum(sums.sum(axis=0), 1e-12)
    counts = np.bincount(target.codes, minlength=n_classes)[:, None]
    own = sums / totals * (sizes.sum() / np.maximum(sizes, 1e-12))[:, None]
    by_class = np.bincount(target.codes, factors, n_classes) / np.maximum(counts[:, 0], 1)
    scatter = (counts * own + _PRIOR_ROWS) / (np.maximum(counts - 1, 0) + _PRIOR_ROWS)
    return scatter, by_class @ sums / totals


def _residuals(values: Any, target: Target, n_jobs: int | None) -> np.ndarray:
    """Return candidates × rows: ranks less what the target explains, times the weights' roots."""
    n_rows, weights, batches = len(target.codes), target.row_weights, target.batches
    sizes = np.bincount(batches, weights)
    residuals = np.empty((values.shape[1], n_rows), np.float32)
    # Each row's residual is its rank less its group's slope times its own regressor.
    groups, regressor = np.unique(target.groups, return_inverse=True)[1], np.ones(n_rows)
    if target.is_continuous and target.outputs is None:
        counts = np.bincount(groups, weights)
        groups, regressor = batches, (np.cumsum(counts) - counts / 2)[groups]
        regressor -= (np.bincount(groups, weights * regressor) / np.maximum(sizes, 1e-9))[groups]
    norms = np.maximum(np.bincount(groups, weights * regressor**2), 1e-9)
    scales = np.sqrt(weights) / (sizes + 1)[batches]
    by_row = frozen(batches, np.int64), scales, frozen(groups, np.int64), regressor

    def rank(item: tuple[slice, Entries]) -> None:
        levels, ranks = rank_run(item[1], batches, target.weights)
        of_x = levels.owners, levels.starts, ranks.of_levels.take(levels.of_entries), ranks.of_zero
        scratch = np.empty(n_rows), np.empty(len(norms))
        _write_residuals(*of_x, *by_row, weights * regressor, norms, *scratch, residuals[item[0]])

    list(map_threads(rank, list(column_runs(values, len(sizes))), n_jobs))
    return residuals


@kernel
def _write_residuals(
    rows: np.ndarray,
    starts: np.ndarray,
    ranks: np.ndarray,
    zero_ranks: np.ndarray,
    batch_of: np.ndarray,
    row_scales: np.ndarray,
    group_of: np.ndarray,
    regressor: np.ndarray,
    weighted: np.ndarray,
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
            sums[np.uint64(group_of[row])] += dense[row] * weighted[row]
        for group in range(len(sums)):
            sums[group] /= norms[group]
        for row in range(len(dense)):
            fitted = sums[np.uint64(group_of[row])] * regressor[row]
            residuals[column, row] = (dense[row] - fitted) * row_scales[row]
