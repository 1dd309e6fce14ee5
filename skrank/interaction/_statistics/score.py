"""The score test of interaction, on what the main effects leave of the target.

Each independent *part* of the target has three channels: the residual, its variance under the
model, and its square. A cell's variance is the larger of the last two sums, so neither unequal
variances nor one outlier in a small cell can pass for an interaction.
"""

import numpy as np

from skrank.interaction._counting.bits import lean_kernel
from skrank.interaction._statistics.additive import fit_additive

_LARGEST_SUM = 2**30


def whole_channels(residuals: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round (parts, rows) values to (3 × parts, rows) integers, and return those and their units.

    Residuals are rounded so finely that a statistic moves by about a hundredth of its standard
    deviation, however the errors line up. Variances are rounded up, which is the safe side.
    """
    channels, units = [], []
    for residual, variance in zip(residuals, variances, strict=True):
        n_rows, typical = max(int(np.count_nonzero(variance)), 1), max(variance.sum(), 1e-12)
        step = np.sqrt(typical) / (8 * n_rows)
        units.append(max(step, np.abs(residual).sum() / _LARGEST_SUM))
        channels.append(np.rint(residual / units[-1]))
        units.append(max(typical / (64 * n_rows), typical / _LARGEST_SUM))
        channels.append(np.ceil(variance / units[-1] - 1e-6))
        units.append(max(units[-1], np.square(residual).sum() / _LARGEST_SUM))
        channels.append(np.rint(np.square(residual) / units[-1]))
    return np.array(channels, np.int32), np.array(units)


@lean_kernel(fastmath=True)
def bound_scores(
    table: np.ndarray, n_a: int, n_b: int, units: np.ndarray, bounds: np.ndarray, dfs: np.ndarray
) -> None:
    """Add to `bounds` each pair's statistic before its additive fit is taken off.

    Also add its cells that have rows to `dfs`.
    """
    for part in range(0, len(table), 3):
        scale = np.float32(units[part] ** 2 / units[part + 1])
        ratio, one = np.float32(units[part + 2] / units[part + 1]), np.float32(1)
        for a in range(n_a):
            for b in range(n_b):
                sums, model = table[part, a, b], table[part + 1, a, b]
                squares = table[part + 2, a, b]
                for lane in range(len(bounds)):
                    total = np.float32(sums[lane])
                    variance = max(np.float32(model[lane]), ratio * np.float32(squares[lane]))
                    bounds[lane] += scale * total * total / max(variance, one)
                for lane in range(len(dfs)):
                    dfs[lane] += model[lane] > 0


@lean_kernel
def score(
    cells: np.ndarray, n_a: int, n_b: int, units: np.ndarray, work: np.ndarray
) -> tuple[float, int]:
    """Return the weighted squares that an additive fit leaves of the cells' means, and their df."""
    weights, sums, means, fit = work[1], work[2], work[3], work[4]
    statistic, df = 0.0, 0
    for part in range(0, len(cells), 3):
        for a in range(n_a):
            for b in range(n_b):
                model = cells[part + 1, a, b] * units[part + 1]
                variance = max(model, cells[part + 2, a, b] * units[part + 2])
                weights[a, b] = model * model / variance if model > 0 else 0.0
                means[a, b] = cells[part, a, b] * units[part] / model if model > 0 else 0.0
                sums[a, b] = weights[a, b] * means[a, b]
        fit_additive(weights, sums, n_a, n_b, work[0], fit)
        for a in range(n_a):
            for b in range(n_b):
                statistic += weights[a, b] * (means[a, b] - fit[a, b]) ** 2
        df += _free_cells(weights, n_a, n_b, work[5, 0])
    return statistic, max(df, 1)


@lean_kernel
def _free_cells(weights: np.ndarray, n_a: int, n_b: int, labels: np.ndarray) -> int:
    """Count the cells with weight, less the rank of the additive fit to them.

    A cell links its row and its column, and is free if other cells have linked those already.
    Columns that are linked share one of the `labels`.
    """
    n_free = 0
    for b in range(n_b):
        labels[b] = b
    for a in range(n_a):
        own = -1.0
        for b in range(n_b):
            if weights[a, b] > 0:
                other = labels[b]
                n_free += other == own
                own = other if own < 0 else own
                for column in range(n_b):
                    labels[column] = own if labels[column] == other else labels[column]
    return n_free
