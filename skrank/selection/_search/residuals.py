"""What a panel leaves unexplained, and what each other candidate would add to it."""

import math

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank.selection._search.problem import Problem


class Residuals:
    """The contrasts and own covariances of some candidates' terms, less what a panel explains.

    `explained` is each pair's d²/4, or R² if the problem `is_total`. Row t of `own` holds term t's
    covariances with the terms of its own candidate, up to itself.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.starts, self.has_line = problem, problem.starts, problem.has_line
        self.contrasts, self.explained = problem.contrasts, np.zeros(len(problem.weights))
        sizes = np.diff(self.starts)
        terms = np.arange(self.starts[-1])[:, None]
        others = np.minimum(self.starts[:-1].repeat(sizes)[:, None] + np.arange(sizes.max()), terms)
        self.own = problem.covariance[terms, others].astype(np.float64)
        rows = problem.class_rows[problem.members]
        self._chance = 1 / rows[0] if problem.is_total else (1 / rows).sum(axis=0) / 4
        self._n_rows = problem.class_rows.sum()
        self._weights = frozen(problem.weights)

    @property
    def errors(self) -> np.ndarray:
        """Of each pair."""
        if self.problem.is_total:
            return np.maximum(1 - self.explained, 1e-9)
        return 1 / (1 + np.maximum(self.explained, 0))

    def gains(self) -> np.ndarray:
        """Return how much each candidate would lower the panel's error."""
        errors, is_total = self.errors, self.problem.is_total
        if self.own.shape[1] == 1:
            gains = np.zeros(len(self.own))
            _add_gains(self.contrasts, self.own.ravel(), errors, self._weights, is_total, gains)
            return gains
        added = self.additions(slice(0, len(self.has_line)))
        if is_total:
            return np.minimum(added, errors) @ self._weights
        added *= errors
        return added / (1 + added) @ (self._weights * errors)

    def additions(self, run: slice) -> np.ndarray:
        """Return candidates × pairs: what each would add to `explained`, less chance's share."""
        if self.problem.is_total:
            chance = self._chance * self.errors
        else:
            chance = self._chance + np.maximum(self.explained, 0) / self._n_rows
        starts, width = self.starts[run.start : run.stop + 1], self.own.shape[1]
        added = np.zeros((len(starts) - 1, len(chance)))
        scratch = np.empty((width, width)), np.empty((width, len(chance)))
        columns = frozen(starts, np.int64), frozen(self.has_line[run])
        _additions(self.contrasts, self.own, *columns, chance, *scratch, added)
        return added

    def shift(self, loadings: np.ndarray, effects: np.ndarray, sign: float) -> None:
        """Take orthonormal directions into the panel (`sign` 1), or out of it again (−1).

        `loadings` is directions × terms, and `effects` is directions × pairs.
        """
        arrays = frozen(loadings), frozen(effects), frozen(self.starts, np.int64)
        _shift(*arrays, sign, self.contrasts, self.own, self.explained)

    def keep(self, is_kept: np.ndarray) -> np.ndarray:
        """Forget the other candidates, and return the terms that are left."""
        sizes = np.diff(self.starts)
        terms = np.flatnonzero(is_kept.repeat(sizes))
        self.starts, self.has_line = np.r_[0, np.cumsum(sizes[is_kept])], self.has_line[is_kept]
        self.contrasts, self.own = self.contrasts.take(terms, axis=1), self.own[terms]
        return terms


@kernel
def whiten(pivots: np.ndarray, loadings: np.ndarray, effects: np.ndarray) -> None:
    """Make rows whose covariance is `pivots` orthonormal, by elimination in place."""
    for row in range(len(pivots)):
        scale = max(pivots[row, row], 1e-12) ** -0.5
        for matrix in (pivots, loadings, effects):
            for place in range(matrix.shape[1]):
                matrix[row, place] *= scale
        for later in range(row + 1, len(pivots)):
            share = pivots[row, later]
            for matrix in (pivots, loadings, effects):
                for place in range(matrix.shape[1]):
                    matrix[later, place] -= share * matrix[row, place]


@kernel
def _shift(
    loadings: np.ndarray,
    effects: np.ndarray,
    starts: np.ndarray,
    sign: float,
    contrasts: np.ndarray,
    own: np.ndarray,
    explained: np.ndarray,
) -> None:
    for pair in range(len(contrasts)):
        contrast = contrasts[pair]
        for direction in range(len(loadings)):
            effect, loading = sign * effects[direction, pair], loadings[direction]
            explained[pair] += effect * effects[direction, pair]
            for term in range(len(contrast)):
                contrast[term] -= effect * loading[term]
    for loading in loadings:
        for candidate in range(len(starts) - 1):
            start = starts[candidate]
            for term in range(start, starts[candidate + 1]):
                for other in range(start, term + 1):
                    own[term, other - start] -= sign * loading[term] * loading[other]


@kernel
def _add_gains(
    contrasts: np.ndarray,
    variances: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    is_total: bool,
    gains: np.ndarray,
) -> None:
    """For candidates of one term, each of which adds contrast² / variance to `explained`."""
    for pair in range(len(weights)):
        error, contrast = errors[pair], contrasts[pair]
        weight, damping = (weights[pair] / error, 0.0) if is_total else (weights[pair] * error, 1.0)
        for term in range(len(gains)):
            added = error * contrast[term] ** 2
            gains[term] += weight * added / (abs(variances[term]) + 1e-12 + damping * added)


@kernel
def _additions(
    contrasts: np.ndarray,
    own: np.ndarray,
    starts: np.ndarray,
    has_line: np.ndarray,
    chance: np.ndarray,
    factor: np.ndarray,
    effects: np.ndarray,
    added: np.ndarray,
) -> None:
    """Whiten each candidate's terms, and discount all but one of them for what noise would add.

    Noise adds `chance` for each term. If m further terms add G times that, G − m − m·log(G / m) is
    what one term would have to add to be as hard to get by chance.
    """
    for candidate in range(len(added)):
        start, size = starts[candidate], starts[candidate + 1] - starts[candidate]
        total, first = added[candidate], int(has_line[candidate])
        for row in range(size):
            effect = effects[row]
            for pair in range(len(effect)):
                effect[pair] = contrasts[pair, start + row]
            for column in range(row + 1):
                left = own[start + row, column]
                for earlier in range(column):
                    left -= factor[row, earlier] * factor[column, earlier]
                if column == row:
                    factor[row, row] = max(left, 1e-12) ** -0.5
                    continue
                share = factor[row, column] = left * factor[column, column]
                for pair in range(len(effect)):
                    effect[pair] -= share * effects[column, pair]
            for pair in range(len(effect)):
                effect[pair] *= factor[row, row]
                total[pair] += effect[pair] ** 2 * (row >= first)
        for pair in range(len(total)):
            expected = (size - 1) * chance[pair]
            if total[pair] <= expected:
                total[pair] = 0.0
            elif size > 1:
                total[pair] -= expected * (1 + math.log(total[pair] / expected))
            total[pair] += first * effects[0, pair] ** 2
