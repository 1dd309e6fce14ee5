"""What Wilcoxon's test needs of a run of columns: sums for each class in each batch.

A class is compared with a *pool*: all rows, or those of a reference class. Either way an entry adds
the pool's rows below it less those above, so one ranking of a column serves every class.
"""

from typing import NamedTuple

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank.selection._statistics.levels import Levels
from skrank.selection._statistics.midranks import midranks


class RankSums(NamedTuple):
    """Arrays of columns × batches × classes, with whole numbers in their narrowest type."""

    ranks: np.ndarray
    values: np.ndarray
    n_nonzero: np.ndarray
    n_missing: np.ndarray
    # As in `Ranks`, for a class and the reference together. Without one, the last axis is 1 long.
    squares: np.ndarray
    n_below: np.ndarray
    n_tied: np.ndarray
    pool: np.ndarray  # Its last axis is the pool's rows, sum of values, and non-zeros.


def rank_sums(
    levels: Levels,
    sizes: np.ndarray,
    reference: int | None,
    log_base: float | None,
    are_whole: bool = True,
) -> RankSums:
    """Sum entries whose owners are groups, of which `sizes` is batches × classes.

    With `log_base`, the values are summed as they were before log(1 + x). Unless the entries'
    weights `are_whole`, every sum stays a float.
    """
    sizes, shape = frozen(sizes), (len(levels.starts) - 1, *sizes.shape)
    if reference is None:
        ranks = midranks(levels, sizes.sum(axis=1))
        ties = [each[..., None] for each in ranks[3:]]
    else:
        is_reference = np.arange(sizes.size) % sizes.shape[1] == reference
        ranks = midranks(levels, sizes[:, reference], is_reference.astype(np.float64))
    values = levels.values
    if log_base is not None:
        with np.errstate(over="ignore"):
            values = np.expm1(values * np.log(log_base))
    sums = np.zeros((*shape, 4))
    _add_entries(*levels[:4], values, ranks.of_levels, sums.reshape(shape[0], -1))
    if reference is not None:
        ties = list(np.empty((3, *shape)))
        order = np.empty(len(levels.of_entries), np.uint32)
        cursors = np.zeros(len(levels.values) + 1, np.uint32)
        _order_by_level(levels.of_entries, cursors, order)
        by_level = levels.values, levels.bounds, ranks.counts, cursors
        of_entries = order, levels.of_entries, levels.owners, levels.weights
        scratch = np.empty((sizes.size, 8))
        _pool_ties(*of_entries, *by_level, sums, sizes, reference, scratch, *ties)
    pool = np.zeros((*shape[:2], 3))
    _add_zeros(sums, ranks.of_zero, sizes, -1 if reference is None else reference, pool)
    if not are_whole:
        return RankSums._make([*np.moveaxis(sums, -1, 0), *ties, pool])

    largest, n_rows = int(sizes.max()), int(sizes.sum(axis=1).max())
    in_class, in_batch = np.min_scalar_type(largest), np.min_scalar_type(n_rows)
    return RankSums(
        sums[..., 0].astype(np.int32 if largest * n_rows < 2**31 else np.float64),
        sums[..., 1].copy(),
        sums[..., 2].astype(in_class),
        sums[..., 3].astype(in_class),
        ties[0].copy(),
        ties[1].astype(in_batch),
        ties[2].astype(in_batch),
        pool,
    )


