"""Whether a prediction survives a change to columns that should not count."""

from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_sample_weight
from skrank._core.table.containers import as_table, raw_column, with_columns
from skrank._core.table.names import named_columns
from skrank._core.table.values import column_kind, factorize

MAX_COPIES = 10_000
MAX_NUMERIC_VALUES = 100

# One way to set some columns: their positions and the values to give them.
Setting = dict[int, Any]


def consistency_score(estimator: Any, X: Any, vary: Any, *, sample_weight: Any = None) -> float:
    """Return the share of rows whose prediction is the same whatever values some columns take.

    X is copied once for each combination of values, with the columns set to that combination
    in every row. A row is consistent if all its copies get one prediction.

    Parameters
    ----------
    estimator : fitted classifier or Pipeline
    X : DataFrame, array or sparse matrix
        As the estimator takes it. The copies keep its container and dtypes.
    vary : dict, or one column, a list of columns or a callable
        ``{column: values}``. A tuple of columns, with a tuple in each value, moves them
        together, as one-hot columns must: ``{("husband", "wife"): [(1, 0), (0, 1)]}``. Columns
        given without values take those that they have in X; a number with over 100 takes its
        minimum, deciles and maximum. At most 10,000 combinations are allowed.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows in the share.

    Returns
    -------
    float
        From 0 to 1, where 1 means that the columns never change a prediction.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skrank.fairness import consistency_score
    >>> X = pd.DataFrame({"male": [0, 0, 1, 1], "degree": [0, 1, 0, 1]})
    >>> model = DecisionTreeClassifier().fit(X, [0, 0, 0, 1])
    >>> consistency_score(model, X, ["male"])  # Sex decides for the two with a degree.
    0.5
    """
    X = as_table(X)
    weights = check_sample_weight(sample_weight, X.shape[0])
    return float(np.average(consistent_rows(estimator, X, read_vary(vary, X)), weights=weights))


def consistent_rows(estimator: Any, X: Any, choices: list[list[Setting]]) -> np.ndarray:
    """Mark the rows that get one prediction under every combination of one setting per choice."""
    n_copies = prod(map(len, choices))
    if n_copies > MAX_COPIES:
        raise ValueError(
            f"vary makes {n_copies:,} copies of X, over the limit of {MAX_COPIES:,}. "
            "Give fewer columns, or their values as {column: values}."
        )
    if n_copies < 2:
        raise ValueError(
            "vary leaves nothing to compare: its columns take only one value. "
            "Give at least two, as {column: values}."
        )
    first, consistent = None, np.ones(X.shape[0], dtype=bool)
    for settings in product(*choices):
        copy = with_columns(X, {j: value for each in settings for j, value in each.items()})
        predicted = np.asarray(estimator.predict(copy)).reshape(X.shape[0], -1)
        first = predicted if first is None else first
        consistent &= (predicted == first).all(axis=1)
    return consistent


def read_vary(vary: Any, X: Any) -> list[list[Setting]]:
    """Return the settings that each entry of `vary` offers."""
    if not isinstance(vary, Mapping):
        return [observed_settings(X, [j]) for j in named_columns(vary, X, "column to vary")]
    choices = []
    for key, values in vary.items():
        positions = named_columns(key, X, "column to vary").tolist()
        if np.isscalar(values):
            raise ValueError(f"vary[{key!r}] must be a list of values; got {values!r}.")
        rows = [tuple(row) if isinstance(key, tuple) else (row,) for row in values]
        if any(len(row) != len(positions) for row in rows):
            raise ValueError(f"Each value of vary[{key!r}] must have {len(positions)} entries.")
        for place, position in enumerate(positions):
            _check_values(X, position, [row[place] for row in rows], key)
        choices.append([dict(zip(positions, row, strict=True)) for row in dict.fromkeys(rows)])
    return choices


def observed_settings(
    X: Any, positions: list[int], max_numeric: int = MAX_NUMERIC_VALUES
) -> list[Setting]:
    """One setting per value of the first column; the others are as in a row of that value."""
    columns = [raw_column(X, position) for position in positions]
    codes, levels = factorize(columns[0], positions[0])
    found, rows = np.unique(codes, return_index=True)
    rows = rows[found >= 0]
    if len(levels) > max_numeric and column_kind(columns[0], positions[0]) != "category":
        deciles = np.quantile(codes[codes >= 0], np.linspace(0, 1, 11), method="nearest")
        rows = rows[np.unique(deciles)]
    return [{j: values[row] for j, values in zip(positions, columns, strict=True)} for row in rows]


def _check_values(X: Any, position: int, values: list[Any], key: Any) -> None:
    """A misspelt level would be unseen, and so would pass for consistent."""
    column = raw_column(X, position)
    kind = column_kind(column, key)
    if kind == "number" and any(isinstance(value, str) for value in values):
        raise ValueError(f"Column {key!r} holds numbers, but vary gives it {values}.")
    if kind != "category":
        return
    levels = factorize(column, key)[1].tolist()
    spellings = {str(level).strip().lower() for level in levels}
    unseen = [value for value in values if not pd.isna(value) and value not in levels]
    misspelt = [value for value in unseen if str(value).strip().lower() in spellings]
    if misspelt or (unseen and len(unseen) == len(values)):
        raise ValueError(
            f"{(misspelt or unseen)[0]!r} is not a value of column {key!r}, "
            f"whose values include {levels[:20]}."
        )
