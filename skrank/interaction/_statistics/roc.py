"""GWIS's statistics of sensitivity and specificity, from a table of controls and cases.

Calling the cells with the most cases positive, one after another, gives the vertices of a ROC
curve. A vertex's score is -log10 of the largest chance that a classifier on a null curve has so few
false positives and so many true ones. SS's null is the diagonal. GSS's is the convex hull of the
curves of the two columns alone. DSS is the pair's SS less the larger of the columns' own.
"""

import math

import numpy as np

from skrank._core.jit import kernel
from skrank.interaction._statistics.tails import log_binomial_tail

_LEAST_RATE = 0.02  # Of sensitivity and of specificity, for a vertex to count.
_GOLDEN = (math.sqrt(5) - 1) / 2


def roc_curves(counts: np.ndarray) -> np.ndarray:
    """Turn (..., 2, cells) counts into (..., 2, cells + 1) false and true positives."""
    shares = counts[..., 1:, :] / np.maximum(counts.sum(axis=-2, keepdims=True), 1)
    order = np.argsort(-shares, axis=-1, kind="stable")
    curves = np.zeros((*counts.shape[:-1], counts.shape[-1] + 1))
    curves[..., 1:] = np.take_along_axis(counts, order, -1).cumsum(axis=-1)
    return curves


def roc_statistics(tables: np.ndarray, statistic: str) -> np.ndarray:
    """Return "ss", "dss" or "gss" of (pairs, 2, levels, levels) counts."""
    pair = roc_curves(tables.reshape(len(tables), 2, -1))
    singles = [roc_curves(tables.sum(axis=axis)) for axis in (3, 2)]
    diagonal = np.ascontiguousarray(pair[..., [0, -1]])
    if statistic == "gss":
        return _best_vertices(pair, np.concatenate(singles, axis=-1))
    scores = _best_vertices(pair, diagonal)
    if statistic == "dss":
        scores -= np.maximum(*(_best_vertices(single, diagonal) for single in singles))
    return scores


@kernel
def _best_vertices(curves: np.ndarray, nulls: np.ndarray) -> np.ndarray:
    """Score each curve against the upper hull of its null points."""
    scores, hull = np.zeros(len(curves)), np.empty((2, nulls.shape[2] + 1))
    for pair in range(len(curves)):
        false, true = curves[pair, 0], curves[pair, 1]
        n0, n1 = false[-1], true[-1]
        if n0 == 0 or n1 == 0:
            continue
        _upper_hull(nulls[pair], n0, n1, hull)
        for at in range(1, len(false) - 1):
            x0, x1 = false[at], true[at]
            before = (x0 - false[at - 1]) * (true[at + 1] - x1)
            is_corner = before != (x1 - true[at - 1]) * (false[at + 1] - x0)
            is_corner |= false[at + 1] == x0 and true[at + 1] == x1
            if is_corner and x1 >= _LEAST_RATE * n1 and n0 - x0 >= _LEAST_RATE * n0:
                scores[pair] = max(scores[pair], _vertex(x0, x1, n0, n1, hull, scores[pair]))
    return scores


@kernel
def _upper_hull(points: np.ndarray, n0: float, n1: float, hull: np.ndarray) -> None:
    """Write the hull's corners as rates, up to the first whose false positive rate is 1."""
    x, y, size = 0.0, 0.0, 0
    for at in range(points.shape[1]):
        y = max(y, points[1, at]) if points[0, at] == 0 else y
    while x < n0:
        hull[0, size], hull[1, size] = x / n0, y / n1
        next_x, next_y, size = n0, n1, size + 1
        for at in range(points.shape[1]):
            u, v = points[0, at], points[1, at]
            if u > x and (v - y) * (next_x - x) > (next_y - y) * (u - x):
                next_x, next_y = u, v
        x, y = next_x, next_y
    hull[0, size], hull[1, size] = 1.0, 1.0


@kernel
def _vertex(x0: float, x1: float, n0: float, n1: float, hull: np.ndarray, to_beat: float) -> float:
    """Search the hull by golden sections, as the log chance is concave along it."""
    low, high, inner = 0.0, 1.0, 1 - _GOLDEN
    best = _log_chance(x0, x1, n0, n1, hull, inner)
    for _ in range(40):
        if -best / math.log(10) <= to_beat:
            break
        is_right = high - inner > inner - low
        trial = inner + (1 - _GOLDEN) * ((high if is_right else low) - inner)
        found = _log_chance(x0, x1, n0, n1, hull, trial)
        if found > best:
            low, high = (inner, high) if is_right else (low, inner)
            inner, best = trial, found
        else:
            low, high = (low, trial) if is_right else (trial, high)
    return -best / math.log(10)


@kernel
def _log_chance(x0: float, x1: float, n0: float, n1: float, hull: np.ndarray, p0: float) -> float:
    at = 1
    while hull[0, at] < p0:
        at += 1
    slope = (hull[1, at] - hull[1, at - 1]) / (hull[0, at] - hull[0, at - 1])
    p1 = hull[1, at - 1] + slope * (p0 - hull[0, at - 1])
    return log_binomial_tail(n0 - x0, n0, 1 - p0) + log_binomial_tail(x1, n1, p1)
