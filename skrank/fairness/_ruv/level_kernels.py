"""The loops behind `levels`. Column k's sorted levels are ``levels[starts[k]:starts[k + 1]]``.

The hash decides every output of a saved model, so it must never change.
"""

import numpy as np

from skrank._core.jit import kernel

N_SLOTS = 512
GUIDE_SIZE = 256
LOG_ODDS = np.sinh(np.linspace(-3.5, 3.5, 65))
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
def collect_levels(
    block: np.ndarray,
    features: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Add values to each feature's hash set, a row of `slots`, until it is over half full."""
    for c in places:
        column, size = np.uintp(features[c]), sizes[c]
        for i in range(block.shape[0]):
            value = block[i, column]
            if value != value or weights[i] == 0:
                continue
            slot = (np.float64(value + 0.0).view(np.uint64) >> np.uint64(20)) * _GOLDEN
            slot >>= np.uint64(55)
            while slots[c, slot] != value and slots[c, slot] == slots[c, slot]:
                slot = (slot + np.uint64(1)) % np.uint64(N_SLOTS)
            if slots[c, slot] != value:
                slots[c, slot] = value
                size += 1
                if 2 * size > N_SLOTS:
                    break
        sizes[c] = size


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


@kernel(inline="always")
def _nearest(
    value: float, k: int, starts: np.ndarray, levels: np.ndarray, guide: np.ndarray
) -> int:
    """Find the level nearest to `value`. The guide's guess is mostly right, so branches predict."""
    first, last = starts[k], starts[k + 1] - 1
    step = (value - levels[first]) * (GUIDE_SIZE - 1) / (levels[last] - levels[first])
    level = first + guide[k, np.uintp(min(step, GUIDE_SIZE - 1.0) if step > 0 else 0.0)]
    if levels[level] != value:
        while level > first and 2 * value < levels[level - 1] + levels[level]:
            level -= 1
        while level < last and 2 * value > levels[level] + levels[level + 1]:
            level += 1
    return level


@kernel
def count_levels(
    block: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    moves: np.ndarray,
    starts: np.ndarray,
    levels: np.ndarray,
    guide: np.ndarray,
    histograms: np.ndarray,
    wanted: np.ndarray,
) -> None:
    """Add each row's weight to its cell's `histograms`, and its weighted move to `wanted`."""
    for i in range(block.shape[0]):
        cell, weight = cells[i], weights[i]
        for k in range(len(columns)):
            value = block[i, np.uintp(columns[k])]
            if value == value:
                histograms[cell, _nearest(value, k, starts, levels, guide)] += weight
        for a in range(terms.shape[1]):
            term, size = terms[i, a], weight * values[i, a]
            if size == size:
                for k in range(len(columns)):
                    value = block[i, np.uintp(columns[k])]
                    wanted[cell, k] += size * moves[term, k] if value == value else 0.0


@kernel
def _total_move(
    odds: float, first: int, stop: int, levels: np.ndarray, below: np.ndarray, weights: np.ndarray
) -> float:
    """The expected sum of the weighted rows' moves: each step between levels, times who crosses."""
    total, stays, level, passed = 0.0, 0.0, first, 0.0
    for step in range(first + 1, stop):
        stays += weights[step - 1]
        place = below[step] / (below[step] + (1 - below[step]) * odds)  # It lands on the step.
        while level + 1 < stop and below[level + 1] <= place:
            passed += weights[level]
            level += 1
        width = (below[level + 1] if level + 1 < stop else 1.0) - below[level]
        ends_below = passed + weights[level] * (place - below[level]) / max(width, 1e-300)
        total += (levels[step] - levels[step - 1]) * (stays - ends_below)
    return total


@kernel
def solve_odds(
    starts: np.ndarray,
    levels: np.ndarray,
    histograms: np.ndarray,
    pooled: np.ndarray,
    wanted: np.ndarray,
    below: np.ndarray,
    odds: np.ndarray,
    curves: np.ndarray,
) -> None:
    """Fill `below` and `curves`, and bisect for the `odds` nearest 1 with the `wanted` move."""
    for k in range(len(curves)):
        first, stop = starts[k], starts[k + 1]
        total = 0.0
        for level in range(first, stop):
            below[level] = total
            total += pooled[level]
        for level in range(first, stop):
            below[level] /= total
        for point in range(len(LOG_ODDS)):
            factor = np.exp(LOG_ODDS[point])
            curves[k, point] = _total_move(factor, first, stop, levels, below, pooled) / total
        slack = 1e-13 * total * (levels[stop - 1] - levels[first])
        for cell in range(len(odds)):
            sign = 1.0 if wanted[cell, k] > 0 else -1.0
            low, high, weights = 0.0, LOG_ODDS[-1], histograms[cell]
            for _ in range(40):
                middle = (low + high) / 2
                move = _total_move(np.exp(sign * middle), first, stop, levels, below, weights)
                if sign * (wanted[cell, k] - move) > slack:
                    low = middle
                else:
                    high = middle
            odds[cell, k] = np.exp(sign * low)


@kernel
def _odds_on_curve(curves: np.ndarray, k: int, move: float) -> float:
    low, high = 0, len(LOG_ODDS) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if curves[k, middle] < move:
            low = middle
        else:
            high = middle
    part = (move - curves[k, low]) / (curves[k, high] - curves[k, low])
    part = min(part, 1.0) if part > 0 else 0.0
    return np.exp(LOG_ODDS[low] + part * (LOG_ODDS[high] - LOG_ODDS[low]))


@kernel
def move_levels(
    block: np.ndarray,
    columns: np.ndarray,
    hashes: np.ndarray,
    cells: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    levels: np.ndarray,
    guide: np.ndarray,
    below: np.ndarray,
    odds: np.ndarray,
    curves: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put the discrete columns of `out`, which come in shifted, on the levels that they move to."""
    for k in range(len(columns)):
        first, last = starts[k], starts[k + 1] - 1
        column, target = np.uintp(columns[k]), np.uintp(places[k])
        salt = np.uint64(places[k] + 1) * _GOLDEN
        for i in range(block.shape[0]):
            value = block[i, column]
            move = out[i, target] - value
            if not abs(move) > 0:
                continue
            factor = odds[cells[i], k] if cells[i] < len(odds) else _odds_on_curve(curves, k, move)
            level = start = _nearest(value, k, starts, levels, guide)
            draw = np.int64(_mix(hashes[i] + salt) >> np.uint64(11)) * 2.0**-53
            top = below[level + 1] if level < last else 1.0
            place = below[level] + draw * (top - below[level])
            place = place * factor / (place * factor + 1 - place)
            level, size = first, last - first + 1
            while size > 1:
                half = size >> 1
                level += half * (below[np.uintp(level + half)] <= place)
                size -= half
            out[i, target] = value if level == start else levels[level]
