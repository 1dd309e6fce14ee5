"""Fairness in a parameter search: scorers, and a rule that chooses among the candidates."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skrank._core.checks import check_choice, check_count, check_number
from skrank.fairness._consistency import consistency_score
from skrank.fairness._gaps import gaps_between, read_outcomes
from skrank.fairness._groups import check_row_order, column_groups, intersect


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
        Cut points for numeric protected columns, such as ``{"age": [25]}``.
    min_count : int, default=1
        A rate that rests on fewer rows of a fold is left out of the gap, with a warning.

    Returns
    -------
    scorer : callable
        For ``scoring`` in GridSearchCV or ``cross_validate``. It needs no metadata routing.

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
        For ``scoring`` in GridSearchCV or ``cross_validate``.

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


def most_accurate_within(
    *,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    score: str = "accuracy",
) -> Callable[[Mapping[str, Any]], int]:
    """Make a ``refit`` rule that takes the most accurate candidate within fairness limits.

    If no candidate is within them, it takes the one that comes closest, and warns.

    Parameters
    ----------
    at_most : dict, default=None
        Limits on gaps, by their keys in ``scoring``: ``{"gap": 0.05}``. Give the gap itself,
        although its scorer returns minus the gap.
    at_least : dict, default=None
        Floors on scores: ``{"consistency": 0.95}``.
    score : str, default="accuracy"
        The key in ``scoring`` to maximise.

    Returns
    -------
    rule : callable
        For ``refit`` in GridSearchCV or RandomizedSearchCV.

    Examples
    --------
    >>> from skrank.fairness import most_accurate_within
    >>> results = {"mean_test_accuracy": [0.9, 0.8, 0.7], "mean_test_gap": [-0.2, -0.04, -0.01]}
    >>> most_accurate_within(at_most={"gap": 0.05})(results)
    1
    """
    for name, limit in (at_most or {}).items():
        check_number(limit, f"at_most[{name!r}]", 0)
    for name, floor in (at_least or {}).items():
        check_number(floor, f"at_least[{name!r}]")
    if not at_most and not at_least:
        raise ValueError('Give a limit, such as at_most={"gap": 0.05}.')
    return _MostAccurateWithin(score, dict(at_most or {}), dict(at_least or {}))


def search_scores(cv_results: Mapping[str, Any], name: str) -> np.ndarray:
    """Read one scorer's column from ``cv_results_``."""
    if f"mean_test_{name}" not in cv_results:
        known = [key[len("mean_test_") :] for key in cv_results if key.startswith("mean_test_")]
        raise ValueError(f"The search has no scorer named {name!r}; its scorers are {known}.")
    return np.asarray(cv_results[f"mean_test_{name}"], dtype=np.float64)


class _Scorer:
    def _accept_sample_weight(self) -> bool:
        # A search with several scorers asks each of them this when fit gets weights.
        return True


@dataclass(frozen=True, eq=False)
class _GapScorer(_Scorer):
    protected: Any
    statistic: str
    bins: Mapping[Any, Any] | None
    min_count: int

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_row_order(X=X, y=y)
        groups = intersect(column_groups(X, self.protected, self.bins))
        outcomes = read_outcomes(y, estimator.predict(X))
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
class _ConsistencyScorer(_Scorer):
    vary: Any

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        return consistency_score(estimator, X, self.vary, sample_weight=sample_weight)


@dataclass(frozen=True, eq=False)
class _MostAccurateWithin:
    score: str
    at_most: dict[str, float]
    at_least: dict[str, float]

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        scores = search_scores(cv_results, self.score)
        misses = [np.abs(search_scores(cv_results, k)) - top for k, top in self.at_most.items()]
        misses += [floor - search_scores(cv_results, k) for k, floor in self.at_least.items()]
        miss = np.where(np.isnan(scores), np.nan, np.maximum(np.max(misses, axis=0), 0))
        if np.isnan(miss).all():
            raise ValueError("Every candidate has an undefined score, so none can be chosen.")
        best = int(np.lexsort((-scores, miss))[0])  # NaN sorts last.
        if miss[best] > 0:
            warnings.warn(
                "No candidate is within the fairness limits. Taking the closest, which misses "
                f"by {miss[best]:.3g}.",
                stacklevel=2,
            )
        return best
