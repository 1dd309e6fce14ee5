"""Spearman's correlation of a run of columns with a continuous target, and its test."""

import math
from typing import NamedTuple

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank.selection._statistics.calibration import skewed_deviate
from skrank.selection._statistics.levels import Levels
from skrank.selection._statistics.midranks import midranks


class TargetGroups(NamedTuple):
    """The values of y within batches, rising: each one's rows and batch."""

    sizes: np.ndarray
    batches: np.ndarray


def correlate(levels: Levels, groups: TargetGroups) -> np.ndarray:
    """Return columns × 4: the correlation, and z with ties, without them, and calibrated."""
    sizes, batches = frozen(groups.sizes, np.float64), frozen(groups.batches, np.int64)
    batch_sizes = np.bincount(batches, sizes)
    ranks = midranks(levels, batch_sizes)
    results = np.zeros((len(levels.starts) - 1, 4))
    of_y = np.empty((3, len(sizes))), np.empty((3, len(batch_sizes), 4))
    _correlate(*levels, *ranks[:3], sizes, batches, *of_y, results)
    return results


@kernel
def _rank_groups(
    sizes: np.ndarray, batches: np.ndarray, ranks: np.ndarray, powers: np.ndarray
) -> None:
    """Write each group's centred rank, and each batch's rows and sums of rank², rank³ and rank⁴."""
    powers[:] = 0
    for group in range(len(sizes)):
        ranks[group] = 2 * powers[batches[group], 0] + sizes[group]
        powers[batches[group], 0] += sizes[group]
    for group in range(len(sizes)):
        ranks[group] -= powers[batches[group], 0]
        _add_powers(powers, batches[group], sizes[group], ranks[group])


@kernel(_nrt=False, forceinline=True)
def _add_powers(powers: np.ndarray, batch: int, count: float, rank: float) -> None:
    powers[batch, 1] += count * rank**2
    powers[batch, 2] += count * rank**3
    powers[batch, 3] += count * rank**4


@kernel
def _correlate(
    levels: np.ndarray,
    owners: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
    zero_ranks: np.ndarray,
    sizes: np.ndarray,
    batches: np.ndarray,
    by_group: np.ndarray,
    by_batch: np.ndarray,
    results: np.ndarray,
) -> None:
    """y's ranks sum to 0 in a batch, so a column's zeros drop out of the product."""
    n_batches, of_x = by_batch.shape[1], by_batch[2]
    for column in range(-1, len(starts) - 1):
        if column < 0:
            _rank_groups(sizes, batches, by_group[0], by_batch[0])
            continue
        segments = bounds[column * n_batches : (column + 1) * n_batches + 1]
        has_missing = False
        for batch in range(n_batches):
            stop = segments[batch + 1]
            has_missing |= stop > segments[batch] and np.isnan(values[stop - 1])
        y_ranks, of_y = by_group[int(has_missing)], by_batch[int(has_missing)]
        if has_missing:  # y is ranked again among the rows that are left.
            left = by_group[2]
            for group in range(len(sizes)):
                left[group] = sizes[group]
            for entry in range(starts[column], starts[column + 1]):
                weight = weights[entry] if len(weights) else 1.0
                left[owners[entry]] -= weight * np.isnan(values[levels[entry]])
            _rank_groups(left, batches, y_ranks, of_y)

        of_x[:] = 0
        for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            rank, owner = ranks[levels[entry]], np.uint64(owners[entry])
            if rank == rank:
                batch = batches[owner] if n_batches > 1 else 0
                weight = weights[entry] if len(weights) else 1.0
                of_x[batch, 0] += weight * (rank - zero_ranks[column, batch]) * y_ranks[owner]
        for batch in range(n_batches):
            n_zeros = of_y[batch, 0]
            for level in range(segments[batch], segments[batch + 1]):
                if values[level] < 0 or values[level] > 0:
                    n_zeros -= counts[level]
                    _add_powers(of_x, batch, counts[level], ranks[level])
            _add_powers(of_x, batch, n_zeros, zero_ranks[column, batch])
        _test(of_x, of_y, results[column])


@kernel
def _test(of_x: np.ndarray, of_y: np.ndarray, result: np.ndarray) -> None:
    """Combine the batches. Each has `_rank_groups`' sums, and `of_x` starts with the product."""
    product = x_spread = y_spread = variance = untied = third = fourth = 0.0
    for batch in range(len(of_x)):
        n, x, y = of_y[batch, 0], of_x[batch], of_y[batch]
        scale = 1 / (n + 1) ** 2 if len(of_x) > 1 else 1.0
        product += scale * x[0]
        x_spread, y_spread = x_spread + scale * x[1], y_spread + scale * y[1]
        own = scale**2 * x[1] * y[1] / max(n - 1, 1.0)
        variance, untied = variance + own, untied + scale**2 * n * (n + 1) / 3 * y[1]
        if n > 2 and own > 0:
            third += scale**3 * x[2] * y[2] * n / ((n - 1) * (n - 2))
            fourth += own**2 * ((n * x[3] / x[1] ** 2 - 3) * (n * y[3] / y[1] ** 2 - 3) - 6) / n
    if product == 0 or variance == 0:  # With weights, rounding leaves a constant some product.
        return
    z = product / math.sqrt(variance)
    # If both x and y are mostly ties, the product is a count of rare meetings, of either sign.
    skew = math.copysign(1, z) * third / variance**1.5
    skew = max(skew, math.sqrt(max(fourth / variance**2 - skew**2, 0.0)))
    result[0], result[1] = product / math.sqrt(x_spread * y_spread), z
    result[2] = product / math.sqrt(untied)
    result[3] = math.copysign(skewed_deviate(max(abs(z) - skew / 2, 0.0), skew), z)
