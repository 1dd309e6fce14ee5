"""What the three selectors share: scores against classes, markers and the table of tests."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from skrank._core.checks import check_choice, check_number, check_row_order
from skrank._core.matrix.precision import keep_distinct
from skrank._core.matrix.validation import validate_matrix
from skrank._core.threads import thread_count
from skrank.selection._ordered import OrderedSelector
from skrank.selection._search.path import entry_points
from skrank.selection._statistics.rank_tests import PendingTests, RankTests, class_runs, p_values
from skrank.selection._statistics.target import TARGET_TYPES, Target, read_target

_TEST_COLUMNS = (
    *("p_value", "p_adjusted", "auc", "log2_fold_change"),
    *("share_expressing", "share_expressing_rest"),
)


class MarkerSelector(OrderedSelector):
    """A selector that scores every feature against every class."""

    direction: str
    target_type: str
    verbose: bool
    scores_: np.ndarray
    _tests: RankTests | PendingTests | None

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
        check_row_order(X=X, y=y, batch=batch)
        X = self._exact(X, validate_matrix(self, X, reset=True))
        target = read_target(y, batch, self.target_type, X.shape)
        self._read_constraints()
        self.classes_, self._up_only = target.classes, self.direction == "up"
        self.target_type_ = "continuous" if target.is_continuous else "classes"
        self._store_order(self._order_features(X, target))
        return self

    @property
    def rank_tests_(self) -> RankTests | None:
        """The arrays behind `marker_table`."""
        tests = self._tests
        return None if tests is None else tests.take()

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
        self,
        *,
        log_base: float | None = None,
        all_features: bool = False,
        tie_correct: bool | None = None,
    ) -> pd.DataFrame:
        """Tabulate each selected feature against each class, strongest first within the class.

        Parameters
        ----------
        log_base : float, optional
            If X held log(1 + x), its base, such as ``numpy.e``. Fold changes are then taken on
            the scale of x, as in scanpy. By default they compare the means of X as it was given.
        all_features : bool, default=False
            Include the features that were not selected, and both directions.
        tie_correct : bool, optional
            By default p-values are calibrated, so that they hold for small classes and rare
            features too. True and False give the normal approximation, with and without its
            correction for ties.

        Returns
        -------
        DataFrame
            ``class``, ``feature``, ``direction``, ``score``, ``p_value`` (Wilcoxon's,
            two-sided), ``p_adjusted`` (Benjamini-Hochberg, over all features), ``auc``,
            ``log2_fold_change``, ``share_expressing`` and ``share_expressing_rest``.
        """
        features = np.flatnonzero(self.get_support() | all_features)
        if self._tests is None:
            raise ValueError("marker_table needs the rank tests. Fit with wilcoxon=True.")
        check_choice(tie_correct, "tie_correct", (None, True, False))
        if log_base is not None:
            check_number(log_base, "log_base", 1, closed="neither")
        columns = features[np.argsort(-np.abs(self.scores_[:, features]), axis=1, kind="stable")]
        cells = np.repeat(np.arange(len(columns)), len(features)), columns.ravel()
        scores = self.scores_[cells]
        parts = []
        for run in class_runs(*self.scores_.shape):
            tests = self._tests.take(run)
            found = [*p_values(tests.scores(tie_correct)), tests.auc]
            found += tests.log2_fold_changes(log_base), tests.share, tests.share_rest
            parts.append([np.take_along_axis(each, columns[run], axis=1).ravel() for each in found])
        table = pd.DataFrame(
            {
                "class": self.classes_[cells[0]],
                "feature": self._names()[cells[1]],
                "direction": np.array(["down", "none", "up"])[np.sign(scores).astype(int) + 1],
                "score": scores,
                **dict(zip(_TEST_COLUMNS, np.concatenate(parts, axis=1), strict=True)),
            }
        )
        if self._up_only and not all_features:
            return table[scores > 0].reset_index(drop=True)
        return table

    def _exact(self, given: Any, values: Any) -> Any:
        """Ranks are exact for int64 as it is, so the usual counts need no pass to look at them."""
        return values if values.dtype == np.int64 else keep_distinct(given, values)

    @abstractmethod
    def _order_features(self, X: Any, target: Target) -> np.ndarray:
        """Set `scores_` and `_tests`, and return every feature, best first."""

    def _check_parameters(self) -> None:
        check_choice(self.direction, "direction", ("both", "up"))
        check_choice(self.target_type, "target_type", TARGET_TYPES)
        thread_count(self.n_jobs)

    def _path_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's entry point, and the order: included first, excluded last."""
        entries, order = entry_points(self.scores_, self._up_only, self._allowed, self.n_jobs)
        return entries, self._constrained(order)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
