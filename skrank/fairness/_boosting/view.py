"""What XGBoost is shown of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.table.typed import Schema, Table

_SPARSE_COLUMNS = 512
_SPARSE_DENSITY = 0.1
_STORED_NAN = -1e30  # Where absent means zero, a missing value is stored as the lowest.


@dataclass(frozen=True, eq=False)
class View:
    """How a table is shown to the trees. Fitted estimators pickle it, so its fields are fixed.

    The `hidden` columns are zero. XGBoost reads a zero that is not stored as missing, so whether
    zeros are stored depends on the training table's content, and never on its container.
    """

    schema: Schema
    hidden: np.ndarray
    is_sparse: bool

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
