"""How much a variable tells of the protected columns."""

import numpy as np
from scipy.special import chdtrc, ndtri

from skrank.fairness._ruv.people import People
from skrank.fairness._ruv.scales import NumberScale, Scale


def association(levels: np.ndarray, people: People, partitions: list[np.ndarray]) -> float:
    """Return Cramér's V with the protected column for which it is largest, less chance's part."""
    found = [0.0]
    for weights, squares in _tables(levels, people, partitions):
        excess, _, n_people = _chi_squared(weights, squares)
        found.append(max(excess, 0) / n_people / max(min(weights.shape) - 1, 1))
    return float(np.sqrt(min(max(found), 1)))


def evidence(
    scale: Scale, levels: np.ndarray, people: People, partitions: list[np.ndarray]
) -> float:
    """Return the z-score of the clearest gap: in the levels' shares, their ranks, or the mean."""
    p_values = [1.0]
    for weights, squares in _tables(levels, people, partitions, scale.n_levels):
        sizes = weights.sum(axis=1)
        scores = [sizes.cumsum() - sizes / 2]
        if isinstance(scale, NumberScale):
            scores.append(
                np.append(np.nan, np.append(scale.lows + scale.highs, np.nan))[: len(sizes)]
            )
            scores.append(np.arange(len(sizes)) > len(scale.lows))
        for score in scores:
            p_values += _mean_tests(score.astype(np.float64), weights, squares)
        excess, freedom, _ = _chi_squared(weights, squares)
        p_values.append(chdtrc(freedom, excess + freedom) if freedom else 1.0)
    return float(-ndtri(max(min(p_values), 1e-300) / 2))


def _tables(
    levels: np.ndarray, people: People, partitions: list[np.ndarray], n_levels: int = 0
) -> list[tuple[np.ndarray, ...]]:
    """For each partition, weights and their squares by level and part. `FIXED` comes first."""
    n_levels = max(n_levels, levels.max() + 1) + 1
    both = (people.tables(levels + 1, n_levels, partitions, flag) for flag in (False, True))
    return [
        (weights[weights.any(axis=1)].T, squares[weights.any(axis=1)].T)
        for weights, squares in zip(*both, strict=True)
    ]


def _chi_squared(weights: np.ndarray, squares: np.ndarray) -> tuple[float, int, float]:
    """Return Pearson's statistic less its mean, its degrees of freedom, and the effective size."""
    weights = weights[weights.any(axis=1)]
    parts = weights.sum(axis=0)
    expected = np.outer(weights.sum(axis=1), parts) / parts.sum()
    freedom = (len(weights) - 1) * (len(parts) - 1)
    one_person = squares.sum(axis=0) / parts @ (1 - parts / parts.sum()) / max(len(parts) - 1, 1)
    one_person = one_person or 1.0
    statistic = ((weights - expected) ** 2 / expected).sum() / one_person
    return statistic - freedom, freedom, parts.sum() / one_person


def _mean_tests(scores: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> list[float]:
    """P-values for equal mean `scores`: against any difference, and against a trend."""
    known = ~np.isnan(scores) & weights.any(axis=1)
    scores, weights, squares = scores[known], weights[known], squares[known]
    sizes = weights.sum(axis=0)
    used = sizes > 0
    if used.sum() < 2 or scores.min() == scores.max():
        return []
    scores = (scores - scores.min()) / np.ptp(scores)
    scores -= scores @ weights.sum(axis=1) / sizes.sum()
    variance = scores**2 @ weights.sum(axis=1) / sizes.sum()
    means = (scores @ weights)[used] / sizes[used]
    precisions = sizes[used] ** 2 / squares.sum(axis=0)[used] / variance
    means -= np.average(means, weights=precisions)
    trend = np.arange(len(means)) - np.average(np.arange(len(means)), weights=precisions)
    slope = (precisions @ (trend * means)) ** 2 / (precisions @ trend**2)
    return [chdtrc(len(means) - 1, precisions @ means**2), chdtrc(1, slope)]
