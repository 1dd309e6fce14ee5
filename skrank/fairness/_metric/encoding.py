"""A raw table as points: standardised numbers and one-hot categories, in a bounded width."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.table.distinct_rows import level_counts
from skrank._core.table.typed import Table

MANY_LEVELS = 64

MAX_WIDTH = 1024
_FENCE = 4
_SHARED_COLUMNS = 32  # For the levels of a category that are too rare for a column each.


@dataclass(frozen=True, eq=False)
class Encoding:
    """What fit learnt, as plain data. Estimators pickle it, so new fields need defaults.

    Attributes
    ----------
    source, suffix : one per encoded column
        The input column behind it, and what its name adds to that column's name.
    numbers, mean, factor : one per number
        Its position in the input. It is encoded as ``(value - mean) * factor``, and 0 if missing.
    flagged : ndarray
        The numbers that had missing values in fit. The next encoded column marks those.
    levels : dict
        Per category, each level's encoded column and its sign there.
    fences : (low, high)
        Each number is first clipped to these, so that a stray value cannot flatten the others.
    """

    source: np.ndarray
    suffix: tuple[str, ...]
    numbers: np.ndarray
    mean: np.ndarray
    factor: np.ndarray
    flagged: np.ndarray
    levels: dict[int, tuple[np.ndarray, np.ndarray]]
    fences: tuple[Any, Any] = (-np.inf, np.inf)

    @property
    def width(self) -> int:
        return min(len(self.source), MAX_WIDTH)

    @property
    def is_hashed(self) -> bool:
        """Whether there are so many encoded columns that they share the output's columns."""
        return len(self.source) > MAX_WIDTH

    def apply(self, table: Table) -> np.ndarray:
        """Return the points of a table that is small enough to make dense."""
        places = np.searchsorted(self.source, self.numbers)
        column, sign = hashed_places(len(self.source))
        if self.is_hashed:
            points = self._hashed_numbers(table, column[places], sign[places])
        else:
            points = np.zeros((table.shape[0], self.width))
            values = (table.matrix(self.numbers).clip(*self.fences) - self.mean) * self.factor
            values[np.isnan(values)] = 0.0
            points[:, places] = values
        for position in self.flagged:
            place = np.searchsorted(self.source, position) + 1
            points[:, column[place]] += sign[place] * np.isnan(table.column(position))
        for position, (level_place, level_sign) in self.levels.items():
            rows = np.flatnonzero(~np.isnan(table.column(position)))
            codes = table.column(position)[rows].astype(np.intp)
            points[rows, column[level_place[codes]]] += sign[level_place[codes]] * level_sign[codes]
        return points

    def _hashed_numbers(self, table: Table, column: np.ndarray, sign: np.ndarray) -> np.ndarray:
        """Centre after the product, so that a sparse table stays sparse until it is narrow."""
        raw = table.matrix(self.numbers) if table.array is None else table.array[:, self.numbers]
        values = sparse.csr_array(raw, dtype=np.float64, copy=True)
        low, high = (np.broadcast_to(each, self.mean.shape) for each in self.fences)
        values.data = values.data.clip(low[values.indices], high[values.indices])
        missing = np.isnan(values.data)
        values.data[missing] = self.mean[values.indices[missing]]
        hashing = hashing_matrix(column, sign * self.factor)
        return (values @ hashing).toarray() - self.mean @ hashing


