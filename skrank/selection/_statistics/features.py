"""X as the selectors see it: one matrix of numbers and, for a raw table, its categories."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skrank._core.matrix.lazy import is_lazy, take_lazy_rows, wraps_matrix
from skrank._core.matrix.row_blocks import check_indices
from skrank._core.table.bins import FEW_VALUES
from skrank._core.table.containers import as_array, column_names, with_columns
from skrank._core.table.distinct_rows import hash_rows
from skrank._core.table.privacy import forget_rare_levels
from skrank._core.table.reading import read_table, refuse_infinity
from skrank._core.table.typed import Schema, Table

MISSING = 0  # The code of a missing level.


@dataclass(frozen=True)
class Features:
    """`values` is any validated matrix. It holds zeros where `categories` has the column's codes.

    Codes count from 1 in the order in which levels first occur, so their names change nothing.
    """

    values: Any
    categories: dict[int, np.ndarray] = field(default_factory=dict)
    kinds: tuple[str, ...] | None = None  # None if all are numbers.


def matrix_rows(X: Any, rows: np.ndarray) -> Any:
    """Return some rows, in rising order, of a validated matrix. A lazy one stays lazy."""
    if sparse.issparse(X):
        check_indices(X, 1)
    return take_lazy_rows(X, rows) if is_lazy(X) else X[rows]


def is_frame(X: Any) -> bool:
    """Tell whether X is a DataFrame in memory, of any library. A lazy query is refused."""
    if hasattr(type(X), "collect"):
        raise TypeError(f"X is a lazy {type(X).__name__}. Call collect() on it first.")
    return hasattr(X, "columns") and not wraps_matrix(X)


def is_raw(X: Any) -> bool:
    """Tell whether X has a column that only the table reader can turn into numbers."""
    if isinstance(X, pd.DataFrame):
        return not all(isinstance(x, np.dtype) and x.kind in "biufc" for x in set(X.dtypes))
    if is_frame(X):
        return True
    is_listed = isinstance(X, list | tuple | np.ndarray)
    return is_listed and (array := np.asarray(X)).dtype.kind in "OUSmM" and array.ndim == 2


def read_features(X: Any, skipped: np.ndarray) -> Features:
    """Read a raw table. Its `skipped` columns may hold anything, and are read if they are plain."""
    X = X if is_frame(X) else as_array(X)
    is_plain = np.array([_is_number(X, position) for position in skipped.tolist()], dtype=bool)
    blank = np.full(X.shape[0], np.nan, np.float32)
    unread = dict.fromkeys(skipped[~is_plain].tolist(), blank)
    table = read_table(with_columns(X, unread) if unread else X)
    schema = table.schema
    values = np.zeros(table.shape, _float_type(table), order="F")
    for position in np.flatnonzero(~schema.is_category).tolist():
        values[:, position] = table.column(position)
    kinds = tuple("unused" if j in schema.unused else x for j, x in enumerate(schema.kinds))
    return Features(values, _category_codes(table), kinds)


def name_infinity(X: Any, values: np.ndarray) -> None:
    """Raise an error that names the column, if a DataFrame's `values` hold an infinity."""
    refuse_infinity(Table(Schema(column_names(X), ("number",) * X.shape[1], {}), values))


def _is_number(X: Any, position: int) -> bool:
    if isinstance(X, pd.DataFrame):
        return X.dtypes.iloc[position].kind in "biuf"
    return hasattr(X, "dtypes") and X.dtypes[position].is_numeric()


def _float_type(table: Table) -> np.dtype:
    dtypes = {table.column(j).dtype for j in np.flatnonzero(~table.schema.is_category).tolist()}
    return np.result_type(np.float32, *dtypes)


def _category_codes(table: Table) -> dict[int, np.ndarray]:
    """Merge the levels that could be one person's, whose repeated rows would look like signal."""
    levels = table.schema.levels
    columns = {j: np.nan_to_num(table.column(j) + 1).astype(np.intp) for j in levels}
    if wide := [j for j in levels if len(levels[j]) > FEW_VALUES]:
        others = Table(table.schema, [table.column(j) for j in range(table.shape[1])])
        others = others.replaced(dict.fromkeys(wide, np.zeros(table.shape[0], bool)))
        digest = (hash_rows(others) >> np.uint64(11)).astype(np.float64)
        numbered = {place: np.arange(len(levels[j])) for place, j in enumerate(wide)}
        schema = Schema(None, (*("category",) * len(wide), "number"), numbered)  # type: ignore[arg-type]
        narrow = Table(schema, [*map(table.column, wide), digest])
        kept = forget_rare_levels(narrow, np.ones(len(digest)))
        for place, j in enumerate(wide):
            columns[j][np.isnan(kept.column(place)) & (columns[j] != MISSING)] = len(levels[j]) + 1
    return {j: _renumbered(codes) for j, codes in columns.items()}


def _renumbered(codes: np.ndarray) -> np.ndarray:
    found = pd.unique(codes)
    found = found[found != MISSING]
    numbers = np.zeros(codes.max() + 1, np.min_scalar_type(len(found)))
    numbers[found] = np.arange(1, len(found) + 1)
    return numbers.take(codes)
