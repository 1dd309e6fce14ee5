"""Keep whole numbers apart that float64 would round to one value."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

EXACT = 2**53  # Past this, float64 skips whole numbers.


def keep_distinct(given: Any, values: Any) -> Any:
    """Return the validated `values` of the `given` matrix, as floats if its integers are too wide.

    Those floats keep the integers' order and ties, and differ from them by under a millionth.
    """
    if sparse.issparse(values):
        if values.dtype.kind not in "iu" or not _is_wide(values.data):
            return values
        arrays = _distinct_floats(values.data), values.indices, values.indptr
        return type(values)(arrays, shape=values.shape)
    if not isinstance(values, np.ndarray) or not _may_be_wide(given) or not _is_wide(values):
        return values
    floats = values.astype(np.float64)
    for position in np.flatnonzero((np.abs(floats) >= EXACT).any(axis=0)).tolist():
        present = ~np.isnan(floats[:, position])
        column = np.fromiter(_exact_column(given, position), object)[present]
        if pd.api.types.infer_dtype(column) == "integer":
            floats[present, position] = _distinct_floats(column)
    return floats


def _may_be_wide(given: Any) -> bool:
    dtypes = given.dtypes if isinstance(given, pd.DataFrame) else [getattr(given, "dtype", None)]
    return any(d is None or (d.kind in "iuO" and getattr(d, "itemsize", 8) == 8) for d in dtypes)


def _is_wide(values: np.ndarray) -> bool:
    extremes = (each.reduce(values, axis=None, initial=0) for each in (np.fmin, np.fmax))
    return any(abs(float(extreme)) >= EXACT for extreme in extremes)


def _exact_column(given: Any, position: int) -> list[Any]:
    if isinstance(given, pd.DataFrame):
        return given.iloc[:, position].tolist()
    if hasattr(given, "columns"):
        return given[:, position].to_list()
    return np.array(given, dtype=None if hasattr(given, "dtype") else object)[:, position].tolist()


def _distinct_floats(integers: np.ndarray) -> np.ndarray:
    codes, levels = pd.factorize(integers, sort=True)
    floats = levels.astype(np.float64)
    if int(levels[-1]) - int(levels[0]) < 2**30:  # Stretching keeps linear correlations too.
        steps = (levels - levels[0]).astype(np.float64)
        return (floats[0] + steps * max(2 * np.spacing(abs(floats[0])), 1))[codes]
    # Consecutive floats of one sign have consecutive bits, so push each past the one before.
    bits = np.abs(floats).view(np.int64) * np.sign(floats).astype(np.int64)
    places = np.arange(len(bits))
    bits = np.maximum.accumulate(bits - places) + places
    return np.copysign(np.abs(bits).view(np.float64), bits)[codes]
