"""Normalised discounted cumulative gain, query by query."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.checks import (
    check_choice,
    check_count,
    check_row_order,
    check_sample_weight,
    check_vector,
)
from skrank._core.scorer import Scorer
from skrank._core.sorting import sort_within
from skrank._saved.state import Saved
from skrank.ranking._queries import check_relevance, split_query
from skrank.ranking._ranks import run_lengths


def make_ndcg_scorer(query: Any, k: int | None = 10, *, convention: str = "standard") -> Any:
    """Make a scorer of the mean NDCG over queries, for ``scoring=`` in model selection.

    The gain of an item is 2**y - 1, and 0 if y is negative. Items with equal predictions share
    their discounts, so the order of the rows does not matter. A query with no relevant item
    scores 0.

    Parameters
    ----------
    query : str, int or None
        The column of X that says which query a row belongs to. With None, all rows are one query.
    k : int or None, default=10
        How many of each query's top items count. None counts all.
    convention : {"standard", "letor"}, default="standard"
        The standard discount at place i is 1 / log2(i + 1). To compare with results published
        on LETOR, ``"letor"`` uses 1 / log2(max(i, 2)), and scores 0 for a query with fewer than
        `k` items.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``, for any estimator whose ``predict`` is larger for better items.
        With ``sample_weight``, a query counts as the mean weight of its rows.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrank.ranking import RankAggregator, make_ndcg_scorer
    >>> X = pd.DataFrame({"search": ["cat", "cat", "dog", "dog"], "engine": [1, 2, 1, 2]})
    >>> model = RankAggregator(query="search").fit(X)
    >>> make_ndcg_scorer("search", k=1)(model, X, [1, 0, 0, 1])
    0.5
    """
    if k is not None:
        check_count(k, "k")
    check_choice(convention, "convention", ("standard", "letor"))
    return NDCGScorer(query, k, convention)


@dataclass(frozen=True)
class NDCGScorer(Scorer, Saved):
    """What `make_ndcg_scorer` returns. Unlike a closure, it can be pickled with a search."""

    query: Any
    k: int | None
    convention: str

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        predicted = np.asarray(check_vector(estimator.predict(X), "predict(X)"), dtype=np.float64)
        relevance = check_relevance(y, len(predicted)).clip(0)
        queries = (
            np.zeros(len(predicted), int) if self.query is None else split_query(X, self.query)[0]
        )
        weights = check_sample_weight(sample_weight, len(predicted))
        by_query = np.bincount(queries, weights) / np.bincount(queries)
        return float(np.average(self._by_query(relevance, predicted, queries), weights=by_query))

    def _by_query(
        self, relevance: np.ndarray, predicted: np.ndarray, queries: np.ndarray
    ) -> np.ndarray:
        sizes = np.bincount(queries)
        starts = np.cumsum(sizes) - sizes
        ideal, actual = sort_within(-relevance, queries), sort_within(-predicted, queries)
        sorted_queries = queries[ideal]
        places = np.arange(1, len(queries) + 1) - starts[sorted_queries]
        is_letor = self.convention == "letor"
        discounts = 1 / np.log2(np.maximum(places, 2) if is_letor else places + 1)
        if self.k is not None:
            discounts[places > self.k] = 0
            if is_letor:
                discounts[sizes[sorted_queries] < self.k] = 0

        top = relevance[ideal[starts]][queries]  # Dividing by 2**top averts overflow.
        gains = np.exp2(relevance - top) - np.exp2(-top)
        ties = run_lengths(sorted_queries, predicted[actual])
        shared = np.repeat(np.add.reduceat(discounts, np.cumsum(ties) - ties) / ties, ties)
        gained = np.add.reduceat(gains[actual] * shared, starts)
        best = np.add.reduceat(gains[ideal] * discounts, starts)
        return np.divide(gained, best, out=np.zeros(len(sizes)), where=best > 0)
