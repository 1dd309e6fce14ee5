"""A table as typed columns of numbers, and the schema that gives them their meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.runs import equal_runs
from skrank._core.table.text import Kind

Positions = Sequence[int] | np.ndarray

_CACHED_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Schema:
    """What fit saw, as plain data. Fitted estimators pickle it, so a new field needs a default.

    `names` is None unless every column has a string name. `levels` maps the position of each
    category to an object array of its sorted levels. The `unused` columns taught fit nothing, and
    may later hold anything. The `wordy` ones had words among their numbers. `origins` pairs a
    column of whole numbers past 2**53 with what its table has subtracted from it.
    """

    names: tuple[str, ...] | None
    kinds: tuple[Kind, ...]
    levels: dict[int, np.ndarray]
    unused: frozenset[int] = frozenset()
    wordy: frozenset[int] = frozenset()
    origins: tuple[tuple[int, int], ...] = ()

    def without(self, positions: Positions) -> "Schema":
        """Return a schema that stores nothing of these columns' values, and does not read them."""
        unused = self.unused | set(map(int, positions))
        levels = {j: np.empty(0, object) if j in unused else x for j, x in self.levels.items()}
        origins = tuple(pair for pair in self.origins if pair[0] not in unused)
        return replace(self, levels=levels, unused=unused, origins=origins)

    @property
    def is_category(self) -> np.ndarray:
        """One bool per column."""
        mask = np.zeros(len(self.kinds), dtype=bool)
        mask[list(self.levels)] = True
        return mask

    def name(self, position: int) -> str:
        """The column's name, or scikit-learn's ``x0``, ``x1``, ... if it has none."""
        return f"x{position}" if self.names is None else self.names[position]


class Table:
    """Typed columns, which may share memory with the caller's data: never write to them.

    Attributes
    ----------
    schema : Schema
    shape : (n_rows, n_columns)
    array : ndarray, CSR matrix or None
        The whole table, if it came as one numeric array, one sparse matrix, or a DataFrame of
        one float dtype. It is not copied, so it may have any numeric dtype and layout.
    """

    def __init__(self, schema: Schema, data: Any) -> None:
        self.schema = schema
        self.array: Any = None if isinstance(data, list) else data
        self._columns = data
        self.shape: tuple[int, int] = (
            (len(data[0]), len(data)) if self.array is None else data.shape
        )

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.array)

    def column(self, position: int) -> np.ndarray:
        """One column, dense, in whichever bool, integer or float dtype it has."""
        if self.array is None:
            return self._columns[position]
        if self.is_sparse:
            return self.array[:, [position]].toarray().ravel()
        return self.array[:, position]

    def matrix(self, columns: Positions | None = None, dtype: Any = np.float64) -> np.ndarray:
        """The `columns` (default: all) as a dense float array, in either layout.

        All the columns of an array that already has `dtype` are that array, not a copy. Sparse
        columns are made dense, so check `is_sparse` first and use `array` if the table is wide.
        Values too large for `dtype` saturate.
        """
        try:
            with np.errstate(over="raise"):
                if self.array is not None:
                    part = self.array if columns is None else self.array[:, columns]
                    return np.asarray(part.toarray() if self.is_sparse else part, dtype=dtype)
                chosen = self._columns if columns is None else [self._columns[j] for j in columns]
                matrix = np.empty((self.shape[0], len(chosen)), dtype=dtype, order="F")
                for place, values in enumerate(chosen):
                    matrix[:, place] = values
                return matrix
        except FloatingPointError:
            largest = np.finfo(dtype).max / 4
            return self.matrix(columns, np.longdouble).clip(-largest, largest).astype(dtype)

    def replaced(self, new: Mapping[int, np.ndarray], schema: Schema | None = None) -> "Table":
        """The dense table with other values in some columns."""
        columns = [new[j] if j in new else self.column(j) for j in range(self.shape[1])]
        return Table(schema or self.schema, columns)

    def __getitem__(self, rows: Any) -> "Table":
        """The table of some rows: a slice, positions or a mask."""
        if self.array is None:
            return Table(self.schema, [values[rows] for values in self._columns])
        return Table(self.schema, self.array[rows])

    def runs(self, width: int | None = None, values: int = _CACHED_VALUES) -> list[slice]:
        """Cut the rows into runs of about so many `values` when made dense, at this `width`."""
        fewest = 64 if self.array is not None and not self.is_sparse else 1024  # Slicing costs.
        return equal_runs(self.shape[0], max(fewest, values // max(width or self.shape[1], 1)))
