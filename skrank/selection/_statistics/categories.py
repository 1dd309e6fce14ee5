"""How much a column's levels say about the target, on the scale of a correlation.

The share of the target's variance that lies between levels grows with their number, and is 1 for an
identifier. So it is turned into the correlation that a single number would need, to be as hard to
get by chance.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from skrank.selection._statistics.target import Target


class LevelScorer:
    """Scores columns of codes against a target's responses, or against others: rows × classes."""

    def __init__(self, target: Target, responses: Any = None) -> None:
        self.target, self.weights = target, target.row_weights
        self.responses = target.responses if responses is None else responses
        by_batch = members_of(target.batches, self.weights)
        totals = np.maximum(by_batch.sum(axis=1), 1e-300)
        self.batch_means = as_dense(by_batch @ self.responses) / totals[:, None]

    def residual_sums(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each level's weight, and its sums of the responses less their batches' means."""
        target, n_levels = self.target, codes.max() + 1
        n_batches, n_classes = self.batch_means.shape
        if n_batches == 1:
            sizes = np.bincount(codes, target.weights)
            expected = sizes[:, None] * self.batch_means
        else:
            stored = self.weights, (codes, target.batches)
            by_batch = sparse.coo_array(stored, shape=(n_levels, n_batches)).tocsr()
            sizes, expected = by_batch.sum(axis=1), by_batch @ self.batch_means
        if target.is_continuous:
            return sizes, members_of(codes, self.weights) @ self.responses - expected
        sums = np.bincount(codes * n_classes + target.codes, target.weights, n_levels * n_classes)
        return sizes, sums.reshape(n_levels, n_classes) - expected

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """Return a score from 0 to 1 for each class, from the rows whose code is not 0."""
        codes = codes.astype(np.intp, copy=False)
        sizes, sums = self.residual_sums(codes)
        squares = sizes if self.target.weights is None else np.bincount(codes, self.weights**2)
        used = 1 + np.flatnonzero(sizes[1:])
        if not 2 <= len(used) < np.count_nonzero(codes):
            return np.zeros(sums.shape[1])
        spread = self._spread(self.weights * (codes > 0)) if sizes[0] else self._whole_spread
        own = self.weights**2 * (codes > 0) / sizes[codes]
        sizes, squares, sums = sizes[used], squares[used], sums[used]
        # What each row says of itself counts as its mean does (Zelterman, 1987). Otherwise one
        # odd row in a small level would pass for evidence.
        extra = (len(used) - 2) / (len(used) - 1)  # Two levels are a number, as a boolean is.
        luck = extra * (self._spread(own) - own.sum() * spread / sizes.sum())
        centre = sums.sum(axis=0) ** 2 / sizes.sum()
        between, spread = (1 / sizes) @ sums**2 - centre - luck, spread - centre
        explained = np.divide(between, spread, out=np.zeros_like(spread), where=spread > 1e-9)
        chance = ((squares / sizes).sum() - squares.sum() / sizes.sum()) / sizes.sum()
        return beyond_chance(explained, chance * extra)

    @cached_property
    def _whole_spread(self) -> np.ndarray:
        return self._spread(self.weights)

    def _spread(self, weights: np.ndarray) -> np.ndarray:
        """Return the responses' sums of squares about their batches' means."""
        by_batch, means = members_of(self.target.batches, weights), self.batch_means
        if self.target.is_continuous:
            sums = by_batch @ self.responses
            squares = weights @ self.responses**2
        else:
            sums = np.bincount(self.target.groups, weights, means.size).reshape(means.shape)
            squares = sums.sum(axis=0)
        return squares - 2 * (means * sums).sum(axis=0) + by_batch.sum(axis=1) @ means**2


def beyond_chance(explained: np.ndarray, chance: Any) -> np.ndarray:
    """Return the correlation that is as unlikely in noise as these shares of `explained` variance.

    `chance` is what all the levels but two would explain of noise. The tail of a share is, to first
    order, exp(−n/2 · its divergence from chance), and that of a correlation r is (1 − r²)^(n/2).
    """
    explained = np.clip(explained * (explained > 1e-15), chance, 1)
    divergence = rel_entr(chance, explained) + rel_entr(1 - chance, 1 - explained)
    return np.sqrt(-np.expm1(-np.maximum(divergence, 0)))


def members_of(codes: np.ndarray, weights: np.ndarray) -> sparse.csc_array:
    """Return codes × rows, with each row's weight under its code."""
    stored = weights, codes, np.arange(len(codes) + 1)
    return sparse.csc_array(stored, shape=(codes.max() + 1, len(codes)))


def as_dense(summary: Any) -> np.ndarray:
    return summary.toarray() if sparse.issparse(summary) else summary
