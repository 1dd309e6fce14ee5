"""A table as typed columns of numbers, and the schema that gives them their meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.runs import equal_runs
from skrank._core.table.values import Kind

Positions = Sequence[int] | np.ndarray

_CACHED_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Schema:
    """What fit saw, as plain data. Fitted estimators pickle it, so its fields are fixed.

    `names` is None unless every column has a string name. `levels` maps the position of each
    category to an object array of its sorted levels.
    """

    names: tuple[str, ...] | None
    kinds: tuple[Kind, ...]
    levels: dict[int, np.ndarray]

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
            raise ValueError(
                f"X has a value too large for {np.dtype(dtype)}. Rescale that column."
            ) from None

    def __getitem__(self, rows: Any) -> "Table":
        """The table of some rows: a slice, positions or a mask."""
        if self.array is None:
            return Table(self.schema, [values[rows] for values in self._columns])
        return Table(self.schema, self.array[rows])

    def runs(self, width: int | None = None, values: int = _CACHED_VALUES) -> list[slice]:
        """Cut the rows into runs of about so many `values` when made dense, at this `width`."""
        fewest = 64 if self.array is not None and not self.is_sparse else 1024  # Slicing costs.
        return equal_runs(self.shape[0], max(fewest, values // max(width or self.shape[1], 1)))
