"""Select the features on which several fits agree."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skrank._core.checks import check_choice, check_count, unmasked
from skrank._core.selectors import steps_of
from skrank._core.table.containers import column_names
from skrank._core.table.selected import selected_from_frame
from skrank._saved.state import Saved
from skrank.ranking._ranks import METHODS, merge_close, merit_to_score, total_merit
from skrank.ranking._replicates import check_in_memory, fit_replicates


class ConsensusSelector(SelectorMixin, MetaEstimatorMixin, Saved, BaseEstimator):
    """Fit a selector on each split or cohort, merge its rankings and keep the top features.

    Parameters
    ----------
    estimator : selector or Pipeline
        Any scikit-learn feature selector, or a pipeline that ends in one. It is cloned, and
        serves only to rank: `transform` returns columns of X as they are.
    n_features_to_select : int, optional
        How many features to keep, or all if there are fewer. By default, the median number that
        `estimator` selects.
    method : {"spearman", "rank_product"}, default="spearman"
        How to merge the rankings. See :func:`aggregate_ranks`.
    cv : int, splitter or iterable of splits, optional
        How many times to halve the rows, stratified by y; both halves are fitted. With a
        splitter, each training side is. By default, the cohorts if `fit` is given `groups`, and
        otherwise 10 halvings.
    random_state : int, RandomState or None, default=None
        Seeds the halvings, and any ``random_state`` that `estimator` leaves as None.
    n_jobs : int, optional
        How many fits joblib runs at once. None is one, leaving the cores to the selector.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features,)
        A distinct rank per feature, 1 for the best. Equal scores go by frequency, then position.
    scores_ : ndarray of shape (n_features,)
        The merged score, from 0 to 1. Larger is better.
    selection_frequency_ : ndarray of shape (n_features,)
        The share of the fits in which `estimator` itself selected each feature.
    support_ : ndarray of bool of shape (n_features,)
        Which features are kept.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.feature_selection import SelectKBest
    >>> from skrank import ConsensusSelector
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> selector = ConsensusSelector(SelectKBest(k=3), random_state=0).fit(X, y)
    >>> selector.get_feature_names_out().tolist()
    ['flavanoids', 'od280/od315_of_diluted_wines', 'proline']
    >>> selector.selection_frequency_[selector.support_]
    array([1., 1., 1.])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_features_to_select: int | None = None,
        method: str = "spearman",
        cv: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.method = method
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Rank the features on each part of the rows, and merge the rankings.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Whatever `estimator` accepts, in memory.
        y : array-like of shape (n_samples,)
            The target, if `estimator` needs one.
        groups : array-like of shape (n_samples,), optional
            Each row's cohort. Without `cv`, each cohort gets one fit and an equal say. With
            `cv`, cohorts are kept whole in halvings, or passed to the splitter.

        Returns
        -------
        self
        """
        check_choice(self.method, "method", METHODS)
        if self.n_features_to_select is not None:
            check_count(self.n_features_to_select, "n_features_to_select")
        fits, _ = fit_replicates(
            self.estimator,
            X,
            y,
            groups=groups,
            cv=self.cv,
            fit_test_sides=False,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        validate_data(self, X, y, skip_check_array=True)
        rankings, selections, candidates = zip(*fits, strict=True)
        n_features, n_fits = len(candidates[0]), len(fits)
        totals = merge_close(total_merit(rankings, n_features, n_features, self.method))
        counts = np.bincount(np.concatenate(selections), minlength=n_features)
        size = self.n_features_to_select or np.ceil(np.median(list(map(len, selections))))

        self.scores_ = merit_to_score(totals / n_fits, self.method)
        self.selection_frequency_ = counts / n_fits
        self.ranking_ = np.argsort(np.lexsort((-counts, -totals))) + 1
        self.support_ = self.ranking_ <= size
        return self

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. A DataFrame comes back as one, with its dtypes.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            The same columns as in `fit`.

        Returns
        -------
        array, sparse matrix or DataFrame of shape (n_samples, n_selected)
        """
        check_in_memory(X)
        if isinstance(X, pd.DataFrame) or column_names(X):
            return selected_from_frame(self, X)
        return super().transform(unmasked(X))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        steps = [get_tags(step) for step in steps_of(self.estimator) if hasattr(step, "fit")]
        if steps:
            # A ColumnTransformer says nothing of NaN, so a pipeline is left to judge in `fit`.
            tags.input_tags.allow_nan = len(steps) > 1 or steps[0].input_tags.allow_nan
            tags.input_tags.positive_only = steps[0].input_tags.positive_only
            tags.input_tags.sparse = all(step.input_tags.sparse for step in steps)
            tags.target_tags.required = any(step.target_tags.required for step in steps)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
