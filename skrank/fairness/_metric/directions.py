"""The directions along which the other columns predict a protected one."""

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtri
from sklearn.linear_model import LogisticRegression, Ridge

_MAX_GROUPS = 16  # Rarer levels of a protected category are predicted as one group.
_CHANCE = 1e-3
_STRONG_R2 = 0.1


def protected_directions(
    points: np.ndarray, weights: np.ndarray, attributes: list[tuple[np.ndarray, bool]]
) -> np.ndarray:
    """Return orthonormal rows that span the linear predictors of the `attributes`.

    Each attribute is its values, NaN where missing, and whether they are the codes of levels.
    They take at most half of the dimensions, the best predictors first, or a narrow table would
    collapse to a point.
    """
    varies = np.flatnonzero(np.ptp(points, axis=0))
    found = []
    for values, is_category in attributes if len(varies) else ():
        known = ~np.isnan(values)
        found += _predictors(
            points[np.ix_(known, varies)], values[known], weights[known], is_category
        )
    strongest = np.argsort([-share for share, _ in found], kind="stable")[: len(varies) // 2]
    kept = [found[k][1] for k in np.sort(strongest)]
    basis = orth(np.array(kept).T, rcond=1e-8).T if kept else np.empty((0, len(varies)))
    directions = np.zeros((len(basis), points.shape[1]))  # So constant columns stay exactly so.
    directions[:, varies] = basis
    return directions


def _predictors(
    points: np.ndarray, values: np.ndarray, weights: np.ndarray, is_category: bool
) -> list[tuple[float, np.ndarray]]:
    """Return each direction that predicts the `values`, with the share of variance it explains."""
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) < 2:
        return []
    if is_category or len(levels) == 2:
        size_rank = np.argsort(np.argsort(-np.bincount(codes, weights), kind="stable"))
        groups = np.minimum(size_rank, _MAX_GROUPS - 1)[codes]
        # Vargo's penalty of 0.1 is on the mean loss, with balanced groups.
        balanced = weights / np.bincount(groups, weights)[groups] / (groups.max() + 1)
        model = LogisticRegression(C=1 / 0.1, tol=1e-6, max_iter=1000)
        coefficients = model.fit(points, groups, sample_weight=balanced).coef_
        contrasts, _, directions = np.linalg.svd(coefficients, full_matrices=False)
        targets = [groups] if groups.max() == 1 else list(contrasts[groups].T[: groups.max()])
    else:
        targets = [(values - levels[0]) / (levels[-1] - levels[0])]
        coefficients = Ridge(alpha=10.0).fit(points, targets[0], sample_weight=weights).coef_
        directions = coefficients[None] / (np.linalg.norm(coefficients) or 1.0)
    n_fitted = points.shape[1] + len(targets) - 1
    return [
        (share, direction)
        for direction, target in zip(directions, targets, strict=False)
        if (share := _explained(points @ direction, target, weights, n_fitted))
    ]


def _explained(score: np.ndarray, target: np.ndarray, weights: np.ndarray, n_fitted: int) -> float:
    """Return R², or 0 for a predictor that is both weak and no better than chance.

    An attribute that is independent of the other columns has a predictor too, in a random
    direction. Removing that would only erase real differences between people.
    """
    covariance = np.cov(score, target, aweights=weights, ddof=0)
    variances = covariance[0, 0] * covariance[1, 1]
    n_rows = max(weights.sum(), len(weights))
    needed = min(_STRONG_R2, chdtri(n_fitted, _CHANCE) / n_rows)
    share = covariance[0, 1] ** 2 / variances if variances > 1e-24 else 0.0
    return float(share) if share >= needed else 0.0
