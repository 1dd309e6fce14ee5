"""BOOST's test: the deviance of the best additive logistic model of a table of two classes."""

import math

import numpy as np

from skrank.interaction._counting.bits import lean_kernel
from skrank.interaction._statistics.additive import fit_additive


def single_odds(totals: np.ndarray) -> np.ndarray:
    """From (tiles, 2, slots, TILE) counts, return odds whose products are an additive model."""
    n_controls, n_cases = totals[0, :, :, 0].sum(axis=1)
    overall = n_cases / n_controls
    share = overall / (1 + overall)
    odds = (totals[:, 1] + share) / (totals[:, 0] + 1 - share)
    return (odds / math.sqrt(overall)).astype(np.float32)


@lean_kernel(fastmath=True)
def bound_deviances(
    table: np.ndarray,
    n_a: int,
    n_b: int,
    own_odds: np.ndarray,
    tile_odds: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Add to `bounds` at least each pair's deviance, without a logarithm.

    Any additive model's deviance is at least the best one's, and a count that is (1 + x) times its
    fit e adds 2e((1 + x) ln(1 + x) - x), which is at most e x² (1 + max(-x, 0)).
    """
    one = np.float32(1)
    for a in range(n_a):
        own = own_odds[a]
        for b in range(n_b):
            controls, cases, others = table[0, a, b], table[1, a, b], tile_odds[b]
            for lane in range(len(bounds)):
                n0, n1 = np.float32(controls[lane]), np.float32(cases[lane])
                odds = own * others[lane]
                excess = n1 - odds * n0
                x = excess / (max(n0 + n1, one) * odds)
                bounds[lane] += excess * x * (one + max(-x, odds * x))


@lean_kernel
def deviance(cells: np.ndarray, n_a: int, n_b: int, needed: float, work: np.ndarray) -> float:
    """Return the statistic of (2, n_a, n_b) counts, or any value below `needed` if it is.

    Newton's method, with halved steps where they overshoot. The deviance only falls on the way.
    """
    weights, gradient, logits, step = work[1], work[2], work[3], work[4]
    saturated = 0.0
    for a in range(n_a):
        for b in range(n_b):
            n0, n1 = cells[0, a, b], cells[1, a, b]
            if n0 > 0 and n1 > 0:
                saturated += n0 * math.log(n0 / (n0 + n1)) + n1 * math.log(n1 / (n0 + n1))
            weights[a, b] = (n0 + 0.5) * (n1 + 0.5) * (n0 + n1) / (n0 + n1 + 1) ** 2
            gradient[a, b] = weights[a, b] * math.log((n1 + 0.5) / (n0 + 0.5))
            logits[a, b] = 0.0
    best = np.inf
    for iteration in range(200):
        fit_additive(weights, gradient, n_a, n_b, work[0], step)
        promised, longest = 0.0, 1.0
        for a in range(n_a):
            for b in range(n_b):
                promised += gradient[a, b] * step[a, b]
                longest = max(longest, abs(step[a, b]) if weights[a, b] > 0 else 0.0)
        if iteration and promised < 1e-10:
            break
        length, found = min(1.0, 8 / longest), np.inf
        for _ in range(30):
            found = 2 * (saturated + _loss(cells, n_a, n_b, length, work))
            if found < best:
                break
            length /= 2
        if not found < best:
            break
        best = found
        if best < needed:
            break
        for a in range(n_a):
            for b in range(n_b):
                logits[a, b] += length * step[a, b]
    return max(best, 0.0)


@lean_kernel
def _loss(cells: np.ndarray, n_a: int, n_b: int, length: float, work: np.ndarray) -> float:
    """Return minus the log-likelihood after a step, and write its weights and gradient."""
    loss = 0.0
    for a in range(n_a):
        for b in range(n_b):
            n0, n1 = cells[0, a, b], cells[1, a, b]
            logit = work[3, a, b] + length * work[4, a, b]
            odds = math.exp(-abs(logit))  # Of the less likely class.
            chance = odds / (1 + odds)
            unlikely, sign = (n0, -1.0) if logit > 0 else (n1, 1.0)
            loss += (n0 + n1) * math.log1p(odds) + unlikely * abs(logit)
            work[1, a, b] = (n0 + n1) * max(chance * (1 - chance), 1e-14)
            work[2, a, b] = sign * (unlikely - (n0 + n1) * chance)
    return loss
