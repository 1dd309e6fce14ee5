"""The one place that tells pandas, other DataFrames, arrays and sparse matrices apart."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing


class Text(pd.Categorical):
    """Text or mixed objects by their distinct values. Unlike a category, it may be amounts."""

    @classmethod
    def of(cls, codes: np.ndarray, found: Any) -> "Text":
        categories = pd.Index(np.asarray(found, dtype=object), dtype=object, tupleize_cols=False)
        return cls.from_codes(codes, categories, validate=False)


def frame_columns(X: Any) -> list[Any] | None:
    """Split a DataFrame of any library into NumPy or pandas arrays; None if X is not one."""
    if isinstance(X, pd.DataFrame):
        return [_unwrap(series) for _, series in X.items()]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return None
    return [_from_narwhals(series) for series in frame.iter_columns()]


def as_column(values: Any) -> Any:
    """Return a Series of any library, an array or a list as a NumPy or pandas array."""
    if isinstance(values, pd.Series | pd.Index):
        return _unwrap(values)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    series = nw.from_native(values, series_only=True, pass_through=True)
    return _from_narwhals(series) if isinstance(series, nw.Series) else as_array(values)


def as_array(values: Any) -> np.ndarray:
    """Convert to NumPy without turning numbers beside text, NaN or masked entries into data."""
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    array = np.asarray(values)
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def _unwrap(series: Any) -> Any:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def _from_narwhals(series: Any) -> Any:
    if series.dtype in (nw.String, nw.Categorical, nw.Enum):
        text = series.cast(nw.String)
        levels = text.drop_nulls().unique().to_list()
        if not levels:
            return np.full(len(text), None)
        codes = text.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
        values = Text.of(codes.fill_null(-1).to_numpy(), levels)
        return values if series.dtype == nw.String else pd.Categorical(values)
    if series.dtype in (nw.Int64, nw.UInt64) and series.null_count():  # Floats could round them.
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_numpy()


def column_names(X: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns, if all are strings."""
    names = list(getattr(X, "column_names" if hasattr(X, "num_rows") else "columns", ()))
    return tuple(map(str, names)) if names and all(isinstance(n, str) for n in names) else None


def raw_column(X: Any, position: int) -> Any:
    """One column of any table, as a NumPy or pandas array, without reading the others."""
    if isinstance(X, pd.DataFrame):
        return as_column(X.iloc[:, position])
    if sparse.issparse(X):
        return X.tocsr()[:, [position]].toarray().ravel()
    names = column_names(X)
    return as_column(X[names[position]]) if names else as_array(X)[:, position]


def as_table(X: Any) -> Any:
    """Return X, as an array if it is nested lists."""
    return X if hasattr(X, "shape") else as_array(X)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Return the rows at these positions, in the container and dtypes of X."""
    return X.tocsr()[rows].asformat(X.format) if sparse.issparse(X) else _safe_indexing(X, rows)


def take_columns(X: Any, positions: np.ndarray) -> Any:
    """Return a copy of the columns at these positions, in the container and dtypes of X."""
    if isinstance(X, pd.DataFrame):
        return X.take(positions, axis=1)
    if column_names(X):
        return nw.from_native(X, eager_only=True)[:, positions.tolist()].to_native()
    return as_table(X)[:, positions]


def with_columns(X: Any, new: Mapping[int, Any]) -> Any:
    """Return X with other values at some column positions. X itself is not changed.

    An array brings its own dtype. One value fills the column, which keeps its dtype if that fits.
    """
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for position, values in new.items():
            if not np.ndim(values):
                one = _like(X.dtypes.iloc[position], values)
                values = one.take(np.zeros(len(X), dtype=np.intp)).set_axis(X.index)
            X.isetitem(position, values)
        return X
    if names := column_names(X):
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(_series(frame, names[j], new[j]) for j in new).to_native()
    if sparse.issparse(X):
        filled = with_columns(
            np.empty((X.shape[0], len(new)), X.dtype), dict(enumerate(new.values()))
        )
        order = np.arange(X.shape[1])
        order[list(new)] = X.shape[1] + np.arange(len(new))
        return type(X)(sparse.hstack([X.tocsc(), sparse.csc_array(filled)], "csc")[:, order])
    X = as_array(X)
    dtypes = [v.dtype if np.ndim(v) else _like(X.dtype, v).dtype for v in new.values()]
    X = X.astype(np.result_type(X.dtype, *dtypes))
    for position, values in new.items():
        X[:, position] = values
    return X


def put_values(X: Any, new: Mapping[int, tuple[np.ndarray, np.ndarray]]) -> Any:
    """Return a dense X with, at some column positions, other values in some rows.

    Each column keeps its dtype if the values fit it. Times come without a zone, in UTC.
    """
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for position, (rows, values) in new.items():
            array = _put(as_column(X.iloc[:, position]), rows, values)
            X.isetitem(position, pd.Series(array, X.index, array.dtype, copy=False))
        return X
    if names := column_names(X):
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(_scatter(frame[names[j]], *new[j]) for j in new).to_native()
    X = as_array(X).copy()
    for position, (rows, values) in new.items():
        X[rows, position] = list(pd.Index(values)) if values.dtype.kind in "mM" else values
    return X


def _put(array: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    dtype, put = array.dtype, values
    if isinstance(dtype, pd.CategoricalDtype):
        codes, found = pd.factorize(values)
        if (lacking := array.categories.get_indexer(found) < 0).any():
            array = array.add_categories(list(found[lacking]))
        own = array.codes.copy()
        own[rows] = np.append(array.categories.get_indexer(found), -1)[codes]
        return pd.Categorical.from_codes(own, dtype=array.dtype, validate=False)
    if isinstance(dtype, pd.SparseDtype):
        return pd.arrays.SparseArray(
            _put(array.to_dense(), rows, values), fill_value=array.fill_value
        )
    if values.dtype.kind in "mM":
        array, put = pd.array(array, dtype), _times_like(array, values)
    elif dtype.kind in "biu":
        is_nullable = not isinstance(dtype, np.dtype)
        if not _fits(values[~pd.isna(values)] if is_nullable else values, dtype):
            array = array.astype("Float64" if is_nullable else np.float64)
        elif is_nullable:
            present = np.where(pd.isna(values), 0, values).astype(dtype.numpy_dtype)
            put = pd.array(present, dtype)
            put[pd.isna(values)] = None
    elif not isinstance(dtype, np.dtype):
        put = pd.array(np.where(pd.isna(values), np.array(None), values), dtype)
    elif dtype.kind == "O" and values.dtype.kind == "f":
        put = _numbers_like(array, values)
    array = array.copy()
    array[rows] = put
    return array


def _fits(values: np.ndarray, dtype: Any) -> bool:
    """Tell whether an integer or bool dtype holds these values exactly."""
    with np.errstate(invalid="ignore"):
        plain = getattr(dtype, "numpy_dtype", dtype)
        return not pd.isna(values).any() and bool((values.astype(plain) == values).all())


def _numbers_like(objects: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Give numbers the type of the objects beside them, such as bool or Decimal, if they fit."""
    kind = type(next((x for x in objects if not pd.isna(x)), 0.0))
    codes, found = pd.factorize(values)
    typed = [kind(str(x)) if kind is Decimal else kind(x) for x in found.tolist()]
    fitting = [new if float(new) == x else x for new, x in zip(typed, found.tolist(), strict=True)]
    return np.array([*fitting, np.nan], dtype=object)[codes]


