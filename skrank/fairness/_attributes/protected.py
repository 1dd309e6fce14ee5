"""Which columns are protected: those that the user names, and their copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_flag
from skrank._core.table.blocks import table_blocks
from skrank._core.table.names import named_columns
from skrank._core.table.typed import Schema, Table
from skrank.fairness._attributes.copies import Copy, find_copies


@dataclass(frozen=True)
class Protected:
    """The positions of the `named` columns, in the user's order, and their `copies`."""

    named: np.ndarray
    copies: list[Copy]

    @property
    def all(self) -> np.ndarray:
        """The positions of both together, sorted."""
        return np.union1d(self.named, np.array([each.column for each in self.copies], np.intp))


def find_protected(
    named: np.ndarray, data: Any, schema: Schema, weights: np.ndarray, protect_copies: bool
) -> Protected:
    """Find the copies of the `named` columns of a Table or a Dask array, if they are wanted."""
    check_flag(protect_copies, "protect_copies")
    blocks = table_blocks(data, schema)
    return Protected(named, find_copies(blocks, named, weights) if protect_copies else [])


def copies_table(copies: Sequence[Copy], schema: Schema) -> pd.DataFrame:
    rows = [(schema.name(column), schema.name(source), *rest) for column, source, *rest in copies]
    table = pd.DataFrame(rows, columns=["column", "copy_of", "relation", "agreement"])
    return table.astype({"agreement": float}).set_index("column")


class ShowsReading:
    """What an estimator with protected columns made of its table."""

    _schema: Schema
    _copies: Sequence[Copy] = ()  # 0.1.0 kept no record of them.

    @property
    def copies_(self) -> pd.DataFrame:
        """The columns that are protected as copies: of what, how, and in what share of the rows."""
        check_is_fitted(self)
        return copies_table(self._copies, self._schema)

    @property
    def feature_kinds_(self) -> pd.Series:
        """How each column is read: as a "number", a "time" or a "category", or not: "unused"."""
        check_is_fitted(self)
        schema = self._schema
        kinds = ["unused" if j in schema.unused else kind for j, kind in enumerate(schema.kinds)]
        return pd.Series(kinds, [schema.name(j) for j in range(len(kinds))], name="kind")


def protected_for(estimator: Any, X: Any, table: Table, weights: np.ndarray) -> Protected:
    """Apply an estimator's `protected` and `protect_copies` to the raw X and its weighted table."""
    named = named_columns(estimator.protected, X)
    return find_protected(named, table, table.schema, weights, estimator.protect_copies)
