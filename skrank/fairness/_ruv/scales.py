"""A variable's ordered levels: the values that many people share, and bins for the rest.

A variable is one column, or a block of one-hot columns. Levels are coded from 0, and a value that
has none, such as a rare or unseen category, is `FIXED`: it never moves.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skrank._core.jit import frozen, kernel
from skrank._core.table.typed import Table
from skrank.fairness._ruv.people import MIN_PEOPLE, People

FIXED = -1
_BINS = 64
_PEOPLE_PER_BIN = 20
_MAX_VALUES = 1024
_RESOLUTION = 3e-4  # In deviations. Closer values differ by rounding.
_OFF_MIDDLE = 0.5 + 2**0.5 / 40
_QUANTA = (86400, 3600, 1000, 500, 100, 60, 50, 10, 5, 1, 0.5, 0.25, 0.1, 0.05, 0.01, 0.001)


@dataclass(frozen=True, eq=False)
class NumberScale:
    """Level k lies between ``cuts[k - 1]`` and ``cuts[k]``, and missing follows the last.

    A row that moves to level k gets a value from ``lows[k]`` to ``highs[k]``, which are equal
    unless it is a bin. Values in bins are multiples of `quantum`, if that is not 0.
    """

    columns: np.ndarray
    cuts: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    has_missing: bool
    quantum: float
    deviation: float

    @property
    def n_levels(self) -> int:
        return len(self.lows) + self.has_missing

    @property
    def is_bin(self) -> np.ndarray:
        return np.append(self.highs > self.lows, np.zeros(int(self.has_missing), dtype=bool))

    def encode(self, table: Table, levels: np.ndarray) -> np.ndarray:
        """Fill `levels`. Return each row's place within its bin, from 0 to 1, or NaN."""
        values = frozen(table.column(self.columns[0]), np.float64)
        places = np.empty(len(values))
        missing = len(self.lows) if self.has_missing else FIXED
        _locate(values, *map(frozen, (self.cuts, self.lows, self.highs)), missing, levels, places)
        return places

    def decode(self, levels: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
        """Return the values at these levels and places, for each of `columns`."""
        lows, widths = (np.append(a, np.nan)[levels] for a in (self.lows, self.highs - self.lows))
        return [self._rounded(lows + widths * np.nan_to_num(places, nan=0.5), widths > 0)]

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Return the nearest values to which a row may move. NaN stays."""
        levels = np.searchsorted(self.cuts, values)
        lows, highs = self.lows[levels], self.highs[levels]
        return self._rounded(values.clip(lows, highs), highs > lows)

    def _rounded(self, values: np.ndarray, in_bin: np.ndarray) -> np.ndarray:
        if not self.quantum:
            return values
        rounded = np.rint(values / self.quantum) * self.quantum
        return np.where(in_bin, rounded.round(3) if self.quantum < 1 else rounded, values)


@dataclass(frozen=True, eq=False)
class CategoryScale:
    """Level k is the category whose code is ``codes[k]``; `n_codes` stands for missing.

    In a one-hot block, a code is the place of the column that is set, and missing is none set.
    """

    columns: np.ndarray
    codes: np.ndarray
    n_codes: int

    has_missing = False  # Missing is a level like any other.

    @property
    def n_levels(self) -> int:
        return len(self.codes)

    @property
    def is_bin(self) -> np.ndarray:
        return np.zeros(len(self.codes), dtype=bool)

    def encode(self, table: Table, levels: np.ndarray) -> np.ndarray:
        by_code = np.full(self.n_codes + 2, FIXED, dtype=np.int32)
        by_code[self.codes] = np.arange(len(self.codes))
        levels[:] = by_code[category_codes(table, self.columns, self.n_codes)]
        return np.full(len(levels), np.nan)

    def decode(self, levels: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
        codes = self.codes[levels]
        if len(self.columns) > 1:
            return [(codes == place).astype(np.float64) for place in range(self.n_codes)]
        return [np.where(codes == self.n_codes, np.nan, codes)]


Scale = NumberScale | CategoryScale


def fit_scale(table: Table, columns: np.ndarray, people: People) -> Scale:
    """Find the levels of a variable."""
    counts, subgroups = people.counts, people.subgroups
    if len(columns) == 1 and columns[0] not in table.schema.levels:
        return _fit_numbers(columns, table.column(columns[0]).astype(np.float64), counts)
    n_codes = len(columns) if len(columns) > 1 else len(table.schema.levels[columns[0]])
    codes = category_codes(table, columns, n_codes)
    known = codes >= 0
    sizes = np.bincount(codes[known], counts[known], n_codes + 1)
    common = np.flatnonzero(sizes >= MIN_PEOPLE)
    scores = _subgroup_scores(codes[known], subgroups[known], counts[known], sizes)[common]
    order = np.lexsort((sizes[common].round(6), scores.round(9)))
    return CategoryScale(columns, common[order], n_codes)


def between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return a cut off the middle, which is often a round number that new rows hold exactly."""
    return low * _OFF_MIDDLE + high * (1 - _OFF_MIDDLE)


def encode(scales: list[Scale], table: Table) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the levels, variables by rows, and each variable's places."""
    levels = np.empty((len(scales), table.shape[0]), dtype=np.int32)
    return levels, [scale.encode(table, row) for scale, row in zip(scales, levels, strict=True)]


def _subgroup_scores(
    codes: np.ndarray, subgroups: np.ndarray, counts: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """Score categories so that neighbours are alike in subgroup, and a short move costs little.

    This is the first axis of correspondence analysis: for two classes, the share of one.
    """
    if not subgroups.any():
        return np.zeros(len(people))
    table = sparse.csr_array((counts, (codes, subgroups)), (len(people), subgroups.max() + 1))
    sizes, by_subgroup = table.sum(axis=0) + 1e-9, table.T
    axis = np.arange(len(sizes), dtype=np.float64)
    for _ in range(1 if len(sizes) == 2 else 20):
        axis -= sizes @ axis / sizes.sum()
        scores = table @ (axis / (np.abs(axis).max() or 1)) / (people + _PEOPLE_PER_BIN)
        axis = by_subgroup @ scores / sizes
    return scores


def category_codes(table: Table, columns: np.ndarray, n_codes: int) -> np.ndarray:
    """Return `n_codes` for missing, and -1 for a value that has no code."""
    if len(columns) == 1:
        codes = table.column(columns[0])
        return np.where(np.isnan(codes), n_codes, codes).astype(np.intp)
    codes = np.full(table.shape[0], n_codes)
    is_odd = np.zeros(table.shape[0], dtype=bool)
    for place, position in enumerate(columns):
        values = table.column(position)
        is_set = np.abs(values - 1.0) < 0.25
        is_odd |= np.where(is_set, codes < n_codes, ~(np.abs(values * 1.0) < 0.25))
        codes[is_set] = place
    return np.where(is_odd, -1, codes)


def _fit_numbers(columns: np.ndarray, values: np.ndarray, counts: np.ndarray) -> NumberScale:
    is_missing = np.isnan(values)
    has_missing = bool(counts[is_missing].sum() >= MIN_PEOPLE)
    order = np.argsort(values)[: len(values) - is_missing.sum()]
    values, counts = values[order], counts[order]
    total = counts.sum()
    if total < MIN_PEOPLE:
        return NumberScale(columns, np.empty(0), np.empty(0), np.empty(0), False, 0.0, 0.0)
    deviation = _robust_deviation(values, counts)
    firsts = np.flatnonzero(np.append(True, values[1:] > values[:-1]))
    points, people = values[firsts], np.add.reduceat(counts, firsts)

    starts, shared = np.empty((2, len(points)), dtype=np.intp)
    floor, size = max(MIN_PEOPLE, total / _MAX_VALUES), max(_PEOPLE_PER_BIN, total / _BINS)
    n_levels = _cut_levels(people, floor - 1e-6, size, starts, shared)
    starts, shared = starts[:n_levels], shared[:n_levels]
    cuts = between(points[starts[1:] - 1], points[starts[1:]])
    means = np.add.reduceat(points * people, starts) / np.add.reduceat(people, starts)
    lows, highs = _bin_ranges(cuts, means, shared < 0, points[[0, -1]])
    lows, highs = (np.where(shared < 0, ends, points[shared]) for ends in (lows, highs))
    in_bin = np.repeat(shared < 0, np.diff(starts, append=len(points)))
    quantum = _quantum(points[in_bin], people[in_bin])
    return NumberScale(columns, cuts, lows, highs, has_missing, quantum, deviation)


def settle(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make numbers that differ only by rounding equal. Also return each one's rank among them."""
    values, ranks = values.astype(np.float64), np.zeros(len(values))
    order = np.argsort(values)[: np.count_nonzero(values == values)]
    if not len(order):
        return values, ranks
    ordered = values[order]
    if deviation := _robust_deviation(ordered, weights[order]):
        digits = -int(np.floor(np.log10(deviation * _RESOLUTION)))
        grid = np.rint(ordered * 10.0**digits) / 10.0**digits
        is_first = np.append(True, grid[1:] > grid[:-1])
        firsts, cells = np.flatnonzero(is_first), is_first.cumsum() - 1
        is_mixed = ordered[firsts] < ordered[np.append(firsts[1:], 0) - 1]
        values[order], ranks[order] = np.where(is_mixed[cells], grid, ordered), cells
    ranks[order] += 1
    return values, ranks


def _robust_deviation(values: np.ndarray, counts: np.ndarray) -> float:
    """The deviation of sorted values, which neither outliers nor a code such as 99999 inflate."""
    if not (extent := values[-1] - values[0]):
        return 0.0
    values, shares = (values - values[len(values) // 2]) / extent, counts / counts.sum()
    quantiles = values[np.searchsorted(shares.cumsum(), np.array([0.01, 0.25, 0.75, 0.99]) + 1e-9)]
    plain, clipped = (
        np.sqrt(shares @ (each - shares @ each) ** 2)
        for each in (values, values.clip(quantiles[0], quantiles[3]))
    )
    deviation = clipped if quantiles[3] > quantiles[0] else plain
    middle = quantiles[2] - quantiles[1]
    return float(extent * (min(deviation, 10 * middle) if middle > 2e-5 * deviation else deviation))


def _bin_ranges(
    cuts: np.ndarray, means: np.ndarray, is_bin: np.ndarray, extremes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bins meet at their cuts. One that has no such neighbour is centred on its mean.

    The outermost stop short of the `extremes`, which are single people's values.
    """
    ends = 0.8 * extremes + 0.2 * means[[0, -1]]
    lows, highs = np.append(ends[0], cuts), np.append(cuts, ends[1])
    joins = is_bin[:-1] & is_bin[1:]
    return (
        np.where(np.append(False, joins), lows, np.maximum(lows, 2 * means - highs)),
        np.where(np.append(joins, False), highs, np.minimum(highs, 2 * means - lows)),
    )


def _quantum(points: np.ndarray, people: np.ndarray) -> float:
    """The unit to which most values were rounded, or 0. A value off it would mark a moved row."""
    every = len(points) // 256 + 1
    units = points[::every, None] / np.array(_QUANTA)
    is_round = np.abs(units - np.rint(units)) <= np.minimum(1e-7 * np.abs(units), 1e-3)
    is_round &= (np.rint(units) != 0) & (np.abs(units) < 2.0**53)
    is_usual = people[::every] @ is_round > 0.7 * people[::every].sum()
    return float(_QUANTA[is_usual.argmax()]) if is_usual.any() else 0.0


@kernel
def _cut_levels(
    people: np.ndarray, floor: float, size: float, starts: np.ndarray, shared: np.ndarray
) -> int:
    """Divide sorted points into levels, and return how many there are.

    Level k begins at point ``starts[k]``. It is the point ``shared[k]``, which has `floor` people,
    or a bin if that is -1. The points between two shared ones form bins of `size` people, smaller
    towards the tails; if they are too few for one, they join the shared point before them.
    """
    total = people.sum()
    n_levels, point, below = 0, 0, 0.0
    while point < len(people):
        if people[point] >= floor:
            starts[n_levels], shared[n_levels] = point if n_levels else 0, point
            n_levels += 1
            below += people[point]
            point += 1
            continue
        stop, left = point, 0.0
        while stop < len(people) and people[stop] < floor:
            left += people[stop]
            stop += 1
        if left < max(2 * floor, size / 2) and stop - point < len(people):
            below += left
            point = stop
        while point < stop:
            wanted = max(min(size, below, (total - below) / 2), 2 * floor)
            starts[n_levels], shared[n_levels] = point, -1
            n_levels += 1
            taken = 0.0
            while point < stop and (taken < wanted or left - taken < 2 * floor):
                taken += people[point]
                point += 1
            below += taken
            left -= taken
    return n_levels


@kernel
def search(edges: np.ndarray, values: np.ndarray, found: np.ndarray, n_levels: int) -> None:
    """Advance each of `found` past the sorted edges below its value, of the next `n_levels - 1`.

    A batch of rows takes each step of the binary search together, so that their reads overlap.
    """
    for first in range(0, len(values), 512):
        batch, places = values[first : first + 512], found[first : first + 512]
        span = np.uintp(n_levels)
        while span > 1:
            half = span >> np.uintp(1)
            for i in range(len(batch)):
                places[i] += half * np.uintp(edges[places[i] + half - np.uintp(1)] < batch[i])
            span -= half


@kernel
def _locate(
    values: np.ndarray,
    cuts: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    missing: int,
    levels: np.ndarray,
    places: np.ndarray,
) -> None:
    """Fill each value's level and place.

    At an open end of a bin, the last quarter takes in all that lies beyond. Clipping would pile
    those rows on one point, which each group would then carry to a place of its own.
    """
    found = np.zeros(len(values), dtype=np.uintp)
    search(cuts, values, found, len(lows))
    for i in range(len(values)):
        value, level = values[i], found[i]
        levels[i], places[i] = missing, np.nan
        if value != value or not len(lows):
            continue
        levels[i] = level
        if highs[level] > lows[level]:
            place = (value - lows[level]) / (highs[level] - lows[level])
            if place > 0.75 and (level == len(cuts) or highs[level] < cuts[level]):
                place = 1 - 1 / (16 * place - 8)
            elif place < 0.25 and (level == 0 or lows[level] > cuts[level - np.uintp(1)]):
                place = 1 / (8 - 16 * place)
            places[i] = place