@kernel(_nrt=False)
def _add_entries(
    levels: np.ndarray,
    owners: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    ranks: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the first four fields of `RankSums`, without the zeros, to columns × (groups · 4)."""
    for column in range(len(starts) - 1):
        own = sums[column]
        for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            level, place = levels[entry], np.uint64(4) * np.uint64(owners[entry])
            weight, value = weights[entry] if len(weights) else 1.0, values[level]
            if value < 0 or value > 0:
                own[place] += weight * ranks[level]
                own[place + np.uint64(1)] += weight * value
                own[place + np.uint64(2)] += weight
            elif value != 0:
                own[place + np.uint64(3)] += weight


@kernel(_nrt=False)
def _add_zeros(
    sums: np.ndarray, zero_ranks: np.ndarray, sizes: np.ndarray, reference: int, pool: np.ndarray
) -> None:
    """Complete the rank sums, and add up the pool."""
    for column in range(len(sums)):
        for batch in range(len(sizes)):
            own, n_rows, total, n_nonzero = sums[column, batch], 0.0, 0.0, 0.0
            for label in range(sizes.shape[1]):
                n_inside = sizes[batch, label] - own[label, 3]
                own[label, 0] += (n_inside - own[label, 2]) * zero_ranks[column, batch]
                if reference < 0 or label == reference:
                    n_rows, total = n_rows + n_inside, total + own[label, 1]
                    n_nonzero += own[label, 2]
            pool[column, batch, 0], pool[column, batch, 1] = n_rows, total
            pool[column, batch, 2] = n_nonzero


@kernel
def _order_by_level(levels: np.ndarray, firsts: np.ndarray, order: np.ndarray) -> None:
    """Sort the entries by counting. `firsts` holds zeros, and ends with where each level starts."""
    for entry in range(len(levels)):
        firsts[levels[entry]] += 1
    total = 0
    for level in range(len(firsts)):
        total += firsts[level]
        firsts[level] = total
    for entry in range(len(levels)):
        place = firsts[levels[entry]] - np.uint32(1)
        firsts[levels[entry]], order[np.uint32(place)] = place, entry


# What `_pool_ties` keeps of a class: the level that it last met and its rows there; its rows so
# far; the sum of t³ − t that it adds to the reference's; its rows below zero; and the size and
# level of its largest tie with the reference, and the non-zero rows of both that lie under that.
_LEVEL, _HERE, _SEEN, _ADDED, _NEGATIVE, _LARGEST, _LARGEST_LEVEL, _UNDER_LARGEST = range(8)


@kernel(_nrt=False)
def _pool_ties(
    order: np.ndarray,
    levels: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
    firsts: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    reference: int,
    state: np.ndarray,
    squares: np.ndarray,
    n_below: np.ndarray,
    n_tied: np.ndarray,
) -> None:
    """Describe the ties of each class joined with the reference, whose levels have `counts`."""
    n_batches, n_classes = sizes.shape
    for segment in range(len(bounds) - 1):
        column, batch = segment // n_batches, segment % n_batches
        start, stop, own = bounds[segment], bounds[segment + 1], sums[column, batch]
        stop -= stop > start and np.isnan(values[stop - 1])
        n_reference = sizes[batch, reference] - own[reference, 3]
        shared = most = widest = 0.0
        for level in range(np.uint64(start), np.uint64(stop)):
            count = counts[level] if values[level] != 0 else 0.0
            shared, most = shared + count * (count * count - 1), max(most, count)
            widest = max(widest, firsts[level + np.uint64(1)] - firsts[level])
        groups = state[batch * n_classes : (batch + 1) * n_classes]
        groups[:] = 0
        entries = order[firsts[start] : firsts[stop]]
        for entry in entries:
            level, group = levels[entry], np.uint64(owners[entry])
            weight = (weights[entry] if len(weights) else 1.0) * (values[level] != 0)
            here = state[group, _HERE] * (state[group, _LEVEL] == level)
            before = counts[level] + here
            state[group, _LEVEL], state[group, _HERE] = level, here + weight
            state[group, _ADDED] += weight * (3 * before * (before + weight) + weight * weight - 1)
        # Usually nothing is negative and the reference's zeros outnumber any other tie.
        is_usual = len(weights) == 0 and widest <= max(n_reference - own[reference, 2], 1.0)
        n_negative = 0.0
        if start < stop and (values[start] < 0 or not is_usual):
            n_negative = _find_modes(
                entries, levels, owners, weights, values, counts, most, batch, n_classes, state
            )
        for label in range(n_classes):
            n_rows = sizes[batch, label] - own[label, 3] + n_reference
            n_nonzero = own[label, 2] + own[reference, 2]
            n_zeros = n_rows - n_nonzero
            tied, below = n_zeros, n_negative + groups[label, _NEGATIVE]
            if groups[label, _LARGEST] > max(n_zeros, 1.0):
                tied, below = groups[label, _LARGEST], groups[label, _UNDER_LARGEST]
                below += n_zeros * (values[int(groups[label, _LARGEST_LEVEL])] > 0)
            untied = n_nonzero * (n_rows * (n_rows + n_zeros) + n_zeros**2 - 1)
            spread = (untied - shared - groups[label, _ADDED]) / 3
            squares[column, batch, label] = spread if tied < n_rows else 0.0
            n_below[column, batch, label], n_tied[column, batch, label] = below, tied


@kernel(_nrt=False)
def _find_modes(
    entries: np.ndarray,
    levels: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    most: float,
    batch: int,
    n_classes: int,
    state: np.ndarray,
) -> float:
    """Find each class's lowest largest tie with the reference, whose own has `most` rows.

    Returns how many of the reference's rows are negative.
    """
    groups = state[batch * n_classes : (batch + 1) * n_classes]
    groups[:, _HERE] = 0
    last, under, n_negative, has_passed = np.int64(-1), 0.0, 0.0, most == 0
    for entry in entries:
        level, own = np.int64(levels[entry]), state[np.uint64(owners[entry])]
        if values[level] == 0:
            continue
        if level != last:
            under += counts[last] if last >= 0 else 0.0
            last, n_negative = level, n_negative + counts[level] * (values[level] < 0)
            if counts[level] == most and not has_passed:  # Every class shares this tie.
                has_passed = True
                for other in groups:
                    if most > other[_LARGEST]:
                        other[_LARGEST], other[_LARGEST_LEVEL] = most, level
                        other[_UNDER_LARGEST] = under + other[_SEEN]
        weight = weights[entry] if len(weights) else 1.0
        own[_HERE] = own[_HERE] * (own[_LEVEL] == level) + weight
        own[_LEVEL], own[_SEEN] = level, own[_SEEN] + weight
        own[_NEGATIVE] += weight * (values[level] < 0)
        if counts[level] + own[_HERE] > own[_LARGEST]:
            own[_LARGEST], own[_LARGEST_LEVEL] = counts[level] + own[_HERE], level
            own[_UNDER_LARGEST] = under + own[_SEEN] - own[_HERE]
    return n_negative
