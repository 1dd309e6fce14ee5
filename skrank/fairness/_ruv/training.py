"""The rows that RUV is fitted to, in memory or in a Dask array."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skrank._core.jit import frozen
from skrank._core.table.blocks import table_blocks
from skrank._core.table.typed import Schema, Table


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


def dense_runs(table: Table, *by_row: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield runs of rows that stay in cache, as float64 in row order, with their `by_row`."""
    for run in table.runs():
        yield frozen(table[run].matrix()), *(frozen(values[run]) for values in by_row)
