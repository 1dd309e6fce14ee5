"""The additive fit to one pair's table: a term for each row, plus one for each column."""

import numpy as np

from skrank.interaction._counting.bits import lean_kernel

_TINY = 1e-300


def new_workspace(n_levels: int) -> np.ndarray:
    """Room for `fit_additive` in item 0, and for five tables of its callers."""
    return np.zeros((6, n_levels, n_levels + 2))


@lean_kernel
def fit_additive(
    weights: np.ndarray, sums: np.ndarray, n_a: int, n_b: int, system: np.ndarray, fit: np.ndarray
) -> None:
    """Write the weighted least-squares `fit` to ``sums / weights``, over n_a × n_b cells.

    The rows' terms are eliminated, and the columns' solved for. Those that the cells with weight do
    not determine stay zero. Row b of `system` ends in its right side and its weight.
    """
    for b in range(n_b):
        for other in range(n_b + 2):
            system[b, other] = 0.0
    for a in range(n_a):
        row_weight, row_sum = _TINY, 0.0
        for b in range(n_b):
            row_weight += weights[a, b]
            row_sum += sums[a, b]
        for b in range(n_b):
            share = weights[a, b] / row_weight
            system[b, b] += weights[a, b]
            system[b, n_b] += sums[a, b] - share * row_sum
            system[b, n_b + 1] += weights[a, b]
            for other in range(n_b):
                system[b, other] -= share * weights[a, other]
    for b in range(n_b - 1, 0, -1):  # The first column is the reference.
        is_free = system[b, b] <= 1e-12 * system[b, n_b + 1]
        system[b, b] = 0.0 if is_free else 1 / system[b, b]
        for earlier in range(1, b):
            factor = system[earlier, b] * system[b, b]
            system[earlier, n_b] -= factor * system[b, n_b]
            for other in range(1, b):
                system[earlier, other] -= factor * system[b, other]
    system[0, n_b] = 0.0
    for b in range(1, n_b):
        for other in range(1, b):
            system[b, n_b] -= system[b, other] * system[other, n_b]
        system[b, n_b] *= system[b, b]
    for a in range(n_a):
        row_weight, rest = _TINY, 0.0
        for b in range(n_b):
            row_weight += weights[a, b]
            rest += sums[a, b] - weights[a, b] * system[b, n_b]
        for b in range(n_b):
            fit[a, b] = rest / row_weight + system[b, n_b]
