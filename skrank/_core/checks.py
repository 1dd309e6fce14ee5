"""Checks of parameters, labels and weights."""

from collections.abc import Collection, Mapping
from itertools import combinations
from numbers import Integral, Number, Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_scalar, column_or_1d


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    """Require `value` to be one of `choices`."""
    if not (value is None or np.isscalar(value)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(value: Any, name: str) -> None:
    """Require True or False."""
    check_choice(value, name, (True, False))


def check_count(value: Any, name: str, minimum: int = 1) -> None:
    """Require an integer of at least `minimum`."""
    check_scalar(value, name, Integral, min_val=minimum)


def check_number(
    value: Any,
    name: str,
    low: float | None = None,
    high: float | None = None,
    closed: Literal["left", "right", "both", "neither"] = "both",
) -> None:
    """Require a finite number between `low` and `high`; `closed` says which ends are allowed."""
    check_scalar(value, name, Real, min_val=low, max_val=high, include_boundaries=closed)
    if not np.isfinite(value):
        raise ValueError(f"{name} must be finite; got {value!r}.")


def unmasked(values: Any) -> Any:
    """Return a masked array as a plain one, with NaN or None where it is masked."""
    if not np.ma.isMaskedArray(values):
        return values
    if not np.ma.is_masked(values):
        return values.data
    blank: Any = np.nan if values.dtype.kind in "biuf" else None
    return np.where(values.mask, blank, values.data)


def check_vector(values: Any, name: str, n_rows: int | None = None) -> Any:
    """Return one value per row, none missing, as an array or a ``pandas.Categorical``."""
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        vector = pd.Categorical(values)
    else:
        vector = np.asarray(unmasked(values))
        if vector.dtype.kind in "US" and not isinstance(values, np.ndarray):
            vector = np.asarray(values, dtype=object)  # NumPy would turn NaN into "nan".
        if vector.ndim != 1:
            vector = column_or_1d(vector, warn=True)
    if n_rows is not None and len(vector) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(vector)} values "
            f"for {n_rows} rows. Give one value per row."
        )
    missing = pd.isna(vector)
    if missing.any():
        raise ValueError(
            f"Input {name} contains NaN or missing values, in {missing.sum()} rows (the first is "
            f"row {missing.argmax()}). Drop those rows or fill the values in."
        )
    if vector.dtype == object and isinstance(next(iter(vector), None), Number):
        vector = _plain_numbers(vector)
    if vector.dtype.kind == "f" and np.isinf(vector).any():
        raise ValueError(f"Input {name} contains infinity. Drop those rows or replace the values.")
    return vector


def _plain_numbers(vector: np.ndarray) -> np.ndarray:
    """Turn decimals and fractions into floats. Integers, and numbers beside text, stay."""
    kinds = set(map(type, vector))
    if all(issubclass(kind, Number) for kind in kinds) and not all(
        issubclass(kind, Integral) for kind in kinds
    ):
        return vector.astype(np.float64)
    return vector


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return one finite, non-negative float per row. The result may be the caller's array."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_array(
        unmasked(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected ({n_rows},).")
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight. Weights must be zero or more.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def check_row_order(**inputs: Any) -> None:
    """Rows are matched by position, so refuse pandas inputs whose indexes say otherwise."""
    indexes = [
        (name, values.index)
        for name, given in inputs.items()
        for values in (given.values() if isinstance(given, Mapping) else [given])
        if isinstance(values, pd.Series | pd.DataFrame)
    ]
    for (first, a), (second, b) in combinations(indexes, 2):
        if len(a) == len(b) and not a.equals(b) and a.isin(b).all() and b.isin(a).all():
            raise ValueError(
                f"{first} and {second} have the same index labels in a different order. Align "
                "them with .loc, or pass .to_numpy() to match their rows by position."
            )


def check_column_order(names: Any, **inputs: Any) -> None:
    """Do what `check_row_order` does, for inputs that hold one value or one column per feature."""
    for name, values in inputs.items() if names is not None else ():
        if isinstance(values, pd.Series | pd.DataFrame):
            labelled = {"X's columns": pd.Series(0, names), name: pd.Series(0, values.axes[-1])}
            check_row_order(**labelled)
