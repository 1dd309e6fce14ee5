"""What the three selectors share: input, constraints, markers and the table of tests."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_choice, check_count, check_number
from skrank._core.columns import resolve_columns
from skrank._core.matrix import has_repeated_names, is_lazy, map_rows, no_rows, validate_matrix
from skrank._core.row_blocks import check_indices
from skrank._core.threads import thread_count
from skrank.selection._path import entry_points, separating_vector, strengths_of
from skrank.selection._rank_tests import RankTests
from skrank.selection._target import TARGET_TYPES, Target, read_target


class MarkerSelector(SelectorMixin, BaseEstimator):
    """A selector that orders all features in `fit`, and reads its size only when it is used."""

    n_features_to_select: Any
    direction: str
    include: Any
    exclude: Any
    target_type: str
    n_jobs: int | None
    verbose: bool
    scores_: np.ndarray
    _tests: RankTests | None

    def fit(self, X: Any, y: Any, batch: Any = None) -> Self:
        """Score and order the features.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask array or backed AnnData matrix
            Rows by features. NaN is allowed: a feature is scored on the rows that have it.
        y : array-like of shape (n_samples,)
            Classes, or a continuous target.
        batch : array-like of shape (n_samples,), optional
            Rows are compared only with others of their batch.
        """
        self._check_parameters()
        X = validate_matrix(self, X, reset=True)
        target = read_target(y, batch, self.target_type, X.shape)
        self._read_constraints()
        self.classes_ = target.classes
        self.ranking_ = np.empty(X.shape[1], np.intp)
        self.ranking_[self._order_features(X, target)] = np.arange(1, X.shape[1] + 1)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. Data on disk or on a cluster gives a lazy Dask array."""
        is_anndata = hasattr(type(X), "obs_names")  # Refused below, with the remedy.
        if not (is_lazy(X) or sparse.issparse(X) or has_repeated_names(X) or is_anndata):
            return super().transform(X)
        columns = self.get_support(indices=True)
        X = validate_matrix(self, X, reset=False)
        if is_lazy(X):
            return map_rows(X, lambda rows: _take(rows, columns, 1), no_rows(X)[:, columns])
        return _take(X, columns, self.n_jobs)

    @property
    def markers_(self) -> dict[Any, list[Any]]:
        """For each class, the selected features that are higher in it, best first."""
        selected, names = self.get_support(indices=True), self._names()
        markers = {}
        for label, scores in zip(self.classes_.tolist(), self.scores_[:, selected], strict=True):
            best = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]
            markers[label] = names[selected[best]].tolist()
        return markers

    def marker_table(
        self, *, log_base: float | None = None, all_features: bool = False
    ) -> pd.DataFrame:
        """Tabulate each selected feature against each class, strongest first within the class.

        Parameters
        ----------
        log_base : float, optional
            If X held log(1 + x), its base, such as ``numpy.e``. Fold changes are then taken on
            the scale of x, as in scanpy. By default they compare the means of X as it was given.
        all_features : bool, default=False
            Include the features that were not selected, and both directions.

        Returns
        -------
        DataFrame
            ``class``, ``feature``, ``direction``, ``score``, ``p_value`` (Wilcoxon's, two-sided
            and corrected for ties), ``p_adjusted`` (Benjamini-Hochberg, over all features),
            ``auc``, ``log2_fold_change``, ``share_expressing`` and ``share_expressing_rest``.
        """
        features = np.flatnonzero(self.get_support() | all_features)
        if self._tests is None:
            raise ValueError("marker_table needs the rank tests. Fit with wilcoxon=True.")
        if log_base is not None:
            check_number(log_base, "log_base", 1, closed="neither")
        columns = features[np.argsort(-np.abs(self.scores_[:, features]), axis=1, kind="stable")]
        cells = np.repeat(np.arange(len(columns)), len(features)), columns.ravel()
        scores = self.scores_[cells]
        p_values, adjusted = self._tests.p_values()
        table = pd.DataFrame(
            {
                "class": self.classes_[cells[0]],
                "feature": self._names()[cells[1]],
                "direction": np.array(["down", "none", "up"])[np.sign(scores).astype(int) + 1],
                "score": scores,
                "p_value": p_values[cells],
                "p_adjusted": adjusted[cells],
                "auc": self._tests.auc[cells],
                "log2_fold_change": self._tests.log2_fold_changes(log_base)[cells],
                "share_expressing": self._tests.share[cells],
                "share_expressing_rest": self._tests.share_rest[cells],
            }
        )
        if self._up_only and not all_features:
            return table[scores > 0].reset_index(drop=True)
        return table

    @abstractmethod
    def _order_features(self, X: Any, target: Target) -> np.ndarray:
        """Set `scores_` and `_tests`, and return every feature, best first."""

    def _n_selected(self) -> int:
        check_count(self.n_features_to_select, "n_features_to_select")
        if self.n_features_to_select < len(self._included):
            raise ValueError(
                f"include names {len(self._included)} features, but n_features_to_select is "
                f"{self.n_features_to_select}, which counts them too. Raise it or include fewer."
            )
        return min(self.n_features_to_select, int(self._allowed.sum()))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "scores_")
        return self.ranking_ <= self._n_selected()

    def _check_parameters(self) -> None:
        check_choice(self.direction, "direction", ("both", "up"))
        check_choice(self.target_type, "target_type", TARGET_TYPES)
        thread_count(self.n_jobs)

    def _read_constraints(self) -> None:
        names, n_features = getattr(self, "feature_names_in_", None), self.n_features_in_
        self._up_only = self.direction == "up"
        self._included = resolve_columns(self.include, names, n_features, "included feature")
        self._allowed = np.ones(n_features, dtype=bool)
        self._allowed[resolve_columns(self.exclude, names, n_features, "excluded feature")] = False
        if not self._allowed[self._included].all():
            both = self._names()[self._included[~self._allowed[self._included]]].tolist()
            raise ValueError(f"{both} are in both include and exclude. Keep each in one of them.")
        if not self._allowed.any():
            raise ValueError("exclude bans every feature. Leave at least one.")
        if self.n_features_to_select is not None:
            MarkerSelector._n_selected(self)  # A bad size should fail before the work.

    def _path_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's entry point, and the order: included first, excluded last."""
        entries, order = entry_points(self.scores_, self._up_only, self._allowed, self.n_jobs)
        free = self._allowed.copy()
        free[self._included] = False
        banned = np.flatnonzero(~self._allowed)
        return entries, np.concatenate([self._included, order[free[order]], banned])

    def _names(self) -> np.ndarray:
        return getattr(self, "feature_names_in_", np.arange(self.n_features_in_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class ThresholdSelector(MarkerSelector):
    """A selector that takes the union of the classes' soft-thresholded scores."""

    sparsity: float

    @property
    def coef_(self) -> np.ndarray:
        """The separating vector ω of each class, as classes × features.

        With `n_features_to_select`, it is taken at the sparsity where one more would be selected.
        """
        selected = self.get_support()
        strengths, sparsity = strengths_of(self.scores_, self._up_only, selected), self.sparsity
        if self.n_features_to_select is not None:
            # Every class's second feature enters just past 1, so a size can fall among them.
            sparsity = max(self._entries[~selected].min(initial=len(selected)), 1.001)
        return np.sign(self.scores_) * [separating_vector(row, sparsity) for row in strengths]

    @abstractmethod
    def _score_features(self, X: Any, target: Target) -> None:
        """Set `scores_` and `_tests`."""

    def _order_features(self, X: Any, target: Target) -> np.ndarray:
        self._score_features(X, target)
        self._entries, order = self._path_order()
        return order

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.sparsity, "sparsity", 0, closed="neither")

    def _n_selected(self) -> int:
        if self.n_features_to_select is not None:
            return super()._n_selected()
        self._check_parameters()
        entered = self._entries < self.sparsity
        entered[self._included] = True
        return int(entered.sum())


def _take(rows: Any, columns: np.ndarray, n_jobs: int | None) -> Any:
    if sparse.issparse(rows):
        check_indices(rows, n_jobs)
    return rows[:, columns]
