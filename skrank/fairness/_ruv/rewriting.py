"""Apply a repair to the caller's table: as an array of floats, or in its own dtypes."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.table.containers import Text, put_values, raw_column, take_columns, with_columns
from skrank._core.table.typed import Table
from skrank._core.table.values import as_codes, as_numbers
from skrank.fairness._ruv.repair import Repair

_RUN_VALUES = 2**19
_RUN_ROWS = 4096


def mark_unknown(X: Any, table: Table, positions: Any) -> Table:
    """Give the code -1 to the categories' values that were read as missing, but are not."""
    new = {}
    for position in (table.schema.levels.keys() & set(positions)) - table.schema.unused:
        codes = table.column(position)
        if len(rows := np.flatnonzero(np.isnan(codes))):
            new[position] = codes.copy()
            new[position][rows[~pd.isna(raw_column(X, position)[rows])]] = -1
    return table.replaced(new) if new else table


def repaired_matrix(repair: Repair, table: Table, kept: np.ndarray, dtype: Any) -> np.ndarray:
    """Return the `kept` columns, which are numbers. Nothing else as large is allocated."""
    out = np.empty((table.shape[0], len(kept)), dtype=dtype, order="F")
    places = dict(zip(kept.tolist(), range(len(kept)), strict=True))
    for run in _runs(table):
        part = table[run]
        if part.array is not None:
            part = Table(table.schema, np.asfortranarray(part.array))
        for position, place in places.items():
            out[run, place] = part.column(position)
        for position, rows, values in repair.changes(part):
            out[run, places[position]][rows] = values
    for position, origin in table.schema.origins:
        out[:, kept == position] += origin
    return out


def repaired_table(repair: Repair, X: Any, table: Table, kept: np.ndarray) -> Any:
    """Return the `kept` columns of X, in which only the values that move are written."""
    found = defaultdict(list)
    for run in _runs(table):
        for position, rows, values in repair.changes(table[run]):
            found[position].append((rows + run.start, values))
    schema, converted, changes = table.schema, {}, {}
    for position in repair.moving_columns():
        place, kind = int(np.searchsorted(kept, position)), schema.kinds[position]
        raw = raw_column(X, position)
        if kind != "category" and _is_text(raw):  # Another format would mark the rows that moved.
            converted[place] = raw = _as_raw(table, position, table.column(position), raw)
        if position in found:
            rows, values = map(np.concatenate, zip(*found[position], strict=True))
            changes[place] = rows, _as_raw(table, position, values, raw)
    out = take_columns(X, kept)
    return put_values(with_columns(out, converted) if converted else out, changes)


def _runs(table: Table) -> list[slice]:
    return table.runs(values=max(_RUN_VALUES, _RUN_ROWS * table.shape[1]))


def _is_text(raw: Any) -> bool:
    if isinstance(raw, Text) or isinstance(raw.dtype, pd.StringDtype):
        return True
    if raw.dtype != object:
        return False
    return any(isinstance(value, str) for value in raw) or bool(pd.isna(raw).all())


def _as_raw(table: Table, position: int, values: np.ndarray, raw: Any) -> np.ndarray:
    """Turn codes, seconds or numbers back into values like those of the `raw` column."""
    schema, name = table.schema, table.schema.name(position)
    kind, origin = schema.kinds[position], dict(schema.origins).get(position, 0)
    is_declared = isinstance(raw, pd.Categorical) and not isinstance(raw, Text)
    is_present = values == values
    if is_declared:  # It can hold only its own objects, such as intervals.
        each = pd.Categorical.from_codes(np.arange(len(raw.categories)), dtype=raw.dtype)
        own = np.asarray(each, dtype=object)
    if kind == "category":
        levels = np.append(schema.levels[position], np.array([np.nan], dtype=object))
        if is_declared and len(own):
            codes = as_codes(each, levels[:-1], name)
            levels[codes[codes == codes].astype(np.intp)] = own[codes == codes]
        return levels[np.where(is_present, values, -1).astype(np.intp)]
    if is_declared and len(own):
        return _nearest(own, as_numbers(each, kind, name, origin), values)
    if kind == "time":
        spans = np.where(is_present, np.rint(values * 1e6), -(2.0**63)).astype(np.int64)
        spans = spans.view("timedelta64[us]")
        return spans if _is_duration(raw) else np.datetime64(0, "us") + spans
    if origin:
        return np.array([origin + round(x) if x == x else x for x in values.tolist()], dtype=object)
    return values


def _is_duration(raw: Any) -> bool:
    is_object = raw.dtype == object
    return raw.dtype.kind == "m" or (is_object and "timedelta" in pd.api.types.infer_dtype(raw))


def _nearest(categories: np.ndarray, amounts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the category whose amount is nearest to each value."""
    each = pd.Series(categories, amounts, dtype=object)
    each = each[each.index.notna() & ~each.index.duplicated()].sort_index()
    found = each.reindex(np.nan_to_num(values), method="nearest").to_numpy()
    return np.where(values == values, found, np.nan)
