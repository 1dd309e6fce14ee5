"""Scorers of fairness, for a parameter search."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skrank._core.checks import check_choice, check_count, check_number, check_row_order
from skrank._core.scorer import Scorer
from skrank._saved.state import Saved
from skrank.fairness._attributes.groups import column_groups, intersect
from skrank.fairness._measures.consistency import consistency_score
from skrank.fairness._measures.gaps import STATISTICS, GroupGaps, field_of, gaps_between
from skrank.fairness._measures.outcomes import (
    LEAST_LEAD,
    TARGET_TYPES,
    Amounts,
    Outcomes,
    pos_label_of,
    read_outcomes,
    target_type_of,
)

_FEW_ROWS = 50  # In fewer, a good model too can happen to do no better than chance.


def make_gap_scorer(
    protected: Any,
    *,
    statistic: str = "max",
    bins: Mapping[Any, Any] | None = None,
    min_count: int = 1,
    pos_label: Any = None,
    target_type: str = "auto",
) -> Callable[..., float]:
    """Make a scorer that returns minus a gap of :func:`group_gaps`, or the impact ratio.

    Either way, higher is fairer.

    Parameters
    ----------
    protected : str, int, list or callable
        Columns of the X that is scored, before any step of a Pipeline. Several give their
        intersections.
    statistic : str, default="max"
        "equalized_odds" or "max", "rms", "equal_opportunity", "demographic_parity" or
        "selection_gap", or "impact_ratio". For a regressor, the default and "demographic_parity"
        are the gap in mean prediction, in the target's units.
    bins : dict, default=None
        Cut points for columns, such as ``{"age": [25]}``, or None to group one by its values.
        Others are cut at their quartiles if they are continuous.
    min_count : int, default=1
        A rate that rests on fewer rows of a fold is left out of the gap, with a warning.
    pos_label : label, default=None
        The favourable class. By default the model's own `pos_label`, or as for :func:`group_gaps`.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        "auto" goes by whether the estimator is a classifier or a regressor.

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
    check_choice(statistic, "statistic", STATISTICS)
    check_choice(target_type, "target_type", TARGET_TYPES)
    check_count(min_count, "min_count")
    return _GapScorer(protected, statistic, bins, min_count, pos_label, target_type)


def make_consistency_scorer(vary: Any, *, tolerance: float = 0.0) -> Callable[..., float]:
    """Make a scorer that returns :func:`consistency_score`.

    Parameters
    ----------
    vary : dict or list
        ``{column: values}`` or a list of columns, as for :func:`consistency_score`.
    tolerance : float, default=0
        How far a regressor's predictions may differ and still count as the same.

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
    check_number(tolerance, "tolerance", 0)
    return _ConsistencyScorer(vary, tolerance)


def _is_useless(outcomes: Outcomes | Amounts) -> bool:
    """Warn of a model that looks fair only because it says nothing."""
    lead, error = outcomes.lead_over_chance()
    is_near_chance = len(outcomes.truth) >= _FEW_ROWS and lead < max(LEAST_LEAD, error)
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
    pos_label: Any = None
    target_type: str = "auto"

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        groups = intersect(column_groups(X, self.protected, self.bins))
        kind = target_type_of(estimator, self.target_type)
        pos_label = pos_label_of(estimator, self.pos_label)
        outcomes = read_outcomes(y, estimator.predict(X), pos_label, kind, sample_weight)
        field = field_of(self.statistic, isinstance(outcomes, Amounts))
        if _is_useless(outcomes):
            return np.nan
        result = gaps_between(groups, outcomes, self.min_count)
        if left_out := self._left_out(result, field):
            warnings.warn(
                f"The gap leaves out {len(left_out)} undefined rate(s): group {left_out[0]}. "
                "Merge small groups, or cut a numeric column with bins.",
                UndefinedMetricWarning,
                stacklevel=2,
            )
        return result.impact_ratio if field == "impact_ratio" else 0.0 - getattr(result, field)

    def _left_out(self, result: GroupGaps, field: str) -> list[str]:
        """Name the undefined rates among those that `field` compares."""
        if result.target_type == "continuous" or field in ("selection_gap", "impact_ratio"):
            table = result.by_group
            is_small = (table["count"] < self.min_count) | table.iloc[:, 1].isna()
            return [f"{group!r} has too few rows" for group in table.index[is_small]]
        only = result.positive_label if field == "equal_opportunity" else None
        return [
            f"{group!r} has too few rows of class {label!r}"
            for group, label in result.undefined
            if only is None or label == only
        ]


@dataclass(frozen=True, eq=False)
class _ConsistencyScorer(Scorer, Saved):
    vary: Any
    tolerance: float = 0.0

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        check_row_order(X=X, y=y)
        score = consistency_score(
            estimator, X, self.vary, sample_weight=sample_weight, tolerance=self.tolerance
        )
        kind = target_type_of(estimator)
        if y is None or kind == "auto":
            return score
        outcomes = read_outcomes(y, estimator.predict(X), None, kind, sample_weight)
        return np.nan if _is_useless(outcomes) else score
