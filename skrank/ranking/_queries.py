"""Tables whose rows belong to queries."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skrank._core.checks import check_vector
from skrank._core.sorting import sort_within
from skrank._core.table.containers import as_table, raw_column, take_columns
from skrank._core.table.labels import encode_labels
from skrank._core.table.names import named_columns
from skrank.ranking._ranks import bottom_rank, ranks_of_runs, run_lengths


def split_query(X: Any, query: Any) -> tuple[np.ndarray, Any]:
    """Return each row's query as a code from 0, and X without that column."""
    if sparse.issparse(X):
        raise TypeError(
            "Sparse X is not supported: a zero could be the best rank or none. "
            "Pass a dense table with NaN for unranked items."
        )
    X = as_table(X)
    if len(X.shape) != 2:
        raise ValueError(f"X must be 2-D, items by rankers; got {X.shape}. Reshape your data.")
    positions = named_columns(query, X, "query column")
    if len(positions) != 1:
        raise ValueError(f"query must pick one column of X; {query!r} picks {len(positions)}.")
    _, codes = encode_labels(raw_column(X, positions[0]), f"query column {query!r}", order="seen")
    return codes, take_columns(X, np.delete(np.arange(X.shape[1]), positions))


def ranks_within(values: np.ndarray, queries: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return midranks within each query, whose numbers of rows are `sizes`. NaN ties last."""
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[sort_within(values[rows], queries[rows])]
    sorted_queries = queries[rows]
    n_ranked = np.bincount(sorted_queries, minlength=len(sizes))
    n_before = np.cumsum(n_ranked) - n_ranked
    ranks = bottom_rank(n_ranked, sizes)[queries]
    ranks[rows] = (
        ranks_of_runs(run_lengths(sorted_queries, values[rows])) - n_before[sorted_queries]
    )
    return ranks


def check_relevance(y: Any, n_rows: int) -> np.ndarray:
    """Return one finite number per row."""
    labels = check_vector(y, "y", n_rows)
    if (
        isinstance(labels, pd.Categorical)
        and labels.ordered
        and labels.categories.dtype.kind == "O"
    ):
        labels = labels.codes
    try:
        return check_vector(np.asarray(labels, dtype=np.float64), "y")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y must hold finite numbers, larger for more relevant items: {error}"
        ) from None
