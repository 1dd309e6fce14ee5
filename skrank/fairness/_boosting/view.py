"""What XGBoost is shown of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.table.typed import Schema, Table

_SAMPLE_ROWS = 2048
_SPARSE_COLUMNS = 512
_SPARSE_DENSITY = 0.1
_STORED_NAN = -1e30  # Where absent means zero, a missing value is stored as the lowest.


@dataclass(frozen=True, eq=False)
class View:
    """How a table is shown to the trees. Estimators pickle it, so new fields need defaults.

    The `hidden` columns are zero. XGBoost reads a zero that is not stored as missing, so whether
    zeros are stored depends on the training table's content, and never on its container.
    `rescaling` gives a column, what to subtract from it, and what to multiply the rest by.
    """

    schema: Schema
    hidden: np.ndarray
    is_sparse: bool
    rescaling: tuple[tuple[int, float, float], ...] = ()

    @property
    def feature_types(self) -> list[str] | None:
        levels = self.schema.levels
        kinds = ["c" if len(levels.get(j, ())) else "q" for j in range(len(self.schema.kinds))]
        return kinds if "c" in kinds else None

    def features(self, table: Table) -> Any:
        """Return the table as float32, dense or CSR."""
        if self.is_sparse:
            raw = table.matrix(dtype=np.float32) if not table.is_sparse else table.array
            matrix = sparse.csr_matrix(raw, copy=True)
            matrix.data = Table(self.schema, matrix.data[None]).matrix(dtype=np.float32)[0]
            matrix.data[np.isnan(matrix.data)] = _STORED_NAN
            matrix.data[np.isin(matrix.indices, self.hidden)] = 0
            matrix.eliminate_zeros()
            return matrix
        if self.rescaling:
            with np.errstate(over="ignore"):
                new = {j: (table.matrix([j])[:, 0] - a) * b for j, a, b in self.rescaling}
            table = table.replaced({j: values.clip(-1e37, 1e37) for j, values in new.items()})
        matrix = table.matrix(dtype=np.float32)
        if len(self.hidden):
            matrix = matrix.copy(order="K") if np.may_share_memory(matrix, table.array) else matrix
            matrix[:, self.hidden] = 0
        return matrix


def is_wide_and_sparse(table: Table) -> bool:
    """Whether the table has many columns, all numbers, and mostly zeros."""
    if table.shape[1] <= _SPARSE_COLUMNS or table.schema.levels:
        return False
    if table.array is None:
        n_stored = sum(np.count_nonzero(table.column(j)) for j in range(table.shape[1]))
    else:
        n_stored = np.count_nonzero(table.array.data if table.is_sparse else table.array)
    return bool(n_stored < _SPARSE_DENSITY * table.shape[0] * table.shape[1])


def float32_rescaling(table: Table) -> tuple[tuple[int, float, float], ...]:
    """Find the columns whose offset or scale float32 would blur, in rows that are shuffled."""
    values = table[:_SAMPLE_ROWS].matrix()
    with np.errstate(over="ignore"):
        is_rounded = np.abs(values - values.astype(np.float32)) > 0
    rescaling = []
    for position in np.flatnonzero(is_rounded.any(axis=0)).tolist():
        distinct = np.unique(values[~np.isnan(values[:, position]), position])
        low, middle, high = (distinct[share * len(distinct) // 4] for share in (1, 2, 3))
        spread = (high - low) or abs(middle) * 2.0**-24
        if (
            len(distinct) > 1
            and spread
            and (abs(middle) > 2**10 * spread or not 1e-20 < spread < 1e20)
        ):
            unit = 2.0 ** np.round(np.log2(spread))  # A power of two scales without rounding.
            rescaling.append((position, float(np.round(middle / unit) * unit), float(1 / unit)))
    return tuple(rescaling)
