"""The smooth part of a difference in a number: one parameter per group, and so little noise."""

import numpy as np
from scipy.special import ndtri

from skrank._core.jit import frozen, kernel
from skrank.fairness._ruv.people import People
from skrank.fairness._ruv.scales import NumberScale


class Tilter:
    """Tilts a number's shares, of shape (leaves, groups, levels), until groups have given means.

    A tilt by the normal score of the rank is exact for a shift, on any increasing scale, and so
    moves tied columns alike.
    """

    def __init__(
        self,
        scale: NumberScale,
        levels: np.ndarray,
        partitions: list[np.ndarray],
        people: People,
        trust: float,
    ) -> None:
        self._score = score = standard_scores(scale, np.bincount(levels, people.weights))[0]
        self._partitions, self._slacks = partitions, []
        both = (people.tables(levels, scale.n_levels, partitions, flag) for flag in (False, True))
        for table, squares in zip(*both, strict=True):
            weights, squares = (each[:, : len(score)].sum(axis=1) for each in (table, squares))
            gaps = table[:, : len(score)] @ score / (weights + 1e-300)
            belief = trust * _belief(gaps, weights + 1e-300, squares)
            self._slacks.append(np.where(weights > 0, (1 - belief) * np.abs(gaps), np.inf))

    def match(self, shares: np.ndarray, sizes: np.ndarray, tables: list[np.ndarray]) -> None:
        """Tilt, in place, until the parts differ as in `tables`, but for gaps that may be noise."""
        score = self._score
        for parts, table, slack in zip(self._partitions, tables, self._slacks, strict=True):
            weights = np.maximum(table[:, : len(score)].sum(axis=1), 1e-15)
            errors = table[:, : len(score)] @ score / weights - _means(shares, sizes, parts, score)
            errors -= errors @ weights / weights.sum()
            tilt_by(shares, sizes, parts, score, errors - errors.clip(-slack, slack))


def standard_scores(scale: NumberScale, weights: np.ndarray) -> list[np.ndarray]:
    """Return the normal scores and the values of a number's levels, each standardised."""
    weights = weights[: len(scale.lows)] + 1e-12
    weights, scores = weights / weights.sum(), []
    for score in (ndtri(weights.cumsum() - weights / 2), scale.lows / 2 + scale.highs / 2):
        score = (score - score[0]) / (score[-1] - score[0])
        score -= weights @ score
        scores.append(score / np.sqrt(weights @ score**2))
    return scores


def tilt_by(
    shares: np.ndarray, sizes: np.ndarray, parts: np.ndarray, score: np.ndarray, change: np.ndarray
) -> None:
    """Tilt `shares`, in place, so that each part's mean score makes that `change`."""
    if np.abs(change).max() > 1e-6:
        goals = _means(shares, sizes, parts, score) + change
        scratch = np.empty((2, len(goals))), np.empty((len(goals), len(score)))
        _tilt(shares, frozen(sizes), frozen(parts), score, goals, *scratch)


def _means(
    shares: np.ndarray, sizes: np.ndarray, parts: np.ndarray, score: np.ndarray
) -> np.ndarray:
    present = np.einsum("lg,lgk->gk", sizes, shares[..., : len(score)])
    return np.bincount(parts, present @ score) / (np.bincount(parts, present.sum(axis=1)) + 1e-300)


def _belief(gaps: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Empirical Bayes over the parts, and full belief in one whose own gap is clear."""
    variances = (squares + 1e-300) / weights / weights * (1 - weights / weights.sum()) + 1e-300
    variances = np.where(squares > 0, variances, np.inf)
    z_squared = gaps**2 / variances
    spread = max((z_squared - (squares > 0)).sum(), 0) / ((1 / variances).sum() + 1e-300)
    return np.maximum(spread / (spread + variances), ((z_squared - 4) / 6).clip(0, 1))


def smooth_bins(scale: NumberScale, weights: np.ndarray, n_people: float) -> np.ndarray:
    """Return the levels' weights without the noise that the bins' widths got from the sample.

    On the scale of normal scores, the logarithm of the widths is a low polynomial for the usual
    distributions. What is left over is kept as far as it exceeds noise.
    """
    inner = np.flatnonzero(scale.is_bin[: len(scale.lows)][1:-1]) + 1
    if len(inner) < 8:
        return weights
    present = weights[: len(scale.lows)] + 1e-12
    edges = ndtri((present.cumsum() / present.sum()).clip(1e-12, 1 - 1e-12))
    steps, middles = np.diff(edges)[inner - 1] + 1e-12, (edges[inner] + edges[inner - 1]) / 2
    slopes = np.log((scale.highs - scale.lows)[inner] / steps)
    roots = np.sqrt(present[inner] / weights.sum() * n_people)
    basis = np.vander(middles, 4) * roots[:, None]
    z = slopes * roots - basis @ np.linalg.lstsq(basis, slopes * roots)[0]
    excess = np.mean(z**2) / (1 + 2 / np.sqrt(len(z)))
    kept = np.maximum(1 - 1 / max(excess, 1), (np.abs(z) / 2 - 1.5).clip(0, 1))
    smooth = weights.copy()
    smooth[inner] *= np.exp(((1 - kept) * z / roots).clip(-1, 1))
    return smooth


@kernel
def _tilt(
    shares: np.ndarray,
    sizes: np.ndarray,
    parts: np.ndarray,
    score: np.ndarray,
    goals: np.ndarray,
    moments: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Take Newton steps towards each part's goal. A cell's share of missing values stays.

    Between the early steps, each leaf's mix of the groups is restored, which makes the tilt a
    logistic one: the form that two shifted distributions have against their mixture.
    """
    n_leaves, n_groups, n_values = shares.shape[0], shares.shape[1], len(score)
    start = shares.copy()
    for turn in range(14):
        moments[:] = 0
        for leaf in range(n_leaves):
            for group in range(n_groups):
                total, first, second = 1e-300, 0.0, 0.0
                for k in range(n_values):
                    total += shares[leaf, group, k]
                    first += shares[leaf, group, k] * score[k]
                    second += shares[leaf, group, k] * score[k] ** 2
                size, part = sizes[leaf, group], parts[group]
                moments[0, part] += size * (goals[part] * total - first)
                moments[1, part] += size * (second - first**2 / total + 1e-3 * total)
        largest = 0.0
        for part in range(len(goals)):
            slope = moments[0, part] / (moments[1, part] + 1e-300)
            largest = max(largest, abs(slope))
            for k in range(n_values):
                factors[part, k] = np.exp(min(max(slope * score[k], -2.0), 2.0))
        if largest < 1e-4:
            return
        for leaf in range(n_leaves):
            for group in range(n_groups):
                for k in range(n_values):
                    shares[leaf, group, k] *= factors[parts[group], k]
            for restores_mix in range(2 if turn < 10 else 1):
                for k in range(n_values * restores_mix):
                    before, after = 1e-300, 1e-300
                    for group in range(n_groups):
                        before += sizes[leaf, group] * start[leaf, group, k]
                        after += sizes[leaf, group] * shares[leaf, group, k]
                    for group in range(n_groups):
                        shares[leaf, group, k] *= before / after
                for group in range(n_groups):
                    before, after = 1e-300, 1e-300
                    for k in range(n_values):
                        before += start[leaf, group, k]
                        after += shares[leaf, group, k]
                    for k in range(n_values):
                        shares[leaf, group, k] *= before / after
