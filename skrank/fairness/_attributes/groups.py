"""Each row's group, from one or more sensitive features, and its class."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.table.containers import (
    as_array,
    as_column,
    column_names,
    frame_columns,
    raw_column,
)
from skrank._core.table.labels import joint_codes
from skrank._core.table.names import named_columns
from skrank._core.table.values import as_numbers, column_kind, factorize

MAX_NUMERIC_GROUPS = 20
MISSING = "<missing>"


@dataclass(frozen=True)
class Groups:
    """Each row's position in `labels`, which lists the groups that occur, in sorted order."""

    codes: np.ndarray
    labels: pd.Index


def read_groups(features: Any, n_rows: int, role: str = "sensitive_features") -> Groups:
    """Group rows by a vector, or by the intersections of a table's or a dict's columns."""
    return intersect([group_by(name, values) for name, values in split(features, n_rows, role)])


def split(features: Any, n_rows: int, role: str) -> list[tuple[Any, Any]]:
    """Return the name and the values of each column of a vector, a table or a dict."""
    if isinstance(features, Mapping):
        columns = [(name, as_column(values)) for name, values in features.items()]
    elif (frame := frame_columns(features)) is not None:
        columns = list(zip(column_names(features) or range(len(frame)), frame, strict=True))
    elif (values := as_column(features)).ndim == 1:
        columns = [(getattr(features, "name", None) or "group", values)]
    else:
        columns = list(enumerate(as_array(values).T)) if values.ndim == 2 else []
    if not columns:
        raise ValueError(f"{role} must hold one value per row, in one or more columns.")
    for _, values in columns:
        if values.shape != (n_rows,):
            raise ValueError(
                f"Found inconsistent numbers of samples: {role} has {len(values)} values "
                f"for {n_rows} rows. Give one value per row."
            )
    return columns


def column_groups(
    X: Any, protected: Any, bins: Mapping[Any, Any] | None = None, *, cut_integers: bool = False
) -> list[Groups]:
    """Group the rows of X by each protected column. `bins` maps a column to its cut points."""
    positions = named_columns(protected, X)
    if not len(positions):
        raise ValueError("protected names no column. Give at least one.")
    cuts = {j: cuts for key, cuts in (bins or {}).items() for j in named_columns(key, X)}
    if not set(cuts) <= set(positions):
        raise ValueError("bins names a column that is not protected.")
    names = column_names(X)
    return [
        group_by(names[j] if names else f"x{j}", raw_column(X, j), cuts.get(j), cut_integers)
        for j in positions
    ]


def group_by(name: Any, values: Any, cuts: Any = None, cut_integers: bool = False) -> Groups:
    """Group by one column. Missing values form a group, and measurements are cut at quartiles."""
    if cuts is None:
        codes, levels = factorize(values, name)
        if len(levels) > MAX_NUMERIC_GROUPS and column_kind(values, name) == "number":
            numbers = levels.astype(np.float64)
            if cut_integers or (numbers != np.round(numbers)).any():
                cuts = np.quantile(numbers[codes[codes >= 0]], [0.25, 0.5, 0.75], method="higher")
    if cuts is not None:
        codes, levels = _cut(name, values, np.unique(cuts))
    if (codes < 0).any():
        codes, levels = np.where(codes < 0, len(levels), codes), np.append(levels, MISSING)
    return Groups(codes, pd.Index(list(levels), name=name))


def _cut(name: Any, values: Any, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if column_kind(values, name) != "number":
        raise ValueError(f"Column {name!r} does not hold numbers, so it cannot be cut into bins.")
    if not len(cuts) or cuts.dtype.kind not in "iuf":
        raise ValueError(f"bins[{name!r}] must be one or more numbers; got {cuts.tolist()}.")
    numbers = as_numbers(values, "number", name)
    codes, used = factorize(np.where(np.isnan(numbers), np.nan, np.digitize(numbers, cuts)), name)
    inner = [f"[{low:g}, {high:g})" for low, high in pairwise(cuts)]
    labels = np.array([f"< {cuts[0]:g}", *inner, f">= {cuts[-1]:g}"], dtype=object)
    return codes, labels[used.astype(np.intp)]


def intersect(parts: list[Groups]) -> Groups:
    """Combine groupings into the intersections that occur."""
    if len(parts) == 1:
        return parts[0]
    codes = joint_codes(part.codes for part in parts)
    member = np.empty(codes.max() + 1, dtype=np.intp)
    member[codes] = np.arange(len(codes))
    labels = pd.MultiIndex(
        levels=[part.labels for part in parts],
        codes=[part.codes[member] for part in parts],
        names=[part.labels.name for part in parts],
    )
    return Groups(codes, labels)
