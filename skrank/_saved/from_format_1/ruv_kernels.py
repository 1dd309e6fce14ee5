"""The loops behind `ruv_levels`. Column k's sorted levels are ``levels[starts[k]:starts[k + 1]]``.

The hash decides every output of a saved model, so it must never change.
"""

import numpy as np

from skrank._core.jit import kernel

GUIDE_SIZE = 256
LOG_ODDS = np.sinh(np.linspace(-3.5, 3.5, 49))
_ONE = np.uintp(1)  # Unsigned positions spare numba's test for negative ones.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _mix(word: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def _bits(value: float) -> np.uint64:
    """The same in float32 and float64, for either zero, and for every NaN."""
    bits = np.uint64(np.float32(value + 0.0).view(np.uint32))
    return bits if value == value else np.uint64(1)


@kernel
def hash_rows(block: np.ndarray, columns: np.ndarray, hashes: np.ndarray) -> None:
    """Hash the given columns of each row."""
    for i in range(block.shape[0]):
        total = np.uint64(0)
        for c in range(len(columns)):
            total += _mix(_bits(block[i, np.uintp(columns[c])]) + np.uint64(c + 1) * _GOLDEN)
        hashes[i] = total


@kernel
def fill_guide(starts: np.ndarray, levels: np.ndarray, guide: np.ndarray) -> None:
    """Cut each column's range into equal steps, and note the last level at or before each."""
    for k in range(len(guide)):
        first, last = starts[k], starts[k + 1] - 1
        level = first
        for step in range(GUIDE_SIZE):
            edge = levels[first] + (levels[last] - levels[first]) * (step + 1) / (GUIDE_SIZE - 1)
            while level < last and levels[level + 1] < edge:
                level += 1
            guide[k, step] = level - first


@kernel
def fill_landings(starts: np.ndarray, below: np.ndarray, landings: np.ndarray) -> None:
    """Cut (0, 1) into equal steps, and note the level in whose stretch each begins."""
    for k in range(len(landings)):
        level = starts[k]
        for step in range(GUIDE_SIZE):
            while level + 1 < starts[k + 1] and below[level + 1] <= step / GUIDE_SIZE:
                level += 1
            landings[k, step] = level - starts[k]


@kernel(inline="always")
def _nearest(
    value: float, k: int, starts: np.ndarray, levels: np.ndarray, guide: np.ndarray
) -> np.uintp:
    """Find the level nearest to `value`. The guide's guess is mostly right, so branches predict."""
    first, last = np.uintp(starts[k]), np.uintp(starts[k + 1] - 1)
    step = (value - levels[first]) * (GUIDE_SIZE - 1) / (levels[last] - levels[first])
    level = first + guide[k, np.uint32(min(step, GUIDE_SIZE - 1.0) if step > 0 else 0.0)]
    if levels[level] != value:
        while level > first and 2 * value < levels[level - _ONE] + levels[level]:
            level -= _ONE
        while level < last and 2 * value > levels[level] + levels[level + _ONE]:
            level += _ONE
    return level


@kernel
def _total_move(
    odds: float, first: int, stop: int, levels: np.ndarray, below: np.ndarray, weights: np.ndarray
) -> float:
    """The expected sum of the weighted rows' moves: each step between levels, times who crosses."""
    total, stays, level, passed = 0.0, 0.0, first, 0.0
    for step in range(first + 1, stop):
        stays += weights[step - 1]
        spot = below[step] / (below[step] + (1 - below[step]) * odds)  # It lands on the step.
        while level + 1 < stop and below[level + 1] <= spot:
            passed += weights[level]
            level += 1
        width = (below[level + 1] if level + 1 < stop else 1.0) - below[level]
        ends_below = passed + weights[level] * (spot - below[level]) / max(width, 1e-300)
        total += (levels[step] - levels[step - 1]) * (stays - ends_below)
    return total


@kernel
def fill_curves(
    starts: np.ndarray,
    levels: np.ndarray,
    below: np.ndarray,
    shares: np.ndarray,
    curves: np.ndarray,
) -> None:
    """Tabulate how far each whole column's mean moves under each of `LOG_ODDS`."""
    for k in range(len(curves)):
        for point in range(len(LOG_ODDS)):
            odds = np.exp(LOG_ODDS[point])
            curves[k, point] = _total_move(odds, starts[k], starts[k + 1], levels, below, shares)


@kernel
def look_up_odds(
    block: np.ndarray,
    columns: np.ndarray,
    cells: np.ndarray,
    odds: np.ndarray,
    curves: np.ndarray,
    shifted: np.ndarray,
    places: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Fill `factors`, rows by discrete columns: from the row's cell, or else from its shift."""
    for i in range(block.shape[0]):
        if cells[i] < len(odds):
            for k in range(len(columns)):
                factors[i, k] = odds[cells[i], k]
            continue
        for k in range(len(columns)):
            move = shifted[i, places[k]] - block[i, columns[k]]
            low, high = 0, len(LOG_ODDS) - 1
            while high - low > 1:
                middle = (low + high) // 2
                if curves[k, middle] < move:
                    low = middle
                else:
                    high = middle
            part = (move - curves[k, low]) / (curves[k, high] - curves[k, low])
            part = min(part, 1.0) if part > 0 else 0.0
            factors[i, k] = np.exp(LOG_ODDS[low] + part * (LOG_ODDS[high] - LOG_ODDS[low]))


@kernel
def move_levels(
    block: np.ndarray,
    columns: np.ndarray,
    hashes: np.ndarray,
    factors: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    levels: np.ndarray,
    guide: np.ndarray,
    below: np.ndarray,
    shares: np.ndarray,
    landings: np.ndarray,
    found: np.ndarray,
    spots: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put the discrete columns of `out` on the levels that they move to.

    ``landings[k, step]`` is the level that holds the spot ``step / GUIDE_SIZE``. A value that
    was not seen in fit counts as its nearest level, and is kept if it does not leave that level.
    `found` and `spots` are scratch space for one row: three short loops run faster than one long.
    """
    for i in range(block.shape[0]):
        for k in range(len(columns)):
            found[k] = _nearest(block[i, np.uintp(columns[k])], k, starts, levels, guide)
        for k in range(len(columns)):
            word = _mix(hashes[i] + np.uint64(places[k] + 1) * _GOLDEN)
            draw = np.int32(word >> np.uint64(33)) * 2.0**-31
            spot = below[found[k]] + draw * shares[found[k]]
            spots[k] = spot * factors[i, k] / (spot * factors[i, k] + 1 - spot)
        for k in range(len(columns)):
            value, spot = block[i, np.uintp(columns[k])], spots[k]
            if value == value and factors[i, k] != 1:
                step = np.uint32(min(spot * GUIDE_SIZE, GUIDE_SIZE - 1.0))
                level, stop = np.uintp(starts[k]) + landings[k, step], np.uintp(starts[k + 1])
                while level + _ONE < stop and below[level + _ONE] <= spot:
                    level += _ONE
                if levels[found[k]] == value or level != found[k]:
                    value = levels[level]
            out[i, np.uintp(places[k])] = value