def _times_like(array: Any, values: np.ndarray) -> Any:
    times = pd.Index(values)
    like = next((x for x in array if not pd.isna(x)), None)
    if type(like) is date:
        return pd.array(times.date, array.dtype)
    if zone := getattr(array.dtype, "tz", None) or getattr(like, "tzinfo", None):
        times = times.tz_localize("UTC").tz_convert(zone)
    return times.astype(array.dtype).array


def _scatter(series: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    dtype, backend, is_missing = series.dtype, series.implementation, pd.isna(values)
    if dtype in (nw.Categorical, nw.Enum):
        is_lacking = dtype == nw.Enum and not set(values[~is_missing]) <= set(dtype.categories)
        text = _scatter(series.cast(nw.String), rows, values)
        return text.cast(nw.Categorical if is_lacking else dtype)
    if values.dtype.kind == "O":
        listed = np.where(is_missing, np.array(None), values).tolist()
        return series.scatter(rows.tolist(), nw.new_series("", listed, dtype, backend=backend))
    put = nw.new_series("", values, backend=backend)
    if values.dtype.kind == "f":
        is_whole = dtype.is_integer() or dtype == nw.Boolean
        if is_whole and not _fits(values[~is_missing], series.drop_nulls()[:0].to_numpy().dtype):
            series = series.cast(nw.Float64)
        if is_missing.any() and not (dtype.is_float() and series.is_nan().any()):
            put = put.scatter(np.flatnonzero(is_missing).tolist(), None)
    elif zone := getattr(dtype, "time_zone", None):
        put = put.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    try:
        return series.scatter(rows, put.cast(series.dtype))
    except NotImplementedError:  # Older narwhals makes no decimals.
        return series.cast(put.dtype).scatter(rows, put)


def _series(frame: Any, name: str, values: Any) -> Any:
    if np.ndim(values):
        return nw.new_series(name, values, backend=frame.implementation)
    value = values.item() if isinstance(values, np.number | np.bool_) else values
    fits = not (frame[name].dtype.is_integer() and value is not None and value % 1)
    return (nw.lit(value).cast(frame[name].dtype) if fits else nw.lit(value)).alias(name)


def _like(dtype: Any, value: Any) -> pd.Series:
    """One value in `dtype`, or in a wider one if it does not fit."""
    if isinstance(dtype, pd.CategoricalDtype) and not pd.isna(value):
        extra = [] if value in dtype.categories else [value]
        dtype = pd.CategoricalDtype([*dtype.categories, *extra], dtype.ordered) if extra else dtype
    elif dtype.kind in "biu" and (pd.isna(value) or np.array(value).astype(dtype.type) != value):
        dtype = np.float64
    return pd.Series([value], dtype=dtype)
