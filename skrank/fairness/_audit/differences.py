"""Where the two people of a pair differ, without saying who they are."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.table.containers import raw_column, take_rows
from skrank._core.table.privacy import forget_rare_levels
from skrank._core.table.typed import Table
from skrank.fairness._audit.scores import finest_method
from skrank.fairness._measures.consistency import prediction_shifts

_TRIED_ROWS = 1000
_MAX_LISTED = 30
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid|ssn|identifier|rownames)$|^id[^a-z])|[a-z]I[dD]$"
)


def describe_pairs(
    estimator: Any, X: Any, table: Table, pairs: np.ndarray, protected: set[int]
) -> list[str]:
    """List each pair's differences. `pairs` has two row positions to a line.

    An identifier's values are never shown. It is named only if the model reads it, and so is
    a `protected` column.
    """
    if not len(pairs):
        return []
    public = forget_rare_levels(table, np.ones(table.shape[0]))
    sample = np.linspace(0, table.shape[0] - 1, _TRIED_ROWS).astype(np.intp)
    tried, people = take_rows(X, np.union1d(sample, pairs)), take_rows(X, pairs.ravel())
    first, second = (table[side].matrix() for side in pairs.T)
    differs = (first != second) & ~(np.isnan(first) & np.isnan(second))
    changes: list[list[str]] = [[] for _ in pairs]
    for j in np.flatnonzero(differs.any(axis=0)).tolist():
        open_pairs = [i for i in np.flatnonzero(differs[:, j]) if len(changes[i]) < _MAX_LISTED]
        if not open_pairs:
            continue
        name, values, is_identifier = (
            table.schema.name(j),
            raw_column(people, j),
            _identifies(public, j),
        )
        if (is_identifier or j in protected) and _ignores(estimator, tried, j, values):
            differs[:, j] = False
            continue
        is_rare = np.isnan(public.column(j)[pairs]) & ~np.isnan(table.column(j)[pairs])
        for i in open_pairs:
            texts = ["(rare)" if is_rare[i, k] else _text(values[2 * i + k]) for k in (0, 1)]
            is_withheld = is_identifier or is_rare[i].all()
            changes[i].append(f"{name} differs" if is_withheld else f"{name}: {' -> '.join(texts)}")
    return [
        "; ".join(listed + [f"and {n - len(listed):,} more"] * (n > len(listed)))
        for listed, n in zip(changes, differs.sum(axis=1).tolist(), strict=True)
    ]


def _identifies(public: Table, position: int) -> bool:
    """Tell by its name, by levels that are all rare, or by whole numbers that hardly repeat."""
    schema = public.schema
    if position in schema.unused or _ID_NAME.search(schema.name(position)):
        return True
    if position in schema.levels:
        return False
    values = public.column(position).astype(np.float64)
    values = values[~np.isnan(values)]
    is_whole = schema.kinds[position] == "time" or not (values % 1).any()
    return is_whole and len(np.unique(values)) > max(0.9 * len(values), 10)


def _ignores(estimator: Any, X: Any, position: int, values: Any) -> bool:
    """Tell whether no row's score changes as the column takes each of the pairs' values."""
    firsts = np.flatnonzero(~pd.Series(values).duplicated())
    is_null = pd.isna(values) & (not isinstance(values, np.ndarray))  # polars has no pd.NA.
    settings = [{position: None if is_null[i] else values[i]} for i in firsts]
    predict = getattr(estimator, finest_method(estimator))
    return not prediction_shifts(predict, X, [settings]).any()


def _text(value: Any) -> str:
    if pd.isna(value):
        return "(missing)"
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value)
