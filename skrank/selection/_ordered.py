"""A selector with an order, a size, and features to include and exclude."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_count, unmasked
from skrank._core.matrix.lazy import (
    check_stays_lazy,
    is_by_columns,
    is_lazy,
    map_rows,
    no_rows,
    take_stored_columns,
)
from skrank._core.matrix.row_blocks import check_indices
from skrank._core.matrix.validation import validate_matrix
from skrank._core.table.containers import as_array
from skrank._core.table.names import resolve_columns
from skrank._core.table.selected import selected_from_frame
from skrank._saved.state import Saved
from skrank.selection._statistics.features import is_frame, is_raw


class OrderedSelector(SelectorMixin, Saved, BaseEstimator):
    """A selector that orders all features in `fit`, and reads its size only when it is used."""

    n_features_to_select: Any
    include: Any
    exclude: Any
    n_jobs: int | None

    def transform(self, X: Any) -> Any:
        """Keep the selected columns, in the container and dtypes of X.

        Data on disk or on a cluster gives a lazy Dask array.
        """
        check_stays_lazy(self, X)
        if is_frame(X):
            return selected_from_frame(self, X)
        is_anndata = hasattr(type(X), "obs_names")  # Refused below, with the remedy.
        if not (is_lazy(X) or sparse.issparse(X) or is_anndata):
            return super().transform(as_array(X) if is_raw(X) else unmasked(X))
        columns = self.get_support(indices=True)
        X = validate_matrix(self, X, reset=False)
        if is_lazy(X) and is_by_columns(X):
            return take_stored_columns(X, columns)
        if is_lazy(X):
            return map_rows(X, lambda rows: _take(rows, columns, 1), no_rows(X)[:, columns])
        return _take(X, columns, self.n_jobs)

    def _n_selected(self) -> int:
        check_count(self.n_features_to_select, "n_features_to_select")
        if self.n_features_to_select < len(self._included):
            raise ValueError(
                f"include names {len(self._included)} features, but n_features_to_select is "
                f"{self.n_features_to_select}, which counts them too. Raise it or include fewer."
            )
        return min(self.n_features_to_select, int(self._allowed.sum()))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "ranking_")
        return self.ranking_ <= self._n_selected()

    def _read_constraints(self) -> None:
        names, n_features = getattr(self, "feature_names_in_", None), self.n_features_in_
        self._included = resolve_columns(self.include, names, n_features, "included feature")
        self._allowed = np.ones(n_features, dtype=bool)
        self._allowed[resolve_columns(self.exclude, names, n_features, "excluded feature")] = False
        if not self._allowed[self._included].all():
            both = self._names()[self._included[~self._allowed[self._included]]].tolist()
            raise ValueError(f"{both} are in both include and exclude. Keep each in one of them.")
        if not self._allowed.any():
            raise ValueError("exclude bans every feature. Leave at least one.")
        if self.n_features_to_select is not None:
            OrderedSelector._n_selected(self)  # A bad size should fail before the work.

    def _names(self) -> np.ndarray:
        return getattr(self, "feature_names_in_", np.arange(self.n_features_in_))

    def _constrained(self, order: np.ndarray) -> np.ndarray:
        """Put the included features first in an `order` of all, and the excluded ones last."""
        free = self._allowed.copy()
        free[self._included] = False
        return np.concatenate([self._included, order[free[order]], np.flatnonzero(~self._allowed)])

    def _store_order(self, order: np.ndarray) -> None:
        self.ranking_ = np.empty(len(order), np.intp)
        self.ranking_[order] = np.arange(1, len(order) + 1)


def _take(rows: Any, columns: np.ndarray, n_jobs: int | None) -> Any:
    if sparse.issparse(rows):
        check_indices(rows, n_jobs)
    return rows[:, columns]
