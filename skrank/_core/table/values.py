"""One raw column as floats: numbers as they are, times in seconds, and levels as codes."""

from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from skrank._core.table.labels import positions_in

Kind = Literal["number", "time", "category"]

_NUMBERS = {"boolean", "decimal", "floating", "integer", "mixed-integer-float"}
_MOMENTS = {"date", "datetime", "datetime64"}
_DURATIONS = {"timedelta", "timedelta64"}


def column_kind(values: Any, name: Any) -> Kind:
    """Tell what a column holds. A ``category`` dtype is a category whatever its levels are."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {name!r}.")
    if values.dtype.kind in "biuf":
        return "number"
    if values.dtype.kind in "mM":
        return "time"
    if isinstance(values.dtype, pd.CategoricalDtype | pd.StringDtype):
        return "category"
    content = _content(values)
    if content in _NUMBERS:
        return "number"
    return "time" if content in _MOMENTS | _DURATIONS else "category"


def _content(values: Any) -> str:
    content = infer_dtype(values, skipna=True)
    if content in ("mixed", "mixed-integer"):  # pandas counts some missing markers as a type.
        return infer_dtype(np.asarray(values)[~pd.isna(values)])
    return content


def as_numbers(values: Any, kind: Kind, name: Any) -> np.ndarray:
    """Return a column of numbers or times as a NumPy array, with NaN where it is missing."""
    if kind == "number" and isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    if isinstance(values, pd.Categorical):
        values = np.asarray(values, dtype=object)
    missing = pd.isna(values)
    if missing.all():
        return np.full(len(values), np.nan)
    if column_kind(values, name) != kind:
        raise ValueError(
            f"Column {name!r} held {kind}s in fit, but now has dtype {values.dtype} and values "
            f"such as {values[missing.argmin()]!r}. Give it the type that it had in fit."
        )
    if kind == "time":
        return _seconds(values)
    numbers = np.full(len(values), np.nan)
    numbers[~missing] = np.asarray(values[~missing], dtype=np.float64)
    return numbers


def _seconds(values: Any) -> np.ndarray:
    if values.dtype.kind == "m" or (values.dtype.kind == "O" and _content(values) in _DURATIONS):
        elapsed = pd.TimedeltaIndex(values).to_numpy()
    else:
        moments = pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None).to_numpy()
        elapsed = moments - np.datetime64(0, "s")
    return elapsed.astype("timedelta64[us]") / np.timedelta64(1, "s")


def factorize(values: Any, name: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's code, -1 if missing, and the levels that occur, sorted.

    Levels are plain Python numbers or text, so they pickle safely; other objects become text.
    """
    codes, found = _distinct(values, name)
    if isinstance(values, pd.Categorical):
        used = np.flatnonzero(np.bincount(codes.astype(np.intp) + 1, minlength=len(found) + 1)[1:])
    else:
        used = np.arange(len(found))
    try:
        order = used[np.argsort(found[used], kind="stable")]
    except TypeError:  # Numbers and text: numbers go first.
        order = np.array(sorted(used, key=lambda i: (isinstance(found[i], str), found[i])))
    recode = np.full(len(found) + 1, -1)
    recode[order] = np.arange(len(order))
    return recode[codes], found[order]


def as_codes(values: Any, levels: np.ndarray, name: Any) -> np.ndarray:
    """Return each row's position in `levels`, as a float: NaN if it is missing or unseen."""
    codes, found = _distinct(values, name)
    if len(found) == len(levels) and (found == levels).all():
        positions = np.arange(len(levels))
    else:
        positions = positions_in(levels, found)
        if len(levels) and len(found) and positions.max() < 0:
            _check_same_type(levels, found, name)
    return float_codes(np.append(positions, -1))[codes]


def float_codes(codes: np.ndarray) -> np.ndarray:
    """Turn integer codes, with -1 for missing, into floats with NaN."""
    floats = codes.astype(np.float32 if len(codes) <= 2**24 else np.float64)
    floats[codes < 0] = np.nan
    return floats


def _distinct(values: Any, name: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(values, pd.Categorical):
        codes, found = values.codes, values.categories
    else:
        try:
            codes, found = pd.factorize(values)
        except TypeError as error:
            raise TypeError(
                f"Column {name!r} holds a container ({error}). Each value of the X argument "
                "must be a string, a time or a number."
            ) from None
    if found.dtype.kind in "mM":
        found = pd.Index(found)  # Prints the same in every unit.
    plain = np.asarray(found, dtype=object)
    if found.dtype.kind not in "biuf" and not set(map(type, plain)) <= {str}:
        plain = np.array([_plain(level) for level in plain], dtype=object)
    return codes, plain


def _plain(level: Any) -> Any:
    if isinstance(level, np.number | np.bool_):
        return level.item()
    return level if type(level) in (bool, int, float) else str(level)


def _check_same_type(levels: np.ndarray, found: np.ndarray, name: Any) -> None:
    before, now = ({isinstance(level, Real) for level in each} for each in (levels, found))
    if before.isdisjoint(now):
        raise ValueError(
            f"Column {name!r} held levels such as {levels[0]!r} in fit, but now holds "
            f"{found[0]!r}. Give it the type that it had in fit."
        )
