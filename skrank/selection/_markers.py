"""What the three selectors share: scores against classes, markers and the table of tests."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import (
    check_choice,
    check_number,
    check_row_order,
    check_sample_weight,
    check_vector,
)
from skrank._core.matrix.precision import keep_distinct
from skrank._core.matrix.validation import check_matrix, validate_matrix, validate_names
from skrank._core.table.containers import as_table, take_rows
from skrank._core.threads import map_threads, thread_count
from skrank.selection._ordered import OrderedSelector
from skrank.selection._search.path import entry_points
from skrank.selection._search.sample import sample_rows
from skrank.selection._statistics.categories import LevelScorer
from skrank.selection._statistics.features import (
    MISSING,
    Features,
    is_frame,
    is_raw,
    matrix_rows,
    name_infinity,
    read_features,
)
from skrank.selection._statistics.rank_tests import (
    PendingTests,
    RankTests,
    class_runs,
    p_values,
    rank_tests_and_coverage,
)
from skrank.selection._statistics.target import TARGET_TYPES, Target, is_matrix, read_target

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
    _coverage: Any = 1.0  # The share of the rows that have each feature.
    _kinds: tuple[str, ...] | None = None

    def fit(self, X: Any, y: Any, batch: Any = None, sample_weight: Any = None) -> Self:
        """Score and order the features.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask array or backed AnnData matrix
            Rows by features. A DataFrame may hold text, categories, booleans and times, and any
            value may be missing.
        y : array-like of shape (n_samples,)
            Classes, or a continuous target.
        batch : array-like of shape (n_samples,), optional
            Rows are compared only with others of their batch.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts. Only the weights' ratios matter.
        """
        features, target, _ = self._read(X, y, batch, sample_weight)
        self._store_order(self._order_features(features, target))
        return self

    @property
    def feature_kinds_(self) -> np.ndarray:
        """How each column was read: as "number", "time" or "category", or "unused"."""
        check_is_fitted(self, "ranking_")
        return np.array(self._kinds or ("number",) * self.n_features_in_, dtype=object)

    @property
    def rank_tests_(self) -> RankTests | None:
        """The arrays behind `marker_table`."""
        tests = self._tests
        return None if tests is None else tests.take()

    @property
    def markers_(self) -> dict[Any, list[Any]]:
        """For each class, the selected features that are higher in it, best first."""
        selected = np.flatnonzero(self.get_support() & (self.feature_kinds_ != "category"))
        names = self._names()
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
            ``log2_fold_change``, ``share_expressing`` and ``share_expressing_rest``. A category
            has a score, but no direction and no test.
        """
        features = np.flatnonzero(self.get_support() | all_features)
        if self._tests is None:
            remedy = "wilcoxon=True" if hasattr(self, "wilcoxon") else "a y of one column"
            raise ValueError(f"marker_table needs the rank tests. Fit with {remedy}.")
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
        if (is_category := self.feature_kinds_[cells[1]] == "category").any():
            table.loc[is_category, "direction"] = "none"
            table.loc[is_category, list(_TEST_COLUMNS)] = np.nan
        if self._up_only and not all_features:
            return table[scores > 0].reset_index(drop=True)
        return table

    def _read(
        self, X: Any, y: Any, batch: Any, sample_weight: Any, max_rows: int | None = None
    ) -> tuple[Features, Target, np.ndarray]:
        """Check the input, and read the rows with weight, or a sample of them: the third result."""
        self._check_parameters()
        check_row_order(X=X, y=y, batch=batch, sample_weight=sample_weight)
        if is_table := is_frame(X) or is_raw(X):  # Its values wait until the rows are known.
            validate_names(self, X := as_table(X), reset=True)
        else:
            X = self._exact(X, validate_matrix(self, X, reset=True))
        n_rows, n_features = X.shape
        if not n_rows or not n_features:
            raise ValueError(
                f"X has shape {X.shape}; at least 1 sample and 1 feature are required."
            )
        weights = check_sample_weight(sample_weight, n_rows)
        rows = np.flatnonzero(weights)
        if len(rows) < n_rows:
            y, batch = _of_rows(y, "y", n_rows, rows), _of_rows(batch, "batch", n_rows, rows)
        target = self._read_target(y, batch, (len(rows), n_features)).weighted(weights[rows])
        if max_rows is not None:
            drawn, target = sample_rows(target, max_rows, True)
            rows = rows[drawn]
        self._read_constraints()
        if len(rows) < n_rows:
            X = take_rows(X, rows) if is_table else matrix_rows(X, rows)
        features = self._read_table(X) if is_table else Features(X)
        self.classes_, self._up_only = target.classes, self.direction == "up"
        self.target_type_ = "continuous" if target.is_continuous else "classes"
        self._kinds, self._ties_by_name = features.kinds, is_frame(X)
        return features, target, rows

    def _read_table(self, X: Any) -> Features:
        if is_raw(X):
            return read_features(X, np.flatnonzero(~self._allowed))
        name_infinity(X, values := self._exact(X, check_matrix(X)))
        return Features(values)

    def _read_target(self, y: Any, batch: Any, shape: tuple[int, int]) -> Target:
        return read_target(y, batch, self.target_type, shape)

    def _score_ranks(self, features: Features, target: Target) -> None:
        found = rank_tests_and_coverage(features.values, target, self.n_jobs, self.verbose)
        self._tests, self._coverage = found
        self.scores_ = self._tests.correlation
        self._score_categories(features, target)

    def _score_categories(self, features: Features, target: Target, responses: Any = None) -> None:
        if not features.categories:
            return
        scorer, self.scores_ = LevelScorer(target, responses), self.scores_.copy()
        codes = list(features.categories.values())
        scores = map_threads(scorer.scores, codes, self.n_jobs)
        for (position, own), found in zip(features.categories.items(), scores, strict=True):
            self.scores_[:, position] = found
            self._coverage[position] = np.average(own != MISSING, weights=target.weights)

    def _exact(self, given: Any, values: Any) -> Any:
        """Ranks are exact for int64 as it is, so the usual counts need no pass to look at them."""
        return values if values.dtype == np.int64 else keep_distinct(given, values)

    @abstractmethod
    def _order_features(self, features: Features, target: Target) -> np.ndarray:
        """Set `scores_` and `_tests`, and return every feature, best first."""

    def _check_parameters(self) -> None:
        check_choice(self.direction, "direction", ("both", "up"))
        check_choice(self.target_type, "target_type", TARGET_TYPES)
        thread_count(self.n_jobs)

    def _reliability(self) -> np.ndarray:
        """A score from a quarter of the rows counts half, as if the rest were at the centre."""
        return np.sqrt(np.maximum(self._coverage, 0))

    def _path_order(self, scores: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's entry point, and the order: included first, excluded last.

        Each feature's `scores` count by its factor. Ties go by name, or by position without names.
        """
        ties = np.arange(self.n_features_in_)
        if self._ties_by_name:
            ties = np.argsort(np.argsort(self._names(), kind="stable"))
        factors = factors * self._allowed
        entries, order = entry_points(scores, self._up_only, factors, self.n_jobs, ties)
        return entries, self._constrained(order)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _of_rows(values: Any, name: str, n_rows: int, rows: np.ndarray) -> Any:
    if values is None:
        return None
    if not is_matrix(values):
        return check_vector(values, name, n_rows)[rows]
    check_vector(np.zeros(as_table(values).shape[0]), name, n_rows)
    return take_rows(as_table(values), rows)
