"""Each row's group, from one or more sensitive features, and its class."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.table.bins import has_many_values, quantile_cuts
from skrank._core.table.containers import (
    as_array,
    as_column,
    column_names,
    frame_columns,
    raw_column,
)
from skrank._core.table.labels import joint_codes
from skrank._core.table.names import named_columns
from skrank._core.table.text import Kind
from skrank._core.table.values import (
    as_numbers,
    column_kind,
    factorize,
    merge_spellings,
    with_distinct_values,
)

MISSING = "<missing>"
AUTO = "auto"


@dataclass(frozen=True)
class Groups:
    """Each row's position in `labels`, which lists the groups that occur, in sorted order.

    `bins` has the cut points of each column that was cut.
    """

    codes: np.ndarray
    labels: pd.Index
    bins: dict[Any, list[Any]] = field(default_factory=dict)


def read_groups(features: Any, n_rows: int, bins: Mapping[Any, Any] | None = None) -> Groups:
    """Group rows by a vector, or by the intersections of a table's or a dict's columns."""
    columns, bins = split(features, n_rows, "sensitive_features"), _check_bins(bins)
    if unknown := set(bins) - {name for name, _ in columns}:
        raise ValueError(
            f"bins names {unknown.pop()!r}, but the columns of sensitive_features are "
            f"{[name for name, _ in columns]}."
        )
    return intersect([group_by(name, values, bins.get(name, AUTO)) for name, values in columns])


def _check_bins(bins: Any) -> Mapping[Any, Any]:
    if bins is not None and not isinstance(bins, Mapping):
        raise TypeError(
            f'bins must map columns to cut points, as in {{"age": [25]}}; got {bins!r}.'
        )
    return bins or {}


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


def column_groups(X: Any, protected: Any, bins: Mapping[Any, Any] | None = None) -> list[Groups]:
    """Group the rows of X by each protected column. `bins` maps a column to its cut points."""
    positions = named_columns(protected, X)
    if not len(positions):
        raise ValueError("protected names no column. Give at least one.")
    cuts = {j: cuts for key, cuts in _check_bins(bins).items() for j in named_columns(key, X)}
    if not set(cuts) <= set(positions):
        raise ValueError("bins names a column that is not protected.")
    names = column_names(X)
    return [
        group_by(names[j] if names else f"x{j}", raw_column(X, j), cuts.get(j, AUTO))
        for j in positions
    ]


def group_by(name: Any, values: Any, cuts: Any = AUTO) -> Groups:
    """Group by one column: at `cuts`, by value if they are None, or else by the shared rule.

    That cuts a continuous column at its quartiles. Missing values form a group.
    """
    values = with_distinct_values(values, name)
    kind = "category" if cuts is None else column_kind(values, name)
    is_auto = isinstance(cuts, str) and cuts == AUTO
    if kind != "category":  # Unsorted: only a column of levels needs them in order.
        has_strays = isinstance(values, pd.Categorical)
        places, distinct = pd.factorize(as_numbers(values, kind, name) if has_strays else values)
    bins = {}
    if is_auto and kind != "category" and has_many_values(np.bincount(places + 1)[1:]):
        amounts = as_numbers(values, kind, name).astype(np.float64)
        codes, levels, bins[name] = _cut(amounts, quantile_cuts(amounts, 4), kind, values)
    elif not is_auto and cuts is not None:
        amounts = as_numbers(values, "number" if kind == "category" else kind, name)
        if np.isnan(amounts).all():
            raise ValueError(
                f"Column {name!r} does not hold numbers, so it cannot be cut into bins."
            )
        codes, levels, bins[name] = _cut(amounts, _check_cuts(name, cuts, kind), kind, values)
    elif kind == "category":
        codes, levels = merge_spellings(*factorize(values, name))
    else:
        ranks, levels = factorize(distinct, name)
        codes = np.append(ranks, -1)[places]
    if (codes < 0).any():
        codes, levels = np.where(codes < 0, len(levels), codes), np.append(levels, MISSING)
    return Groups(codes, pd.Index(list(levels), name=name), bins)


def _check_cuts(name: Any, cuts: Any, kind: Kind) -> np.ndarray:
    given = np.atleast_1d(cuts)
    if kind == "time":
        given = as_numbers(as_column(given), kind, f"bins[{name!r}]")
    if not len(given) or given.dtype.kind not in "iuf" or np.isnan(given).any():
        raise ValueError(f"bins[{name!r}] must be one or more numbers, or None; got {cuts!r}.")
    return np.unique(given)


def _cut(
    amounts: np.ndarray, cuts: np.ndarray, kind: Kind, values: Any
) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Return each row's bin, the labels of the bins that occur, and the cuts to show."""
    codes, used = factorize(np.where(np.isnan(amounts), np.nan, np.digitize(amounts, cuts)), "bin")
    shown = cuts.tolist()
    if kind == "time":
        origin = pd.Timedelta(0) if values.dtype.kind == "m" else pd.Timestamp(0).as_unit("us")
        shown = [origin + timedelta(seconds=cut) for cut in shown]
    ends = [str(cut) if kind == "time" else f"{cut:g}" for cut in shown]
    ends = ends if len(set(ends)) == len(ends) else list(map(str, shown))
    inner = [f"[{low}, {high})" for low, high in pairwise(ends)]
    labels = np.array([f"< {ends[0]}", *inner, f">= {ends[-1]}"], dtype=object)
    return codes, labels[used.astype(np.intp)], shown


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
    return Groups(codes, labels, {k: cuts for part in parts for k, cuts in part.bins.items()})
