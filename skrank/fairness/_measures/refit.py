"""The rule that chooses among the candidates of a parameter search."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.checks import check_number
from skrank._saved.state import Saved
from skrank.fairness._measures.outcomes import LEAST_LEAD

_STEADY = 0.003  # A constant model scores the same in every stratified fold, but for rounding.


def most_accurate_within(
    *,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    score: str = "accuracy",
) -> Callable[[Mapping[str, Any]], int]:
    """Make a ``refit`` rule that takes the most accurate candidate within fairness limits.

    If no candidate is within them, it takes the one that comes closest, and warns. It passes
    over a model that is no better than chance, however fair that looks.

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
    """Read one scorer's means from ``cv_results_``, over the folds that have one if most do.

    A weak model, or a rare class, leaves the odd fold undefined.
    """
    if f"mean_test_{name}" not in cv_results:
        known = [key[len("mean_test_") :] for key in cv_results if key.startswith("mean_test_")]
        raise ValueError(f"The search has no scorer named {name!r}; its scorers are {known}.")
    means = np.asarray(cv_results[f"mean_test_{name}"], dtype=np.float64)
    keys = [key for key in cv_results if re.fullmatch(rf"split\d+_test_{re.escape(name)}", key)]
    folds = np.array([cv_results[key] for key in keys], dtype=np.float64).reshape(-1, len(means))
    n_defined = np.isfinite(folds).sum(axis=0)
    can_mend = np.isnan(means) & (3 * n_defined >= max(2 * len(folds), 1))
    return np.where(can_mend, np.nansum(folds, axis=0) / np.maximum(n_defined, 1), means)


@dataclass(frozen=True, eq=False)
class _MostAccurateWithin(Saved):
    score: str
    at_most: dict[str, float]
    at_least: dict[str, float]

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        scores = search_scores(cv_results, self.score)
        # A candidate whose fit failed in some fold has no score of its own there.
        scores[np.isnan(cv_results[f"mean_test_{self.score}"])] = np.nan
        misses = [np.abs(search_scores(cv_results, k)) - top for k, top in self.at_most.items()]
        misses += [floor - search_scores(cv_results, k) for k, floor in self.at_least.items()]
        miss = np.where(np.isnan(scores), np.nan, np.maximum(np.max(misses, axis=0), 0))
        miss[self._say_nothing(cv_results, scores)] = np.nan
        if np.isnan(miss).all():
            raise ValueError(
                "Every candidate has an undefined score, as a model does that is no better than "
                "chance, so none can be chosen."
            )
        best = int(np.lexsort((-scores, miss))[0])  # NaN sorts last.
        if miss[best] > 0:
            warnings.warn(
                "No candidate is within the fairness limits. Taking the closest, which misses "
                f"by {miss[best]:.3g}.",
                stacklevel=2,
            )
        return best

    def _say_nothing(self, cv_results: Mapping[str, Any], scores: np.ndarray) -> np.ndarray:
        """Our scorers give such a model NaN. Under others, one with no gap at all shows chance."""
        has_no_gap = np.any([search_scores(cv_results, k) == 0 for k in self.at_most], axis=0)
        spread = np.asarray(cv_results.get(f"std_test_{self.score}", 0))
        has_no_gap = has_no_gap & (spread < _STEADY)
        chance = np.fmin.reduce(np.where(has_no_gap, scores, np.nan))
        return (scores <= chance + LEAST_LEAD / 10) & (chance < np.fmax.reduce(scores) - LEAST_LEAD)
