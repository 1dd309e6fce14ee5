"""Rows in memory or in a Dask array, as chunks whose summaries merge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skrank._core.jit import frozen
from skrank._core.row_blocks import add_summaries
from skrank.fairness._protected import copies_among, find_copies, row_keys, witnesses
from skrank.fairness._table import Schema, Table

_BLOCK_VALUES = 2**18


def blocks(table: Table) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield runs of rows, as float64 in row order, that are small enough to stay in cache."""
    step = max(64 if table.array is not None else 2048, _BLOCK_VALUES // table.shape[1])
    for start in range(0, table.shape[0], step):
        rows = slice(start, start + step)
        yield rows, frozen((table if step >= table.shape[0] else table.take(rows)).matrix())


@dataclass(frozen=True)
class Chunk:
    """Rows on one machine, with each row's subgroup code and weight."""

    table: Table
    subgroups: np.ndarray
    weights: np.ndarray

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for rows, block in blocks(self.table):
            yield block, frozen(self.subgroups[rows]), frozen(self.weights[rows])

    def weighted_rows(self) -> Table:
        return self.table if self.weights.all() else self.table.take(self.weights > 0)


class Chunks:
    """A table in memory, which is one chunk."""

    def __init__(self, data: Any, schema: Schema, subgroups: np.ndarray, weights: np.ndarray):
        self.data = data
        self.schema = schema
        self.subgroups = subgroups
        self.weights = weights
        self.n_subgroups = int(subgroups.max()) + 1

    def reduce(
        self, summarize: Callable[..., Any], *shared: Any, merge: Any = add_summaries
    ) -> Any:
        """Return ``summarize(chunk, *shared)``, merged over the chunks."""
        return summarize(Chunk(self.data, self.subgroups, self.weights), *shared)

    def first_row(self) -> np.ndarray:
        return self.data.take(slice(1)).matrix()[0]

    def copies(self, named: np.ndarray) -> np.ndarray:
        """Find the copies of the `named` columns."""
        return self.reduce(lambda chunk: find_copies(chunk.weighted_rows(), named))


class DaskChunks(Chunks):
    """A dense Dask array, summarised on the active scheduler."""

    def reduce(
        self, summarize: Callable[..., Any], *shared: Any, merge: Any = add_summaries
    ) -> Any:
        from dask import delayed

        from skrank._core.dask_blocks import compute, merge_in_tree

        # A partial is one task that all chunks share, and that Dask does not look into.
        job = delayed(partial(_summarize, summarize, self.schema, shared), traverse=False)
        cuts = np.cumsum(self.data.chunks[0])[:-1]
        by_row = np.split(self.subgroups, cuts), np.split(self.weights, cuts)
        tasks = [
            delayed(_call)(job, array, subgroups, weights)
            for array, subgroups, weights in zip(self.data.to_delayed().flat, *by_row, strict=True)
            if weights.any()
        ]
        return compute([merge_in_tree(tasks, merge, fan_in=2)], verbose=False)[0]

    def first_row(self) -> np.ndarray:
        return np.asarray(self.data[0], dtype=np.float64)

    def copies(self, named: np.ndarray) -> np.ndarray:
        if not len(named):
            return named
        sample = self.reduce(_witnesses, named, merge=partial(_merge_witnesses, named))
        others = np.delete(np.arange(sample.shape[1]), named)
        suspects = copies_among(sample, named, others, conclusive=False)
        if not len(suspects):
            return suspects
        columns = np.concatenate([named, suspects])
        narrow = self.reduce(_columns_and_keys, columns, merge=_stack)
        table = Table(Schema(None, ("number",) * narrow.shape[1], {}), narrow)
        places = np.arange(len(columns))
        return columns[copies_among(table, places[: len(named)], places[len(named) :])]


def _call(job: Callable[..., Any], *chunk: np.ndarray) -> Any:
    return job(*chunk)


def _summarize(summarize: Any, schema: Schema, shared: Any, array: Any, *by_row: Any) -> Any:
    return summarize(Chunk(Table(schema, np.asarray(array)), *by_row), *shared)


def _witnesses(chunk: Chunk, named: np.ndarray) -> Table:
    return witnesses(chunk.weighted_rows(), named)


def _merge_witnesses(named: np.ndarray, first: Table, second: Table) -> Table:
    return witnesses(Table(first.schema, _stack(first.array, second.array)), named)


def _columns_and_keys(chunk: Chunk, columns: np.ndarray) -> np.ndarray:
    table = chunk.weighted_rows()
    return np.column_stack([table.matrix(columns), row_keys(table)])


def _stack(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([first, second])
