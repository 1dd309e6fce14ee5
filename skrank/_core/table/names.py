"""Columns given by name or by position."""

from collections.abc import Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector

from skrank._core.checks import check_column_order
from skrank._core.table.containers import as_table, column_names, frame_columns


def resolve_columns(
    wanted: Any, names: Sequence[Any] | np.ndarray | None, n_columns: int, role: str
) -> np.ndarray:
    """Return the positions of the `wanted` columns, in the order given, each once.

    `wanted` is None, a name, a position, a collection of those, or a boolean mask. `names` is
    None for a plain array. A name that several columns share means all of them. `role` starts
    the error messages, as in "protected column".
    """
    if wanted is None:
        return np.empty(0, dtype=np.intp)
    if isinstance(wanted, pd.Series) and wanted.dtype.kind == "b":
        check_column_order(names, **{f"the {role} mask": wanted})
    keys: list[Any] = [wanted] if np.isscalar(wanted) else list(wanted)
    if isinstance(wanted, set | frozenset):
        keys.sort(key=str)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != n_columns:
            raise ValueError(f"The {role} mask has {len(keys)} entries for {n_columns} columns.")
        return np.flatnonzero(keys)

    places: dict[Any, list[int]] = {}
    for position, name in enumerate(() if names is None else names):
        places.setdefault(name, []).append(position)
    positions: list[int] = []
    for key in keys:
        if isinstance(key, Integral):
            if not -n_columns <= int(key) < n_columns:
                raise ValueError(
                    f"{role} {key} is out of range: X has {n_columns} feature(s). "
                    f"Give a position from 0 to {n_columns - 1}."
                )
            positions.append(int(key) % n_columns)
        elif not isinstance(key, str):
            raise ValueError(f"{role} {key!r} is neither a name nor an integer position.")
        elif names is None:
            raise ValueError(
                f"{role} {key!r} is a name, but X has no column names. Pass a DataFrame or give "
                'positions. In a Pipeline, call set_output(transform="pandas") to keep the names.'
            )
        elif key in places:
            positions.extend(places[key])
        else:
            raise ValueError(f"{role} {key!r} is not in X; {_suggestion(key, list(places))}")
    return np.array(list(dict.fromkeys(positions)), dtype=np.intp)


def _suggestion(key: str, names: list[Any]) -> str:
    by_lower = {str(name).lower(): str(name) for name in names}
    prefixed = [name for name in by_lower if name.endswith(f"__{key.lower()}")]
    close = prefixed or get_close_matches(key.lower(), by_lower, n=1)
    if close:
        return f"did you mean {by_lower[close[0]]!r}?"
    shown = ", ".join(repr(str(name)) for name in names[:20])
    return f"its columns are {shown}{', ...' if len(names) > 20 else '.'}"


def named_columns(wanted: Any, X: Any, role: str = "protected column") -> np.ndarray:
    """Return the positions of None, one column, a list, a mask, or ``callable(X)``'s columns."""
    names = column_names(X)
    n_columns = as_table(X).shape[1]
    if isinstance(wanted, pd.DataFrame) or (
        isinstance(wanted, pd.Series | np.ndarray) and len(wanted) > n_columns
    ):
        raise ValueError(
            f"Each {role} is given by its name or position, not by its values. Make the "
            "attribute a column of X, so that it follows its rows through every split."
        )
    if callable(wanted):
        wanted = _select(wanted, X, names)
        if not len(resolve_columns(wanted, names, n_columns, role)):
            raise ValueError(f"The callable chose no {role}. Check it against X's columns.")
    return resolve_columns(wanted, names, n_columns, role)


def _select(selector: Any, X: Any, names: tuple[str, ...] | None) -> Any:
    if not isinstance(selector, make_column_selector):
        return selector(X)
    if isinstance(X, pd.DataFrame):  # It returns labels, even where they are integers.
        return X.columns.isin(selector(X))
    if names is None:
        raise ValueError(
            "make_column_selector needs a DataFrame. In a Pipeline, call "
            'set_output(transform="pandas") to keep the names.'
        )
    return selector(pd.DataFrame(dict(zip(names, frame_columns(X[:1]) or (), strict=True))))
