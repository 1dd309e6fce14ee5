"""The problem of a panel of effects of any shape, from the moments of the columns' terms."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.matrix.row_blocks import add_summaries
from skrank._core.runs import equal_runs
from skrank._core.threads import map_threads
from skrank.selection._search.problem import Problem, class_pairs, effective_rows, target_pairs
from skrank.selection._search.sample import column_runs, rank_run, sample_rows, submatrix
from skrank.selection._search.terms import category_terms, number_terms
from skrank.selection._statistics.categories import LevelScorer, as_dense, beyond_chance, members_of
from skrank.selection._statistics.features import Features
from skrank.selection._statistics.target import Target

_SCREEN_ROWS = 2**13
_SCREEN_BINS = 6
_TAIL = 0.0051  # The share of a continuous target that is clipped at each end.
_ROWS_AT_ONCE = 2**11
_RIDGES = 1e-3, 0.1  # Between these, the ridge is the number of columns per row.


def table_problem(
    features: Features,
    target: Target,
    candidates: np.ndarray,
    importance: np.ndarray,
    n_jobs: int | None,
) -> Problem:
    """Describe the `candidates`. `importance` is as in `rank_problem`."""
    if not target.is_continuous:
        # A class's weight decides how much its pairs count, and not its say in the covariances:
        # a few heavy rows would make chance patterns among them look sure.
        totals = np.bincount(target.codes, target.weights, len(importance))
        worth = effective_rows(target.codes, target.row_weights)
        target = target.weighted(
            target.row_weights * (worth / totals[: len(worth)].clip(1e-300))[target.codes]
        )
    elif target.outputs is None:
        target = replace(target, outputs=_blended(target))
    scorer, categories = LevelScorer(target), features.categories
    numbers = [j for j in candidates.tolist() if j not in categories]
    terms: dict[int, Any] = {}
    if numbers:
        values = submatrix(features.values, np.arange(len(target.codes)), np.array(numbers), n_jobs)
        terms = dict(zip(numbers, number_terms(values, target), strict=True))
    columns = [terms.get(j) or category_terms(categories[j], scorer) for j in candidates]

    total, cross, of_y = _moments(columns, target, n_jobs)
    basis, starts = _orthonormal_basis(total, columns)
    total, cross = basis.T @ (basis.T @ total).T, cross @ basis
    rows_worth = effective_rows(target.codes * (not target.is_continuous), target.row_weights)
    ridge = np.clip(len(candidates) / rows_worth.sum(), *_RIDGES)
    if target.is_continuous:
        means = cross / np.sqrt(np.maximum(of_y.diagonal(), 1e-300))[:, None]
        pairs, rows_worth = target_pairs(importance), rows_worth.repeat(len(means))
    else:
        means = np.linalg.pinv(of_y, 1e-10, hermitian=True) @ cross
        total -= cross.T @ means
        pairs = class_pairs(means, totals * np.maximum(importance, 1e-9))
    np.fill_diagonal(total, (1 + ridge) * np.maximum(total.diagonal(), 0) + _RIDGES[0])
    has_line = np.array([column.has_line for column in columns])
    return Problem(
        candidates, starts, has_line, total, means, *pairs, rows_worth, target.is_continuous
    )


def _blended(target: Target) -> np.ndarray:
    """Return y's ranks plus its values: a model of y must fit its tail, but no stray may rule."""
    weights, values = target.row_weights, target.levels.astype(np.float64)[target.codes]
    ends = np.quantile(values, [_TAIL, 1 - _TAIL], weights=weights, method="inverted_cdf")
    parts = np.column_stack([target.responses, values.clip(*ends) - ends[0]])
    parts -= np.average(parts, axis=0, weights=weights)
    deviations = np.sqrt(np.average(parts**2, axis=0, weights=weights))
    return (parts / np.maximum(deviations, 1e-300)).sum(axis=1, keepdims=True)


