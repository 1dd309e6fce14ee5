"""The rows that RUV is fitted to, in memory or in a Dask array."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from skrank._core.jit import frozen
from skrank._core.table.blocks import table_blocks
from skrank._core.table.typed import Schema, Table
from skrank.fairness._attributes.copies import copies_among, find_copies, row_keys, witnesses


class Training:
    """Row blocks of a table, with each row's subgroup code and weight."""

    def __init__(self, data: Any, schema: Schema, subgroups: np.ndarray, weights: np.ndarray):
        self.blocks = table_blocks(data, schema)
        self.schema = schema
        self.subgroups = subgroups
        self.weights = weights
        self.n_subgroups = int(subgroups.max()) + 1

    def sum(self, summarize: Callable[..., Any], **shared: Any) -> Any:
        """Add up ``summarize(table, subgroups, weights, **shared)`` over the blocks."""
        return self.blocks.sum(summarize, self.subgroups, self.weights, **shared)

    def copies(self, named: np.ndarray) -> np.ndarray:
        """Find the copies of the `named` columns."""
        if not self.blocks.is_lazy or not len(named):
            table = self.blocks.matrix
            return find_copies(table if self.weights.all() else table[self.weights > 0], named)
        sample = self.sum(_witnesses, named=named, merge=partial(_merge_witnesses, named))
        others = np.delete(np.arange(sample.shape[1]), named)
        suspects = copies_among(sample, named, others, conclusive=False)
        if not len(suspects):
            return suspects
        columns = np.concatenate([named, suspects])
        narrow = np.concatenate(self.sum(_columns_and_keys, columns=columns))
        table = Table(Schema(None, ("number",) * narrow.shape[1], {}), narrow)
        places = np.arange(len(columns))
        return columns[copies_among(table, places[: len(named)], places[len(named) :])]


def dense_runs(table: Table, *by_row: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield runs of rows that stay in cache, as float64 in row order, with their `by_row`."""
    for run in table.runs():
        yield frozen(table[run].matrix()), *(frozen(values[run]) for values in by_row)


def _witnesses(table: Table, _: np.ndarray, weights: np.ndarray, named: np.ndarray) -> Table:
    return witnesses(table[weights > 0], named) if weights.any() else table[:0]


def _merge_witnesses(named: np.ndarray, first: Table, second: Table) -> Table:
    both = Table(first.schema, np.concatenate([first.array, second.array]))
    return witnesses(both, named) if both.shape[0] else both


def _columns_and_keys(
    table: Table, _: np.ndarray, weights: np.ndarray, columns: np.ndarray
) -> list[np.ndarray]:
    table = table[weights > 0]
    return [np.column_stack([table.matrix(columns), row_keys(table)])]
