"""Whether a prediction survives a change to columns that should not count."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_number, check_row_order, check_sample_weight
from skrank._core.table.bins import has_many_values
from skrank._core.table.containers import as_table, raw_column, with_columns
from skrank._core.table.labels import joint_codes
from skrank._core.table.names import named_columns
from skrank._core.table.values import as_numbers, column_kind, factorize, with_distinct_values
from skrank.fairness._measures.outcomes import has_fractions, target_type_of

MAX_COPIES = 10_000
_ROUNDING = 8  # Units in the last place, of the largest prediction.

# One way to set some columns: their positions and the values to give them.
Setting = dict[int, Any]


def consistency_score(
    estimator: Any, X: Any, vary: Any, *, sample_weight: Any = None, tolerance: float = 0.0
) -> float:
    """Return the share of rows whose prediction is the same whatever values some columns take.

    X is copied once for each combination of values, with the columns set to that combination
    in every row. A row is consistent if all its copies get one prediction.

    Parameters
    ----------
    estimator : fitted classifier, regressor or Pipeline
    X : DataFrame, array or sparse matrix
        As the estimator takes it. The copies keep its container and dtypes.
    vary : dict, or one column, a list of columns or a callable
        ``{column: values}``. A tuple of columns, with a tuple in each value, moves them
        together, as one-hot columns must: ``{("husband", "wife"): [(1, 0), (0, 1)]}``. Columns
        given without values take those that they have in X; a continuous one takes its
        minimum, deciles and maximum. At most 10,000 combinations are allowed.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows in the share.
    tolerance : float, default=0
        How far a regressor's predictions for a row may differ, in the target's units, and still
        count as one. Rounding error is always allowed.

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
    check_row_order(X=X, sample_weight=sample_weight)
    X = as_table(X)
    weights = check_sample_weight(sample_weight, X.shape[0])
    check_tolerance(tolerance, target_type_of(estimator))
    shifts = prediction_shifts(estimator.predict, X, read_vary(vary, X))
    return float(np.average(shifts <= tolerance, weights=weights))


def check_tolerance(tolerance: Any, target_type: str) -> None:
    check_number(tolerance, "tolerance", 0)
    if tolerance and target_type == "classes":
        raise ValueError("tolerance is for a regressor: classes are the same or not. Omit it.")


def prediction_shifts(
    predict: Callable[[Any], Any], X: Any, choices: list[list[Setting]]
) -> np.ndarray:
    """Return the range of each row's predictions, over the combinations of one setting per choice.

    Labels that are not numbers are 0 apart if they are equal, and otherwise infinitely far.
    """
    n_copies = prod(map(len, choices))
    _check_copies(n_copies)
    if n_copies < 2:
        raise ValueError(
            "vary leaves nothing to compare: its columns take only one value. "
            "Give at least two, as {column: values}."
        )
    copies = (
        with_columns(X, {j: value for each in settings for j, value in each.items()})
        for settings in product(*choices)
    )
    predictions = (np.asarray(predict(copy)).reshape(X.shape[0], -1) for copy in copies)
    low = high = next(predictions)
    if low.dtype.kind not in "iuf":
        is_changed = reduce(np.logical_or, ((each != low).any(axis=1) for each in predictions))
        return np.where(is_changed, np.inf, 0.0)
    for each in predictions:
        low, high = np.minimum(low, each), np.maximum(high, each)
    shifts = (high - low).max(axis=1).astype(np.float64)
    if has_fractions(high):  # Whole numbers may be labels.
        shifts[shifts <= _ROUNDING * np.spacing(np.abs(high).max())] = 0.0
    return shifts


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


def observed_settings(X: Any, leaders: list[int], followers: Sequence[int] = ()) -> list[Setting]:
    """One setting per value of the `leaders` together, with the `followers` as usual there.

    A continuous column takes only its minimum, deciles and maximum.
    """
    columns = {j: raw_column(X, j) for j in (*leaders, *followers)}
    first = with_distinct_values(columns[leaders[0]], leaders[0])
    kind = column_kind(first, leaders[0])
    own = factorize(first if kind == "category" else as_numbers(first, kind, leaders[0]), 0)[0]
    members = [own, *(factorize(columns[j], j)[0] for j in leaders[1:])]
    codes = joint_codes([each + 1 for each in members])
    is_valid = own >= 0
    if len(leaders) > 1:  # A row that is set in two columns of a one-hot block is a typo.
        is_valid &= sum(each == 1 for each in members) <= 1
    counts = np.bincount(codes[is_valid])
    levels = np.flatnonzero(counts)
    if kind != "category" and len(leaders) == 1 and has_many_values(counts[levels]):
        levels = np.unique(np.quantile(codes[is_valid], np.linspace(0, 1, 11), method="nearest"))
    _check_copies(len(levels))
    settings = []
    for level in levels:
        rows = np.flatnonzero(codes == level)
        settings.append({j: _usual(values[rows]) for j, values in columns.items()})
    return settings


def _usual(values: Any) -> Any:
    """Return the commonest value, which is a missing one only if nearly all are."""
    codes = pd.factorize(values)[0]
    counts = np.bincount(codes + 1) * np.append(0.1, np.ones(codes.max() + 1))
    return values[np.argmax(codes == counts.argmax() - 1)]


def _check_copies(n_copies: int) -> None:
    if n_copies > MAX_COPIES:
        raise ValueError(
            f"vary makes {n_copies:,} copies of X, over the limit of {MAX_COPIES:,}. "
            "Give fewer columns, or their values as {column: values}."
        )


def _check_values(X: Any, position: int, values: list[Any], key: Any) -> None:
    """A misspelt level would be unseen, and so would pass for consistent."""
    column = raw_column(X, position)
    kind = column_kind(column, key)
    if column.dtype.kind in "biuf" and any(isinstance(value, str) for value in values):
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
