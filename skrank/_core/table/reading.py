"""The one way that a raw table is read.

Every column is a number (bools and nullable dtypes too), a time (seconds since 1970 in UTC, or
the seconds of a duration) or a category (other text, a ``category`` dtype, any other object). A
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

from skrank._core.checks import check_sample_weight
from skrank._core.matrix.lazy import is_lazy
from skrank._core.matrix.precision import EXACT
from skrank._core.runs import equal_runs
from skrank._core.table.containers import (
    as_array,
    as_table,
    column_names,
    frame_columns,
    raw_column,
    take_rows,
)
from skrank._core.table.text import is_marker
from skrank._core.table.typed import Positions, Schema, Table
from skrank._core.table.values import (
    MANY_ROWS,
    as_codes,
    as_numbers,
    changed_type,
    column_kind,
    factorize,
    float_codes,
    wide_origin,
    with_distinct_values,
    words_among,
)


def validate_table(
    estimator: Any, X: Any, schema: Schema | None = None, *, check_finite: bool = True
) -> Table:
    """Read X for an estimator: in fit without `schema`, and afterwards with the one from fit.

    Sets or checks ``n_features_in_`` and ``feature_names_in_``.
    """
    X = _check_container(X, estimator)
    validate_data(estimator, X, reset=schema is None, skip_check_array=True)
    return _read(X, schema, check_finite)


def validate_without(estimator: Any, X: Any, schema: Schema, unneeded: Positions) -> Table:
    """Read X after fit, but not its `unneeded` columns, which a DataFrame may also lack."""
    names, schema = column_names(X), schema.without(unneeded)
    if names and schema.names and len(names) < len(schema.names):
        present = [j for j, name in enumerate(schema.names) if name in names or j not in unneeded]
        if names == tuple(schema.names[j] for j in present):
            raw = dict(
                zip(present, frame_columns(_check_container(X, estimator)) or (), strict=True)
            )
            blank = np.empty(X.shape[0], bool)
            columns = [
                _read_column(raw.get(j, blank), schema, j, x) for j, x in enumerate(schema.names)
            ]
            refuse_infinity(table := Table(schema, columns))
            return table
    return validate_table(estimator, X, schema)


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
    if array is not None and schema is None and not _has_wide_integers(array):
        table = Table(Schema(names, ("number",) * X.shape[1], {}, _empty_columns(array)), array)
    elif array is not None and schema and set(schema.kinds) == {"number"} and not schema.origins:
        table = Table(schema, array)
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


def _has_wide_integers(array: Any) -> bool:
    is_long = isinstance(array, np.ndarray) and array.dtype.kind in "iu" and array.itemsize == 8
    return is_long and max(int(array.max()), -int(array.min())) >= EXACT


def _empty_columns(array: Any) -> frozenset[int]:
    if sparse.issparse(array) or array.dtype.kind != "f":
        return frozenset()
    suspects = np.flatnonzero(np.isnan(array[:64]).all(axis=0)).tolist()
    return frozenset(j for j in suspects if np.isnan(array[:, j]).all())


def _read_columns(X: Any, names: tuple[str, ...] | None, schema: Schema | None) -> Table:
    if sparse.issparse(X):
        raise ValueError("X had categories or times in fit, so it cannot be sparse now.")
    raw = list(X.T) if isinstance(X, np.ndarray) else frame_columns(X)
    if raw is None:
        raise TypeError(f"X must be an array or a DataFrame in memory; got {type(X).__name__}.")
    labels: Sequence[Any] = names or range(len(raw))
    if schema is None:
        return _learn_columns(raw, names, labels)
    return Table(schema, [_read_column(raw[j], schema, j, labels[j]) for j in range(len(raw))])


def _learn_columns(raw: list[Any], names: tuple[str, ...] | None, labels: Sequence[Any]) -> Table:
    kinds, columns, levels, wordy, origins = [], [], {}, set(), []
    for position, (values, label) in enumerate(zip(raw, labels, strict=True)):
        values = with_distinct_values(values, label)
        kinds.append(kind := column_kind(values, label))
        if kind == "category":
            codes, levels[position] = factorize(values, label)
            columns.append(float_codes(codes))
            continue
        if origin := wide_origin(values) if kind == "number" else 0:
            origins.append((position, origin))
        columns.append(as_numbers(values, kind, label, origin))
        if len(words_among(values, columns[-1])):
            wordy.add(position)
    empty = (j for j, each in enumerate(columns) if np.isnan(each[0]) and np.isnan(each).all())
    schema = Schema(names, tuple(kinds), levels, frozenset(empty), frozenset(wordy), tuple(origins))
    return Table(schema, columns)


def _read_column(values: Any, schema: Schema, position: int, label: Any) -> np.ndarray:
    kind = schema.kinds[position]
    if position in schema.unused:
        return np.full(len(values), np.nan, np.float32)
    if kind == "category":
        return as_codes(values, schema.levels[position], label)
    values = with_distinct_values(values, label)
    numbers = as_numbers(values, kind, label, dict(schema.origins).get(position, 0))
    words = np.empty(0) if position in schema.wordy else words_among(values, numbers)
    if len(words) >= max(MANY_ROWS, len(values) / 2):
        raise changed_type(label, kind, words[0])
    return numbers


def refuse_other_coding(X: Any, table: Table, positions: Positions, role: str) -> None:
    """Raise if these columns hold more unseen levels, or words, than strays would explain."""
    for position in positions:
        levels, missing = table.schema.levels.get(position), np.isnan(table.column(position))
        if position in table.schema.wordy or not missing.any():
            continue
        values = np.asarray(raw_column(X, position)[missing], dtype=object)
        unseen = [value for value in values[~pd.isna(values)] if not is_marker(value)]
        n_seen = len(missing) - missing.sum()
        before = "numbers" if levels is None else levels[:10].tolist()
        if are_over_strays(len(unseen), n_seen):
            raise ValueError(
                f"The {role} {table.schema.name(position)!r} holds {unseen[0]!r}, but its levels "
                f"in fit were {before}. Write them alike, merge rare ones before "
                "fit, or give a missing value where the level is not known."
            )


def are_over_strays(n_unseen: int, n_seen: int) -> bool:
    return n_unseen > min(n_seen, max(2 * MANY_ROWS, n_seen / 10))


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


def read_weighted(
    estimator: Any, X: Any, sample_weight: Any
) -> tuple[Any, Table, np.ndarray, np.ndarray]:
    """Read X in fit. Return it and its table without the rows of zero weight, and all weights."""
    table = validate_table(estimator, X)
    weights = check_sample_weight(sample_weight, table.shape[0])
    kept = np.flatnonzero(weights)
    if table.array is not None and not hasattr(X, "columns"):
        X = table.array
    if len(kept) < len(weights):  # Read again, so that those rows leave no levels behind.
        X = take_rows(as_table(X), kept)
        table = validate_table(estimator, X)
    return X, table, weights, kept
