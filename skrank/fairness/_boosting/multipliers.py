"""Solve for the multipliers of a correction, at limits that tighten step by step."""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from skrank.fairness._boosting.corrections import Correction, Smooth
from skrank.fairness._boosting.rates import Pairs

_STEPS = 4
_SOFT, _SHARP = 0.12, 0.05
_SHIFTS = 5
CLOSE = 0.05  # A miss, as a share of a pair's room, that is not worth another solve.


def trace_path(correction: Correction, pairs: Pairs) -> list[np.ndarray]:
    """Return multipliers from none to those that meet the pairs' aims, each starting the next."""
    path = [np.zeros(correction.size)]
    start = miss(pairs, correction.outputs(path[0]), pairs.aim)
    if start > 0:
        for left in np.linspace(1, 0, _STEPS + 1)[1:]:
            path.append(
                _solve(correction, pairs, pairs.aim + left * start * pairs.room, path[-1], _SOFT)
            )
        path[-1] = solve_sharply(correction, pairs, pairs.aim, path[-1])
    return path


def solve_sharply(
    correction: Correction, pairs: Pairs, aim: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Meet the `aim` with real predictions, by shifting it by what smoothing hides."""
    tried, multipliers = [], start
    for _ in range(_SHIFTS):
        real = pairs.rates.of(correction.outputs(multipliers))
        hidden = pairs.differences(real - correction.smooth(multipliers, _SHARP).rates)
        multipliers = _solve(correction, pairs, aim - hidden, multipliers, _SHARP)
        tried.append((miss(pairs, correction.outputs(multipliers), aim), multipliers))
        if tried[-1][0] <= CLOSE:
            break
    return min(tried, key=lambda each: each[0])[1]


def miss(pairs: Pairs, outputs: np.ndarray, aim: np.ndarray) -> float:
    """Return how far the worst pair is past its aim, as a share of its room."""
    return float(((pairs.excess(pairs.rates.of(outputs)) - aim) / pairs.room).max(initial=-1))


def _solve(
    correction: Correction, pairs: Pairs, aim: np.ndarray, start: np.ndarray, softness: float
) -> np.ndarray:
    @lru_cache(1)
    def at(key: bytes) -> Smooth:
        return correction.smooth(np.frombuffer(key), softness)

    limits = {
        "type": "ineq",
        "fun": lambda x: aim - pairs.excess(at(x.tobytes()).rates),
        "jac": lambda x: -pairs.differences(at(x.tobytes()).jacobian),
    }
    # Bounds keep a step from reaching where the softmax is flat, and a solve would stall.
    found = minimize(
        lambda x: at(x.tobytes())[:2],
        start,
        method="SLSQP",
        jac=True,
        bounds=np.column_stack([start - 1, start + 1]),
        constraints=limits,
        options={"maxiter": 40, "ftol": 1e-5},
    ).x
    return found if np.isfinite(found).all() else start
