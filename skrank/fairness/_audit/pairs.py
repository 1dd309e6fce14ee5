"""The most similar people who got different outcomes."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min

from skrank._core.table.containers import column_names, raw_column, take_rows
from skrank.fairness._measures.outcomes import Outcomes

_COLUMNS = ["first", "second", "distance", "first_prediction", "second_prediction", "differences"]
_MAX_ROWS = 20_000


def closest_pairs(
    X: Any, points: np.ndarray, outcomes: Outcomes, n_pairs: int, random: np.random.RandomState
) -> pd.DataFrame:
    """Pair rows with their nearest row of another predicted class, and keep the closest pairs.

    A row, or a duplicate of it, is in at most one pair. A large table is searched in a sample.
    """
    rows = np.sort(random.permutation(len(points))[:_MAX_ROWS])
    predicted = outcomes.predicted[rows]
    firsts, seconds = [rows[:0]], [rows[:0]]
    for label in np.unique(predicted)[1:] if n_pairs else ():
        these, lower = rows[predicted == label], rows[predicted < label]
        firsts.append(lower[pairwise_distances_argmin_min(points[these], points[lower])[0]])
        seconds.append(these)
    first, second = np.concatenate(firsts), np.concatenate(seconds)
    distances = np.linalg.norm(points[first] - points[second], axis=1).round(9)

    chosen: list[int] = []
    used: set[bytes] = set()
    for pair in np.argsort(distances, kind="stable"):
        people = {points[first[pair]].tobytes(), points[second[pair]].tobytes()}
        if used.isdisjoint(people):
            used |= people
            chosen.append(pair)
        if len(chosen) == n_pairs:
            break
    first, second = first[chosen], second[chosen]
    index = X.index if isinstance(X, pd.DataFrame) else np.arange(len(points))
    predictions = (outcomes.classes[outcomes.predicted[side]] for side in (first, second))
    differences = [_differences(X, rows) for rows in np.column_stack([first, second])]
    values = list(index[first]), list(index[second]), distances[chosen], *predictions, differences
    return pd.DataFrame(dict(zip(_COLUMNS, values, strict=True)))


def _differences(X: Any, rows: np.ndarray) -> str:
    pair = take_rows(X, rows)
    changes = []
    for position, name in enumerate(column_names(X) or (f"x{j}" for j in range(X.shape[1]))):
        first, second = raw_column(pair, position)
        missing = int(pd.isna(first)) + int(pd.isna(second))
        if missing == 1 or (not missing and first != second):
            changes.append(f"{name}: {_text(first)} -> {_text(second)}")
    return "; ".join(changes)


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value)
