"""X as columns that can be read a few at a time, from a table or from a PLINK file."""

import re
from collections.abc import Container
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from skrank._core.table.containers import column_names, raw_column
from skrank._core.table.privacy import forget_rare_levels
from skrank._core.table.reading import read_table, validate_table
from skrank._core.table.text import Kind
from skrank._core.table.typed import Schema, Table
from skrank.interaction._inputs.plink import PlinkFile


class Source:
    """Columns of numbers, or of the codes of the levels in `schema`. They must not be changed.

    The `durations` are the columns of times that are no dates.
    """

    def __init__(
        self,
        data: Table | PlinkFile,
        rows: np.ndarray | None = None,
        durations: Container[int] = (),
    ) -> None:
        self.shape = data.shape if rows is None else (len(rows), data.shape[1])
        self._data, self._rows, self.durations = data, rows, durations
        if isinstance(data, PlinkFile):
            kinds: tuple[Kind, ...] = ("number",)
            self.schema = Schema(tuple(data.names), kinds * data.shape[1], {})
        else:
            self.schema = data.schema
            self._array = data.array.tocsc() if data.is_sparse else data.array

    def block(self, columns: np.ndarray) -> np.ndarray | None:
        """Return some columns as one array, unless each has a dtype of its own."""
        if isinstance(self._data, PlinkFile):
            calls = self._data.read(columns)
            return calls if self._rows is None else calls.T.take(self._rows, axis=1).T
        if self._array is None:
            return None
        is_run = (np.diff(columns) == 1).all()
        block = self._array[:, slice(columns[0], columns[-1] + 1) if is_run else columns]
        return block.toarray() if self._data.is_sparse else block

    def columns(self, columns: np.ndarray) -> list[np.ndarray]:
        """Return each of some columns, contiguous."""
        block = self.block(columns)
        if block is not None:
            return list(_by_column(block))
        assert isinstance(self._data, Table)
        return [self._data.column(column) for column in columns]


def _by_column(block: np.ndarray) -> np.ndarray:
    if block.flags.f_contiguous:
        return block.T
    flipped = np.empty(block.shape[::-1], block.dtype)
    for start in range(0, len(block), 512):  # A few rows stay in the cache.
        flipped[:, start : start + 512] = block[start : start + 512].T
    return flipped


def read_in_fit(estimator: Any, X: Any) -> Table:
    """Read a table, and forget the levels that could name a person."""
    dtypes = set(X.dtypes) if isinstance(X, pd.DataFrame) and X.size else set()
    if len(dtypes) == 1 and str(dtypes.pop()) in ("int8", "uint8", "int16", "int32"):
        # Genotypes have too many columns to take one by one.
        validate_data(estimator, X, skip_check_array=True)
        table = read_table(X.to_numpy())
        return Table(replace(table.schema, names=column_names(X)), table.array)
    table = validate_table(estimator, X)
    return forget_rare_levels(table, np.ones(table.shape[0]))


def find_durations(X: Any, table: Table) -> set[int]:
    """Return the columns of durations or times of day, which a table holds like dates."""
    found = set()
    for column in (j for j, kind in enumerate(table.schema.kinds) if kind == "time"):
        value = raw_column(X, column)[int(np.isnan(table.column(column)).argmin())]
        if isinstance(value, timedelta | np.timedelta64) or re.fullmatch(r"[\d:.\s]+", str(value)):
            found.add(column)
    return found