def hashed_places(n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each column a place and a sign in `MAX_WIDTH` columns, as in feature hashing.

    Squared distances keep their expected values. Up to `MAX_WIDTH` columns, nothing changes.
    """
    column = np.arange(n_columns)
    if n_columns <= MAX_WIDTH:
        return column, np.ones(n_columns)
    # The legacy generator's stream is frozen, so a saved model hashes alike under every NumPy.
    return column % MAX_WIDTH, np.random.RandomState(0).choice([-1.0, 1.0], n_columns)


def hashing_matrix(column: np.ndarray, factor: np.ndarray) -> sparse.csr_array:
    """Return the matrix that sends input column j to ``column[j]``, times ``factor[j]``."""
    return sparse.csr_array((factor, column, np.arange(len(column) + 1)), (len(column), MAX_WIDTH))


def learn_encoding(table: Table, weights: np.ndarray, hidden: np.ndarray) -> Encoding:
    """Learn the encoding of a weighted table. The `hidden` columns are encoded as zeros."""
    is_hidden = np.isin(np.arange(table.shape[1]), hidden)
    total = weights.sum()
    source: list[int] = []
    suffix: list[str] = []
    numbers, scalings, fences, flagged, levels = [], [], [], [], {}
    for position, (rows, values) in enumerate(_nonzeros(table)):
        if position in table.schema.levels:
            place, sign, suffixes = _encode_levels(table, position, weights)
            if not is_hidden[position]:
                levels[position] = (len(source) + place, sign)
        else:
            suffixes = [""]
            if not is_hidden[position]:
                numbers.append(position)
                has_zeros = len(rows) < len(weights)
                low, high = _fences(np.append(values, [0.0] * has_zeros))
                if table.shape[1] > MAX_WIDTH // 2:  # It may stay sparse, and so keep its zeros.
                    low, high = min(low, 0), max(high, 0)
                if has_zeros and not low <= 0 <= high:
                    rows, values, has_zeros = slice(None), table.matrix([position])[:, 0], False
                fences.append((low, high))
                scalings.append(_scaling(values.clip(low, high), weights[rows], total, has_zeros))
                if np.isnan(values).any() and position not in table.schema.unused:
                    flagged.append(position)
                    suffixes.append("_missing")
        source += [position] * len(suffixes)
        suffix += suffixes
    mean, factor = np.reshape(scalings, (-1, 2)).T
    sources, positions, flags = (np.array(each, np.intp) for each in (source, numbers, flagged))
    low, high = np.reshape(fences, (-1, 2)).T
    return Encoding(sources, tuple(suffix), positions, mean, factor, flags, levels, (low, high))


def _fences(values: np.ndarray) -> tuple[float, float]:
    """Return bounds far outside the bulk of the distinct values, among which -999 is just one."""
    distinct = np.unique(values)
    distinct = distinct[~np.isnan(distinct)]
    if len(distinct) < 5:
        return -np.inf, np.inf
    n_outer = 1 + len(distinct) // 100
    low, high = distinct[n_outer], distinct[-1 - n_outer]
    return low - _FENCE * (high - low), high + _FENCE * (high - low)


def _nonzeros(table: Table) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each column's non-zero rows and values: the same, to the bit, if dense or sparse."""
    if table.is_sparse:
        by_column = sparse.csc_array(table.array, dtype=np.float64, copy=True)
        by_column.eliminate_zeros()
        for start, stop in pairwise(by_column.indptr):
            yield by_column.indices[start:stop], by_column.data[start:stop]
    else:
        for position in range(table.shape[1]):
            values = np.ascontiguousarray(table.column(position), dtype=np.float64)
            rows = np.flatnonzero(values != 0)
            yield rows, values[rows]


def _scaling(
    values: np.ndarray, weights: np.ndarray, total: float, has_zeros: bool
) -> tuple[float, float]:
    """Return a column's mean and the inverse of its spread, given its non-zeros.

    The spread is the standard deviation. For a column of two values it is their difference, so
    that a dummy counts as much as a one-hot level, however rare it is.
    """
    if has_zeros:
        values, weights = np.append(values, 0.0), np.append(weights, max(total - weights.sum(), 0))
    if (missing := np.isnan(values)).any():
        values, weights = values[~missing], weights[~missing]
    if not len(values) or (low := values.min()) == (high := values.max()):
        return (values[0] if len(values) else 0.0), 0.0
    unit = (values - low) / (high - low)  # Cannot overflow when squared.
    mean = (unit * weights).sum() / weights.sum()
    variance = ((unit - mean) ** 2 * weights).sum() / weights.sum()
    two_valued = np.all((values == low) | (values == high))
    return low + mean * (high - low), 1 / (high - low) / (1.0 if two_valued else np.sqrt(variance))


def _encode_levels(
    table: Table, position: int, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each level's column and sign, and the columns' suffixes."""
    names = table.schema.levels[position]
    place, sign = np.arange(len(names)), np.ones(len(names))
    if len(names) <= MANY_LEVELS + _SHARED_COLUMNS:
        return place, sign, [f"_{name}" for name in names] or [""]
    by_weight = np.argsort(-level_counts(table, position, weights), kind="stable")
    common, rare = np.sort(by_weight[:MANY_LEVELS]), by_weight[MANY_LEVELS:]
    turn, shared = np.divmod(np.arange(len(rare)), _SHARED_COLUMNS)
    place[common], place[rare] = np.arange(MANY_LEVELS), MANY_LEVELS + shared
    sign[rare] = (-1.0) ** turn
    suffixes = [f"_{name}" for name in names[common]]
    return place, sign, suffixes + [f"_infrequent{i}" for i in range(_SHARED_COLUMNS)]
