"""One raw column as floats: numbers as they are, times in seconds, and levels as codes."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from skrank._core.matrix.precision import EXACT
from skrank._core.table.containers import Text
from skrank._core.table.labels import positions_in
from skrank._core.table.text import Kind, is_marker, kind_of_values, parse, spelling, unreadable

MANY_ROWS = 10  # Fewer odd values than this may be strays.

_NUMBERS = {"boolean", "decimal", "floating", "integer", "mixed-integer-float"}
_MOMENTS = {"date", "datetime", "datetime64"}
_DURATIONS = {"timedelta", "timedelta64"}


def with_distinct_values(values: Any, name: Any) -> Any:
    """Find the distinct values of a column of text or mixed objects, once for all that follows."""
    if isinstance(values, pd.Categorical) or _plain_kind(values, name):
        return values
    return Text.of(*_factorize(values, name))


def _factorize(values: Any, name: Any) -> tuple[np.ndarray, Any]:
    try:
        return pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds a container ({error}). Each value of the X argument "
            "must be a string, a time or a number."
        ) from None


def column_kind(values: Any, name: Any) -> Kind:
    """Tell what a column holds, whatever its stray values."""
    if kind := _plain_kind(values, name):
        return kind
    values = with_distinct_values(values, name)
    counts = _counts(values)
    found = np.asarray(values.categories, dtype=object)[counts > 0]
    return kind_of_values(found, counts[counts > 0], not isinstance(values, Text), name)


def _plain_kind(values: Any, name: Any) -> Kind | None:
    """Return the kind of a column that holds nothing but numbers, or nothing but times."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {name!r}.")
    if isinstance(values.dtype, pd.CategoricalDtype | pd.StringDtype):
        return None
    content = None if values.dtype.kind in "biufmM" else _content(values)
    if values.dtype.kind in "biuf" or content in _NUMBERS:
        return "number"
    return "time" if values.dtype.kind in "mM" or content in _MOMENTS | _DURATIONS else None


def _counts(values: pd.Categorical) -> np.ndarray:
    return np.bincount(values.codes.astype(np.intp) + 1, minlength=len(values.categories) + 1)[1:]


def _content(values: Any) -> str:
    content = infer_dtype(values, skipna=True)
    if content in ("mixed", "mixed-integer"):  # pandas counts some missing markers as a type.
        return infer_dtype(np.asarray(values)[~pd.isna(values)])
    return content


def as_numbers(values: Any, kind: Kind, name: Any, origin: int = 0) -> np.ndarray:
    """Return a column of numbers or times, less its `origin`, with NaN for what is missing.

    Markers such as "?", and words, are missing. Any other text that is no amount is an error.
    """
    is_plain = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    if kind == "number" and is_plain and not origin:
        return values
    missing = pd.isna(values)
    if missing.all():
        return np.full(len(values), np.nan)
    found_kind = _plain_kind(values, name)
    if found_kind not in (None, kind):
        raise changed_type(name, kind, values[missing.argmin()])
    if found_kind is None or (kind == "time" and values.dtype == object):
        values = values if isinstance(values, pd.Categorical) else Text.of(*pd.factorize(values))
        found = np.asarray(values.categories, dtype=object)
        parsed = parse(found, kind)
        if (is_garbled := parsed.is_garbled & (_counts(values) > 0)).any():
            raise unreadable(name, f"{kind}s", found[is_garbled][0])
        return np.append(parsed.amounts - origin, np.nan)[values.codes]
    if kind == "time":
        return _seconds(values)
    numbers, present = np.full(len(values), np.nan), values[~missing]
    numbers[~missing] = np.asarray(present.astype(object) - origin if origin else present, float)
    return numbers


def wide_origin(values: Any) -> int:
    """Return what to subtract from whole numbers that are too large for floats to tell apart."""
    if isinstance(values, pd.Categorical) or values.dtype.kind not in "iuO":
        return 0
    present = values[~pd.isna(values)]
    floats = np.asarray(present, dtype=np.float64)
    if np.abs(floats).max(initial=0) < EXACT or infer_dtype(present) != "integer":
        return 0
    middle = np.median(floats)
    return int(middle) >> 20 << 20 if abs(middle) >= EXACT else 0


def words_among(values: Any, numbers: np.ndarray) -> np.ndarray:
    """Return each row's word, for the rows whose word was read as a missing number."""
    if not isinstance(values, pd.Categorical):
        return np.empty(0)
    codes = values.codes[np.isnan(numbers) & (values.codes >= 0)]
    found = np.asarray(values.categories, dtype=object)
    is_word = np.zeros(len(found), dtype=bool)
    for code in np.unique(codes):
        is_word[code] = not is_marker(found[code])
    return found[codes[is_word[codes]]]


def changed_type(name: Any, kind: str, example: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} held {kind}s in fit, but now holds values such as {example!r}. "
        "Give it the type that it had in fit."
    )


def _seconds(values: Any) -> np.ndarray:
    if values.dtype.kind == "m":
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
        used = np.flatnonzero(_counts(values))
    else:
        used = np.arange(len(found))
    try:
        order = used[np.argsort(found[used], kind="stable")]
    except TypeError:  # Numbers and text: numbers go first.
        order = np.array(sorted(used, key=lambda i: (isinstance(found[i], str), found[i])))
    recode = np.full(len(found) + 1, -1)
    recode[order] = np.arange(len(order))
    return recode[codes], found[order]


def merge_spellings(codes: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give levels that differ only in case or spacing the code of the commonest of them.

    That suits a protected attribute, and not a genotype such as "aa" beside "Aa".
    """
    if levels.dtype != object or not any(isinstance(level, str) for level in levels):
        return codes, levels
    usual: dict[Any, int] = {}
    keys = list(map(spelling, levels))
    for code in np.argsort(-np.bincount(codes + 1, minlength=len(levels) + 1)[1:], kind="stable"):
        usual.setdefault(keys[code], code)
    kept, recode = np.unique([usual[key] for key in keys], return_inverse=True)
    return np.append(recode, -1)[codes], levels[kept]


def as_codes(values: Any, levels: np.ndarray, name: Any) -> np.ndarray:
    """Return each row's position in `levels`, as a float: NaN if it is missing or unseen.

    A value that differs from just one level in case, spacing or type is that level.
    """
    codes, found = _distinct(values, name)
    if len(found) == len(levels) and (found == levels).all():
        positions = np.arange(len(levels))
    else:
        positions = positions_in(levels, found)
    if len(levels) and len(unseen := np.flatnonzero(positions < 0)):
        known: dict[Any, int] = {}
        for position, key in enumerate(map(spelling, levels)):
            known[key] = -1 if key in known else position
        positions[unseen] = [known.get(spelling(level), -1) for level in found[unseen]]
        if positions.max() < 0 and len(values) >= MANY_ROWS:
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
        codes, found = _factorize(values, name)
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
    """Refuse numbers where fit saw words, or the reverse."""
    for now, before in ((found, levels), (levels, found)):
        is_numeric = all(isinstance(level, Real) for level in now)
        if is_numeric and all(isinstance(spelling(x), str) and not is_marker(x) for x in before):
            raise changed_type(name, "other level", found[0])
