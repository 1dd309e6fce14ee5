"""A table's distinct rows, in an order that depends on their content alone.

Fitting on these makes a weight the same as repeating a row, and the order of rows irrelevant.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.table.typed import Table


@dataclass(frozen=True)
class DistinctRows:
    """Input row i is row ``inverse[i]`` of `table`, and input row ``first[j]`` is its row j."""

    table: Table
    inverse: np.ndarray
    first: np.ndarray


def merge_rows(
    table: Table, seed: int = 0, by: Table | None = None, key: np.ndarray | None = None
) -> DistinctRows:
    """Merge rows equal in `table`, or in `by`, and in any `key`. Shuffle them by a hash."""
    hashes = hash_rows(by or table, seed)
    if key is not None:
        hashes += _scramble(key, np.array([2 * seed + 1], np.uint64))
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return DistinctRows(table[first], inverse, first)


def hash_rows(table: Table, seed: int = 0) -> np.ndarray:
    """Add up a hash per value. A zero adds nothing, so sparse and dense tables agree."""
    used = np.delete(np.arange(table.shape[1]), list(table.schema.unused))
    salts = np.zeros(table.shape[1], np.uint64)  # Nor does an unused column, wherever it stands.
    salts[used] = (
        2 * np.random.default_rng(seed).integers(2**63, size=len(used), dtype=np.uint64) + 1
    )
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
