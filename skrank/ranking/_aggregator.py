"""Rank aggregation as a scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skrank._core.checks import check_choice, check_row_order, unmasked
from skrank._core.table.names import named_columns
from skrank._saved.state import Saved
from skrank.ranking._ndcg import make_ndcg_scorer
from skrank.ranking._queries import check_relevance, ranks_within, split_query
from skrank.ranking._ranks import METHODS, bottom_rank, merit, merit_to_score, run_lengths


class RankAggregator(Saved, BaseEstimator):
    """Merge the columns of a table of ranks, with equal weights or with learned ones.

    X is items by rankers. Smaller is better unless `larger_is_better`, NaN is unranked, and only
    the order within a column matters. Without y, an item's score is the geometric mean of its
    normalised ranks. With y, least squares from the logarithms of those ranks to that of y's rank
    gives each ranker a weight (Bedő and Ong 2016).

    Parameters
    ----------
    method : {"spearman", "rank_product"}, default="spearman"
        Whether to average log(1 - r) or log r, for a normalised rank r. See
        :func:`aggregate_ranks`.
    query : str or int, optional
        The column of X that says which query a row belongs to. Rows are ranked within their
        query, so pass whole queries, as ``GroupKFold`` does. Without it, values are ranked
        against the training data, and a row's score does not depend on the other rows.
    larger_is_better : bool, or columns by name or position, default=False
        Whether, or in which columns, the best item has the largest value, as with the predicted
        probabilities of models that are to be blended.

    Attributes
    ----------
    coef_ : ndarray of shape (n_rankers,)
        The weight of each column other than `query`. Without y, each is 1 / n_rankers.
    intercept_ : float
        The intercept of the regression; 0 without y.
    n_features_in_ : int
        The number of columns seen in `fit`, with `query`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skrank import RankAggregator
    >>> X = np.array([[1, 2, 4], [2, 1, 3], [3, np.nan, 1], [4, 3, 2]])
    >>> RankAggregator().fit(X).predict(X).round(2)
    array([0.46, 0.58, 0.4 , 0.36])
    >>> RankAggregator().fit(X, [3, 2, 1, 0]).coef_.round(2) + 0  # y follows the first ranker.
    array([1., 0., 0.])
    >>> probabilities = [[0.9, 0.6], [0.2, 0.5], [0.1, 0.1]]
    >>> RankAggregator(larger_is_better=True).fit_predict(probabilities)
    array([0.75, 0.5 , 0.25])
    """

    def __init__(
        self,
        *,
        method: str = "spearman",
        query: str | int | None = None,
        larger_is_better: Any = False,
    ) -> None:
        self.method = method
        self.query = query
        self.larger_is_better = larger_is_better

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the rankers' weights.

        Parameters
        ----------
        X : array-like of shape (n_items, n_columns)
            Ranks or scores, and the `query` column if there is one.
        y : array-like of shape (n_items,), optional
            Relevance, larger for better items.

        Returns
        -------
        self
        """
        self._fit(X, y)
        return self

    def _fit(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Return X as `_validate` read it."""
        check_choice(self.method, "method", METHODS)
        check_row_order(X=X, y=y)
        self._method, self._query = self.method, self.query
        values, queries = self._validate(X, reset=True)
        n_rows, n_rankers = values.shape
        if queries is None:
            self._n_rows = n_rows
            self._levels = [_levels(column) for column in values.T]
        if y is None:
            self.coef_, self.intercept_ = np.full(n_rankers, 1 / n_rankers), 0.0
            return values, queries
        target = self._merits_within(
            -check_relevance(y, n_rows), np.zeros(n_rows, int) if queries is None else queries
        )
        if not target.any():
            raise ValueError(
                f"y has one class only within each query (n_samples={n_rows}), so it cannot "
                "weigh the rankers. Fit without y for equal weights."
            )
        merits = np.array(list(self._merits(values, queries))).T
        self.coef_, self.intercept_ = _least_squares(merits, target)
        return values, queries

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Call `fit`, then `predict`."""
        return self._scores(*self._fit(X, y))

    def predict(self, X: Any) -> np.ndarray:
        """Score each item.

        Parameters
        ----------
        X : array-like of shape (n_items, n_columns)
            The same columns as in `fit`.

        Returns
        -------
        ndarray of shape (n_items,)
            Larger is better. Scores compare items of the same query.
        """
        check_is_fitted(self, "coef_")
        return self._scores(*self._validate(X, reset=False))

    def _scores(self, values: np.ndarray, queries: np.ndarray | None) -> np.ndarray:
        # Column by column: BLAS does not promise equal rows exactly equal scores.
        total = np.full(len(values), self.intercept_)
        for weight, merits in zip(self.coef_, self._merits(values, queries), strict=True):
            total += weight * merits
        return merit_to_score(np.clip(total, -700, 700), self._method)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean NDCG at 10 over the queries. See :func:`make_ndcg_scorer`.

        Parameters
        ----------
        X : array-like of shape (n_items, n_columns)
            The same columns as in `fit`.
        y : array-like of shape (n_items,)
            Relevance. A grade of 0 or less is irrelevant.
        sample_weight : array-like of shape (n_items,), optional
            A query counts as the mean weight of its rows.

        Returns
        -------
        float
        """
        check_is_fitted(self, "coef_")
        return make_ndcg_scorer(self._query)(self, X, y, sample_weight)

    def _validate(self, X: Any, *, reset: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the rankers' values, smaller for better, and each row's query."""
        options = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "order": "F"}
        X, queries = unmasked(X), None
        if self._query is None:
            values = validate_data(self, X, reset=reset, **options)
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)
            queries, rankers = split_query(X, self._query)
            if np.shape(rankers)[1] == 0:
                raise ValueError(f"X has no ranker, only the query column {self._query!r}.")
            values = check_array(rankers, input_name="X", estimator=self, **options)
        if reset:
            self._signs = self._read_signs(X)
        return values if (self._signs > 0).all() else values * self._signs, queries

    def _read_signs(self, X: Any) -> np.ndarray:
        signs, larger = np.ones(self.n_features_in_), self.larger_is_better
        if isinstance(larger, bool | np.bool_):
            signs[:] = -1 if larger else 1
        else:
            signs[named_columns(larger, X, "larger_is_better column")] = -1
        return np.delete(signs, named_columns(self._query, X))

    def _merits(self, values: np.ndarray, queries: np.ndarray | None) -> Iterator[np.ndarray]:
        for index, column in enumerate(values.T):
            if queries is None:
                ranks = _ranks_against(column, *self._levels[index], self._n_rows)
                yield merit(ranks, self._n_rows, self._method)
            else:
                yield self._merits_within(column, queries)

    def _merits_within(self, column: np.ndarray, queries: np.ndarray) -> np.ndarray:
        sizes = np.bincount(queries)
        return merit(ranks_within(column, queries, sizes), sizes[queries], self._method)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _levels(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's distinct values and then infinity, and how many lie below each."""
    rising = np.sort(column[~np.isnan(column)])
    n_below = np.append(0, np.cumsum(run_lengths(rising)))
    return np.append(rising, np.inf)[n_below], n_below


def _ranks_against(
    column: np.ndarray, levels: np.ndarray, n_below: np.ndarray, n_rows: int
) -> np.ndarray:
    """Return midranks among the training values. A new value falls between its neighbours."""
    rows = np.flatnonzero(~np.isnan(column))
    rows = rows[np.argsort(column[rows])]  # Searching in order stays in the cache.
    values = column[rows]
    places = np.searchsorted(levels, values)
    # Half a row more keeps an unranked item last even if training had none.
    ranks = np.full(len(column), bottom_rank(n_below[-1], max(n_rows, n_below[-1] + 0.5)))
    ranks[rows] = (n_below[places] + n_below[places + (levels[places] == values)] + 1) / 2
    return ranks


def _least_squares(merits: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit with an intercept. Copies of a ranker share its weight, and a silent one gets none."""
    means = merits.mean(axis=0)
    merits -= means
    weights = np.linalg.lstsq(merits, target - target.mean(), rcond=1e-10)[0]
    return weights, float(target.mean() - means @ weights)
