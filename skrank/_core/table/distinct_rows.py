"""A table's distinct rows, in an order that depends on their content alone.

Fitting on these makes a weight the same as repeating a row, and the order of rows irrelevant.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.checks import check_sample_weight
from skrank._core.table.containers import as_table, take_rows
from skrank._core.table.reading import validate_table
from skrank._core.table.typed import Schema, Table

MANY_LEVELS = 64


@dataclass(frozen=True)
class DistinctRows:
    """Input row i is row ``inverse[i]`` of `table`, and input row ``first[j]`` is its row j."""

    table: Table
    inverse: np.ndarray
    first: np.ndarray


def read_weighted(
    estimator: Any, X: Any, sample_weight: Any
) -> tuple[Any, Table, np.ndarray, np.ndarray]:
    """Read X in fit. Return it and its table without the rows of zero weight, and all weights."""
    table = validate_table(estimator, X)
    weights = check_sample_weight(sample_weight, table.shape[0])
    kept = np.flatnonzero(weights)
    if table.array is not None and not hasattr(X, "columns"):
        X = table.array
    if len(kept) < len(weights):  # Read again, so that those rows leave no levels behind.
        X = take_rows(as_table(X), kept)
        table = validate_table(estimator, X)
    return X, table, weights, kept


def merge_rows(table: Table, weights: np.ndarray, seed: int = 0) -> DistinctRows:
    """Merge equal rows and shuffle them by a seeded 64-bit hash of their values."""
    _, first, inverse = np.unique(_hash_rows(table, seed), return_index=True, return_inverse=True)
    distinct = _forget_identifiers(table[first], np.bincount(inverse, weights))
    return DistinctRows(distinct, inverse, first)


def _hash_rows(table: Table, seed: int) -> np.ndarray:
    """Add up a hash per value. A zero adds nothing, so sparse and dense tables agree."""
    salts = np.random.default_rng(seed).integers(2**63, size=table.shape[1], dtype=np.uint64)
    salts = 2 * salts + 1
    if table.is_sparse:
        matrix: Any = table.array
        running = np.zeros(matrix.nnz + 1, dtype=np.uint64)
        np.cumsum(_scramble(matrix.data, salts[matrix.indices]), out=running[1:])
        return np.diff(running[matrix.indptr])
    return np.concatenate([_scramble(table[run].matrix(), salts).sum(1) for run in table.runs()])


def _scramble(values: np.ndarray, salts: np.ndarray) -> np.ndarray:
    values = np.add(values, 0.0, dtype=np.float64)  # A copy, in which -0.0 is 0.0.
    values[np.isnan(values)] = np.nan
    bits = values.view(np.uint64)
    for multiplier in (salts, np.uint64(0x9E3779B97F4A7C15)):
        bits ^= bits >> np.uint64(32)
        bits *= multiplier
    bits ^= bits >> np.uint64(32)
    return bits


def level_counts(table: Table, position: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return how many rows, or how much weight, each level of a category has."""
    n_levels = len(table.schema.levels[position])
    codes = np.nan_to_num(table.column(position), nan=n_levels).astype(np.intp)
    return np.bincount(codes, weights, n_levels + 1)[:n_levels]


def _forget_identifiers(table: Table, weights: np.ndarray) -> Table:
    """Where a category has many levels, read those seen once as missing, like unseen ones.

    Nothing can be learnt from such a level, and keeping it would store a training row's name.
    """
    crowded = [j for j, levels in table.schema.levels.items() if len(levels) > MANY_LEVELS]
    if not crowded:
        return table
    levels, columns = dict(table.schema.levels), [table.column(j) for j in range(table.shape[1])]
    for j in crowded:
        repeats = level_counts(table, j, np.maximum(weights, 1.0)) >= 2
        recode = np.append(np.where(repeats, np.cumsum(repeats) - 1, np.nan), np.nan)
        levels[j] = levels[j][repeats]
        columns[j] = recode[np.nan_to_num(columns[j], nan=-1).astype(np.intp)]
    return Table(Schema(table.schema.names, table.schema.kinds, levels), columns)
