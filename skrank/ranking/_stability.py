"""How far down a selector's ranking can be trusted."""

from typing import Any

import numpy as np
import pandas as pd

from skrank.ranking._curve import mean_curve
from skrank.ranking._replicates import fit_replicates


def selection_stability(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Fit a selector on separate rows, and compare the top k features for every k.

    Only fits that share no rows are compared, as shared rows would make noise look stable.

    Parameters
    ----------
    estimator : selector or Pipeline
        Any scikit-learn feature selector, or a pipeline that ends in one. It is cloned. Its
        whole ranking is used, however many features it is set to select.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        Whatever `estimator` accepts, in memory.
    y : array-like of shape (n_samples,) or None
        The target.
    groups : array-like of shape (n_samples,), optional
        Each row's cohort. Without `cv`, the selector is fitted on each cohort, and all pairs are
        compared. With `cv`, cohorts are kept whole in halvings, or passed to the splitter.
    cv : int, splitter or iterable of splits, optional
        How many times to halve the rows, stratified by y; 10 by default. With a splitter, the
        training side of each split is compared with its test side.
    random_state : int, RandomState or None, default=None
        Seeds the halvings, and any ``random_state`` that `estimator` leaves as None.
    n_jobs : int, optional
        How many fits joblib runs at once. None is one, leaving the cores to the selector.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    pandas.DataFrame
        As from :func:`stability_curve`: ``k``, ``jaccard``, ``spearman``, their ``_chance`` and
        ``_std`` columns, and ``signal``. :class:`StabilityDisplay` draws it.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.feature_selection import SelectKBest
    >>> from skrank.ranking import selection_stability
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 300))
    >>> X[:, :12] += 2 * y[:, None]
    >>> curve = selection_stability(SelectKBest(), X, y, random_state=0)
    >>> int(curve["signal"].sum())  # How many features replicate.
    12
    """
    fits, pairs = fit_replicates(
        estimator,
        X,
        y,
        groups=groups,
        cv=cv,
        fit_test_sides=True,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    pools = {(a, b): _pool_size(fits[a].is_candidate, fits[b].is_candidate) for a, b in pairs}
    return mean_curve([fit.ranking for fit in fits], pools, len(fits[0].is_candidate))


def _pool_size(first: np.ndarray, second: np.ndarray) -> float:
    """Return the size of one set in which random picks would meet as often as in these two.

    Counting the genes that no cell expresses would make all the others look like signal.
    """
    return max(first.sum(), 1) * max(second.sum(), 1) / max((first & second).sum(), 1)
