"""The one way that this family reads a raw table.

Every column is a number (bools and nullable dtypes too), a time (seconds since 1970 in UTC, or
the seconds of a duration) or a category (text, a ``category`` dtype, any other object). A
category is read as the position of its level among the sorted levels seen in fit. Every marker
of a missing value is read as NaN, and so is a level that was not seen in fit.

An estimator calls ``table = validate_table(self, X)`` in fit and keeps ``table.schema``; later it
calls ``validate_table(self, X, schema)``.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from skrank._core.matrix.lazy import is_lazy
from skrank._core.runs import equal_runs
from skrank._core.table.containers import as_array, column_names, frame_columns
from skrank._core.table.typed import Schema, Table
from skrank._core.table.values import as_codes, as_numbers, column_kind, factorize, float_codes


def validate_table(
    estimator: Any, X: Any, schema: Schema | None = None, *, check_finite: bool = True
) -> Table:
    """Read X for an estimator: in fit without `schema`, and afterwards with the one from fit.

    Sets or checks ``n_features_in_`` and ``feature_names_in_``.
    """
    X = _check_container(X, estimator)
    validate_data(estimator, X, reset=schema is None, skip_check_array=True)
    return _read(X, schema, check_finite)


def read_table(X: Any, schema: Schema | None = None) -> Table:
    """Read X where there is no estimator to check its column names against."""
    X = _check_container(X, None)
    if schema is not None and X.shape[1] != len(schema.kinds):
        raise ValueError(f"X has {X.shape[1]} columns, but {len(schema.kinds)} were seen in fit.")
    return _read(X, schema, True)


def _check_container(X: Any, estimator: Any) -> Any:
    if is_lazy(X) or hasattr(type(X), "collect") or hasattr(type(X), "compute"):
        raise TypeError(
            f"X is a lazy {type(X).__name__}, which would be loaded whole. If it fits in memory, "
            "load it first."
        )
    if hasattr(X, "columns"):
        return X
    if sparse.issparse(X):
        if X.format in ("csr", "csc"):  # scipy trusts these indices. The twin shares the arrays.
            type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()
    else:
        X = as_array(X)
        usable = X.dtype.kind in "biuf" or X.dtype == object
        if usable and X.ndim == 2 and X.size:
            return X
    return check_array(
        X,
        accept_sparse="csr",
        dtype=None,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )


def _read(X: Any, schema: Schema | None, check_finite: bool) -> Table:
    if 0 in X.shape:
        raise ValueError(f"X has shape {X.shape}; at least 1 sample and 1 feature are required.")
    names = column_names(X)
    array = _one_array(X)
    if array is not None and (schema is None or set(schema.kinds) == {"number"}):
        table = Table(schema or Schema(names, ("number",) * X.shape[1], {}), array)
    else:
        table = _read_columns(X, names, schema)
    if check_finite:
        refuse_infinity(table)
    return table


def _one_array(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        dtypes = set(X.dtypes)
        is_float = dtypes in ({np.dtype("float64")}, {np.dtype("float32")})
        return X.to_numpy() if is_float else None
    if sparse.issparse(X):
        return X if X.has_canonical_format else X.tocoo().tocsr()
    return X if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" else None


def _read_columns(X: Any, names: tuple[str, ...] | None, schema: Schema | None) -> Table:
    if sparse.issparse(X):
        raise ValueError("X had categories or times in fit, so it cannot be sparse now.")
    raw = list(X.T) if isinstance(X, np.ndarray) else frame_columns(X)
    if raw is None:
        raise TypeError(f"X must be an array or a DataFrame in memory; got {type(X).__name__}.")
    labels: Sequence[Any] = names or range(len(raw))
    kinds = schema.kinds if schema else tuple(map(column_kind, raw, labels))
    levels = schema.levels if schema else {}
    columns = []
    for position, (values, kind, label) in enumerate(zip(raw, kinds, labels, strict=True)):
        if kind != "category":
            columns.append(as_numbers(values, kind, label))
        elif schema:
            columns.append(as_codes(values, levels[position], label))
        else:
            codes, levels[position] = factorize(values, label)
            columns.append(float_codes(codes))
    return Table(schema or Schema(names, kinds, levels), columns)


def refuse_infinity(table: Table) -> None:
    """Raise, naming the column, if the table holds an infinity."""
    if table.array is not None:
        values = table.array.data if table.is_sparse else table.array
        if not _has_infinity(values):
            return
        if table.is_sparse:
            raise infinity_error(table.schema, table.array.indices[np.isinf(values).argmax()])
    for position, kind in enumerate(table.schema.kinds):
        if kind == "number" and _has_infinity(table.column(position)):
            raise infinity_error(table.schema, position)


def _has_infinity(values: np.ndarray) -> bool:
    if values.dtype.kind != "f" or not values.size:
        return False
    runs = equal_runs(len(values), 2**20 * len(values) // values.size)  # Bounds the mask's memory.
    return any(np.isinf(values[run]).any() for run in runs)


def infinity_error(schema: Schema, position: int) -> ValueError:
    return ValueError(
        f"Input X contains infinity, in column {schema.name(position)!r}. "
        "Replace it with a finite value, or with NaN for missing."
    )
