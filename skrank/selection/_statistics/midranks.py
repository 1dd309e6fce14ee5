"""Midranks of sparse columns, from how often each of their levels occurs.

Ranks are kept doubled and centred, as (values below) − (values above). That is a whole number, so
sums of them are exact in float64 up to 2^53, which takes 95 million rows, and merely rounded after.
"""

from typing import NamedTuple

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank.selection._statistics.levels import UNWEIGHTED, Levels


class Ranks(NamedTuple):
    """Centred ranks among the rows that are not missing. All but two are columns × batches."""

    of_levels: np.ndarray  # NaN where the value is.
    counts: np.ndarray  # Of each level.
    of_zero: np.ndarray
    squares: np.ndarray  # The sum of squared ranks, zeros included.
    n_below: np.ndarray  # The rows under the commonest value: zero if it can be, else the lowest.
    n_tied: np.ndarray  # The rows that have it.


def midranks(levels: Levels, batch_sizes: np.ndarray, counted: np.ndarray = UNWEIGHTED) -> Ranks:
    """Rank every level. If `counted` gives owners 1 or 0, count only the rows of the former."""
    shape = 4, len(levels.starts) - 1, len(batch_sizes)
    ranks = Ranks(np.empty(len(levels.values)), np.zeros(len(levels.values)), *np.empty(shape))
    _count(levels.of_entries, levels.owners, levels.weights, frozen(counted), ranks.counts)
    _assign(levels.values, levels.bounds, frozen(batch_sizes), *ranks)
    return ranks


@kernel
def _count(
    levels: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    counted: np.ndarray,
    counts: np.ndarray,
) -> None:
    for entry in range(len(levels)):
        weight = weights[entry] if len(weights) else 1.0
        counts[levels[entry]] += (
            weight * counted[np.uint64(owners[entry])] if len(counted) else weight
        )


@kernel(_nrt=False)
def _assign(
    values: np.ndarray,
    bounds: np.ndarray,
    batch_sizes: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
    zero_ranks: np.ndarray,
    squares: np.ndarray,
    n_below: np.ndarray,
    n_tied: np.ndarray,
) -> None:
    """Count up through the negative levels, and down through the positive ones."""
    for segment in range(len(bounds) - 1):
        column, batch = segment // len(batch_sizes), segment % len(batch_sizes)
        start, stop, n_rows = bounds[segment], bounds[segment + 1], batch_sizes[batch]
        if stop > start and np.isnan(values[stop - 1]):
            stop -= 1
            ranks[stop], n_rows = np.nan, n_rows - counts[stop]
        total = negative = positive = most = under_most = 0.0
        while start < stop and values[start] < 0:
            count = counts[start]
            rank = ranks[start] = 2 * negative + count - n_rows
            if count > most:
                most, under_most = count, negative
            total, negative, start = total + count * rank * rank, negative + count, start + 1
        has_zero = start < stop and values[start] == 0
        most_positive = over_most = 0.0
        for step in range(stop - start - has_zero):
            level = np.uint64(stop - 1 - step)
            count = counts[level]
            rank = ranks[level] = n_rows - 2 * positive - count
            over_most = positive if count >= most_positive else over_most
            most_positive = max(count, most_positive)
            total, positive = total + count * rank * rank, positive + count
        n_zeros, zero_rank = n_rows - negative - positive, negative - positive
        if has_zero:
            ranks[start] = zero_rank
        if most_positive > most:
            most, under_most = most_positive, n_rows - over_most - most_positive
        if n_zeros >= most or most == 1:
            most, under_most = n_zeros, negative
        zero_ranks[column, batch], squares[column, batch] = (
            zero_rank,
            total + n_zeros * zero_rank**2,
        )
        n_below[column, batch], n_tied[column, batch] = under_most, most