def _moments(columns: list[Any], target: Target, n_jobs: int | None) -> tuple[np.ndarray, ...]:
    """Return covariances within batches: terms × terms, responses × terms and responses²."""
    starts = np.cumsum([0, *(column.size for column in columns)])
    weights = target.row_weights / target.row_weights.sum()
    by_batch = members_of(target.batches, weights)
    sizes = np.maximum(by_batch.sum(axis=1), 1e-300)[:, None]
    responses = target.responses
    weighted = sparse.diags_array(weights) @ responses

    def add_up(run: slice) -> tuple[np.ndarray, ...]:
        terms = np.empty((starts[-1], run.stop - run.start), np.float32)
        for column, start in zip(columns, starts, strict=False):
            column.write(run, terms[start : start + column.size])
        exact = terms.T.astype(np.float64, order="C")
        sums = by_batch[:, run] @ exact, weighted[run].T @ exact
        exact *= np.sqrt(weights[run, None])
        return exact.T @ exact, *sums

    runs = equal_runs(len(weights), _ROWS_AT_ONCE)
    total, sums, cross = reduce(add_summaries, map_threads(add_up, runs, n_jobs))
    y_sums = as_dense(by_batch @ responses)
    of_y = as_dense(weighted.T @ responses) - y_sums.T @ (y_sums / sizes)
    return total - sums.T @ (sums / sizes), cross - y_sums.T @ (sums / sizes), of_y


def _orthonormal_basis(total: np.ndarray, columns: list[Any]) -> tuple[Any, np.ndarray]:
    """Return terms × new terms, which are orthonormal within each column, and where each starts.

    A line stays first. A column that does not vary keeps one term, of zeros.
    """
    blocks, start = [], 0
    for column in columns:
        own = total[start : start + column.size, start : start + column.size]
        start += column.size
        scales = np.where(own.diagonal() > 1e-12, np.maximum(own.diagonal(), 1e-12) ** -0.5, 0)
        block = np.diag(scales)
        line = block[:, : int(column.has_line)]
        block -= line @ (line.T @ own @ block) if column.has_line else 0
        block[:, : line.shape[1]], line = 0, np.diag(scales)[:, : line.shape[1]]
        variances, directions = np.linalg.eigh(block.T @ own @ block)
        is_kept = variances > 1e-7
        block = np.hstack([line, block @ directions[:, is_kept] / np.sqrt(variances[is_kept])])
        blocks.append(block if block.size else np.zeros((column.size, 1)))
    starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
    return sparse.block_diag(list(map(sparse.coo_array, blocks)), format="csc"), starts


def shape_scores(X: Any, target: Target, n_jobs: int | None) -> np.ndarray:
    """Return classes × features: like a correlation, but of a few bins and of being missing."""
    rows, sample = sample_rows(target, _SCREEN_ROWS, True)
    weights = sample.row_weights / sample.row_weights.sum()
    responses, n_bins = sample.responses, _SCREEN_BINS + 1
    means = weights @ responses
    spread = np.maximum(weights @ responses**2 - means**2, 1e-300)
    # Beside the responses, the sums by bin need the weights and their squares.
    weighted = sparse.diags_array(weights) @ responses
    by_row = np.column_stack([as_dense(weighted), weights, weights**2])
    values = submatrix(X, rows, np.arange(X.shape[1]), n_jobs)

    def score(item: tuple[slice, Any]) -> np.ndarray:
        levels, ranks = rank_run(item[1], np.zeros(len(rows), np.int64), sample.weights)
        n_columns, scale = len(ranks.of_zero), _SCREEN_BINS / 2 / sample.row_weights.sum()
        bins = np.nan_to_num(ranks.of_levels * scale + _SCREEN_BINS / 2, nan=_SCREEN_BINS)
        places = n_bins * np.arange(n_columns).repeat(np.diff(levels.bounds)) + bins.astype(int)
        stored = np.ones(len(levels.owners)), (places[levels.of_entries], levels.owners)
        sums = sparse.coo_array(stored, shape=(n_columns * n_bins, len(rows))) @ by_row
        sums = sums.reshape(n_columns, n_bins, -1)
        zero_bins = (ranks.of_zero[:, 0] * scale + _SCREEN_BINS / 2).astype(int)
        sums[np.arange(n_columns), zero_bins] += by_row.sum(axis=0) - sums.sum(axis=1)
        is_used = sums[..., -2] > 1e-12
        inverse = is_used / np.maximum(sums[..., -2], 1e-12)
        between = np.einsum("cb,cbk->ck", inverse, sums[..., :-2] ** 2) - means**2
        n_used = np.maximum(is_used.sum(axis=1), 2)
        chance = ((inverse * sums[..., -1]).sum(axis=1) - weights @ weights).clip(0)
        return beyond_chance(between / spread, (chance * (n_used - 2) / (n_used - 1))[:, None])

    runs = list(column_runs(values, n_bins * by_row.shape[1]))
    return np.concatenate(list(map_threads(score, runs, n_jobs))).T
