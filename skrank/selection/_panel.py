"""Panels: features chosen for what they add to one another."""

from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_count
from skrank.selection._markers import MarkerSelector
from skrank.selection._search.forward import select_forward
from skrank.selection._statistics.rank_tests import rank_tests
from skrank.selection._statistics.target import Target

N_CANDIDATES = 1000
MAX_INCLUDED = 4000


class PanelSelector(MarkerSelector):
    """Select exactly N features that together tell the classes apart.

    Scoring features one by one picks many that say the same thing. This takes RankCorr's first
    1,000 and repeatedly adds the one that does most for the pairs of classes still confused.
    A smaller panel is the start of a larger one, so after `fit`, ``set_params`` can change the
    size at no cost.

    Parameters
    ----------
    n_features_to_select : int, default=50
        The size of the panel.
    include : names, positions or a mask, optional
        Features that start the panel, and count towards its size. The rest complement them.
    exclude, direction, target_type, n_jobs, verbose
        As in :class:`RankCorrSelector`.

    Attributes
    ----------
    classes_, target_type_, scores_, ranking_, rank_tests_
        As in :class:`RankCorrSelector`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skrank import PanelSelector
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> PanelSelector(3, include="alcohol").fit(X, y).panel_table()["feature"].tolist()
    ['alcohol', 'flavanoids', 'color_intensity']
    """

    def __init__(
        self,
        n_features_to_select: int = 50,
        *,
        direction: str = "both",
        include: Any = None,
        exclude: Any = None,
        target_type: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.direction = direction
        self.include = include
        self.exclude = exclude
        self.target_type = target_type
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def class_gains_(self) -> np.ndarray:
        """How much each feature, in the order chosen, lowered each class's error."""
        return -np.diff(self._class_errors[self._steps()], axis=0)

    def panel_table(self) -> pd.DataFrame:
        """Report what each feature added, in the order chosen.

        Returns
        -------
        DataFrame
            ``rank``, ``feature``, ``gain``, ``error`` (the share of the differences between
            classes that the panel so far leaves unexplained) and ``classes`` (those that gained
            at least half as much as the one that gained most, in that order).
        """
        errors, gains = self._errors[self._steps()], self.class_gains_
        helped = [
            self.classes_[np.argsort(-row, kind="stable")[: np.sum(row > row.max() / 2)]].tolist()
            for row in gains
        ]
        return pd.DataFrame(
            {
                "rank": np.arange(1, len(errors)),
                "feature": self._names()[np.argsort(self.ranking_)[: len(gains)]],
                "gain": -np.diff(errors),
                "error": errors[1:],
                "classes": helped,
            }
        )

    def _steps(self) -> np.ndarray:
        """Index the errors from the empty panel on. Features past the candidates add nothing."""
        return np.minimum(np.arange(self.get_support().sum() + 1), len(self._errors) - 1)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.n_features_to_select, "n_features_to_select")

    def _order_features(self, X: Any, target: Target) -> np.ndarray:
        n_forced = len(self._included)
        if n_forced > MAX_INCLUDED:
            raise ValueError(f"include names {n_forced:,} features; the limit is {MAX_INCLUDED:,}.")
        self._tests = rank_tests(X, target, self.n_jobs, self.verbose)
        self.scores_ = self._tests.correlation
        entries, order = self._path_order()
        n_scored = int(np.isfinite(entries[order[n_forced:]]).sum())
        first = order[: n_forced + min(N_CANDIDATES, n_scored) or 1]
        steps = select_forward(X, target, first, self.scores_[:, first], n_forced, self.n_jobs)
        self._errors, self._class_errors = steps.errors, steps.class_errors
        return np.concatenate([steps.order, order[len(first) :]])
