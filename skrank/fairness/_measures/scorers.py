"""Scorers of fairness, for a parameter search."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skrank._core.checks import check_choice, check_count, check_row_order
from skrank._core.scorer import Scorer
from skrank._saved.state import Saved
from skrank.fairness._attributes.groups import column_groups, intersect
from skrank.fairness._measures.consistency import consistency_score
from skrank.fairness._measures.gaps import gaps_between
from skrank.fairness._measures.outcomes import LEAST_LEAD, Outcomes, read_outcomes

_FEW_ROWS = 50  # In fewer, a good model too can happen to do no better than chance.


def make_gap_scorer(
    protected: Any,
    *,
    statistic: str = "max",
    bins: Mapping[Any, Any] | None = None,
    min_count: int = 1,
) -> Callable[..., float]:
    """Make a scorer that returns minus the gap of :func:`group_gaps`, so that higher is fairer.

    Parameters
    ----------
    protected : str, int, list or callable
        Columns of the X that is scored, before any step of a Pipeline. Several give their
        intersections.
    statistic : {"max", "rms"}, default="max"
        How the classes' gaps are combined.
    bins : dict, default=None
        Cut points for columns, such as ``{"age": [25]}``, or None to group one by its values.
        Others are cut at their quartiles if they are continuous.
    min_count : int, default=1
        A rate that rests on fewer rows of a fold is left out of the gap, with a warning.

    Returns
    -------
    scorer : callable
        For ``scoring`` in GridSearchCV or ``cross_validate``. It takes their ``sample_weight``,
        and has ``set_score_request``. A model that is no better than chance scores NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skrank.fairness import make_gap_scorer
    >>> X = pd.DataFrame({"male": [0, 0, 1, 1], "degree": [0, 1, 0, 1]})
    >>> model = DecisionTreeClassifier().fit(X, [0, 0, 0, 1])
    >>> make_gap_scorer("male")(model, X, [0, 1, 0, 1])
    -1.0
    """
    check_choice(statistic, "statistic", ("max", "rms"))
    check_count(min_count, "min_count")
    return _GapScorer(protected, statistic, bins, min_count)


def make_consistency_scorer(vary: Any) -> Callable[..., float]:
    """Make a scorer that returns :func:`consistency_score`.

    Parameters
    ----------
    vary : dict or list
        ``{column: values}`` or a list of columns, as for :func:`consistency_score`.

    Returns
    -------
    scorer : callable
        As from :func:`make_gap_scorer`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skrank.fairness import make_consistency_scorer
    >>> X = pd.DataFrame({"male": [0, 0, 1, 1], "degree": [0, 1, 0, 1]})
    >>> model = DecisionTreeClassifier().fit(X, [0, 0, 0, 1])
    >>> make_consistency_scorer({"male": [0, 1]})(model, X)
    0.5
    """
    return _ConsistencyScorer(vary)


def _is_useless(outcomes: Outcomes) -> bool:
    """Warn of a model that looks fair only because it says nothing."""
    is_near_chance = (
        len(outcomes.truth) >= _FEW_ROWS and outcomes.lead_over_chance()[0] < LEAST_LEAD
    )
    if outcomes.is_constant or is_near_chance:
        warnings.warn(
            "The model is no better than chance on these rows, so its fairness is undefined.",
            UndefinedMetricWarning,
            stacklevel=3,
        )
    return outcomes.is_constant or is_near_chance


@dataclass(frozen=True, eq=False)
class _GapScorer(Scorer, Saved):
    protected: Any
    statistic: str
    bins: Mapping[Any, Any] | None
    min_count: int

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        groups = intersect(column_groups(X, self.protected, self.bins))
        outcomes = read_outcomes(y, estimator.predict(X))
        if _is_useless(outcomes):
            return np.nan
        result = gaps_between(groups, outcomes, sample_weight, self.min_count)
        if undefined := result.undefined:
            warnings.warn(
                f"The gap leaves out {len(undefined)} undefined rate(s): group "
                f"{undefined[0][0]!r} has too few rows of class {undefined[0][1]!r}. "
                "Merge small groups, or cut a numeric column with bins.",
                UndefinedMetricWarning,
                stacklevel=2,
            )
        return 0.0 - getattr(result, self.statistic)


@dataclass(frozen=True, eq=False)
class _ConsistencyScorer(Scorer, Saved):
    vary: Any

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        check_row_order(X=X, y=y)
        score = consistency_score(estimator, X, self.vary, sample_weight=sample_weight)
        is_judged = y is not None and hasattr(estimator, "classes_")
        return (
            np.nan if is_judged and _is_useless(read_outcomes(y, estimator.predict(X))) else score
        )
