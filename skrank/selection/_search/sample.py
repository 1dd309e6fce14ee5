"""The rows from which a search learns how the candidates vary together."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skrank._core.jit import frozen
from skrank._core.matrix.block import as_block
from skrank._core.matrix.lazy import is_by_columns
from skrank._core.matrix.row_blocks import row_blocks, stored_blocks
from skrank.selection._statistics.column_ranges import cached_runs
from skrank.selection._statistics.levels import Entries, Levels, sorted_levels
from skrank.selection._statistics.midranks import Ranks, midranks
from skrank.selection._statistics.target import Target


def sample_rows(target: Target, size: int, by_class: bool) -> tuple[np.ndarray, Target]:
    """Return a fixed sample of about `size` rows, and its target, weighted to stand for all.

    Heavy rows are drawn more often. With `by_class`, so are those of small classes.
    """
    n_rows, generator = len(target.codes), np.random.default_rng(0)
    if n_rows <= size:
        return np.arange(n_rows), target
    by_class &= not target.is_continuous
    if target.weights is None and not by_class:
        rows = np.sort(generator.choice(n_rows, size, replace=False))
        return rows, target.take(rows)
    weights = target.row_weights
    claims = weights / np.bincount(target.codes, weights)[target.codes] if by_class else weights
    chances = np.minimum(claims * (size / claims.sum()), 1)
    for _ in range(4):  # Share out what the rows that are certain could not use.
        is_open = chances < 1
        room = (size - n_rows + is_open.sum()) / chances[is_open].sum()
        chances = np.minimum(chances * max(room, 1), 1)
    is_drawn = generator.random(n_rows) < chances
    is_drawn[np.unique(target.codes, return_index=True)[1] if by_class else []] = True
    rows = np.flatnonzero(is_drawn)
    return rows, target.take(rows).weighted(weights[rows] / chances[rows])


def submatrix(X: Any, rows: np.ndarray, columns: np.ndarray, n_jobs: int | None) -> Any:
    """Bring some rows, in rising order, of some columns into memory."""
    if isinstance(X, np.ndarray):
        return X.T[np.ix_(columns, rows)].T if X.flags.f_contiguous else X[np.ix_(rows, columns)]
    if is_by_columns(X):
        rising = stored_blocks(X, n_jobs=n_jobs).take(np.sort(columns), rows)
        return rising[np.argsort(np.argsort(columns))].T
    return row_blocks(X, n_jobs=n_jobs).take(rows, columns)


def column_runs(values: Any, width: int) -> Iterator[tuple[slice, Entries]]:
    """Cut a matrix in memory into runs of columns, each of which will have `width` sums."""
    whole = Entries(*as_block(values.T)[:3])
    for run in cached_runs(whole.starts, width):
        yield run, whole._replace(starts=whole.starts[run.start : run.stop + 1])


def rank_run(entries: Entries, batches: np.ndarray, weights: Any) -> tuple[Levels, Ranks]:
    """Rank what `column_runs` yields, within batches."""
    entries, sizes = entries.columns(0, len(entries.starts) - 1), np.bincount(batches, weights)
    if weights is not None:
        entries = entries._replace(weights=frozen(weights.take(entries.owners)))
    levels = sorted_levels(entries, batches, len(sizes))
    return levels, midranks(levels, sizes.astype(np.float64))
