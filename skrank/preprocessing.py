"""Normalisation of counts."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from skrank._core.checks import check_number
from skrank._core.matrix.lazy import check_stays_lazy, is_lazy
from skrank._core.matrix.normalize import log_normalize
from skrank._core.matrix.scale import check_counts
from skrank._core.matrix.validation import validate_matrix
from skrank._core.threads import thread_count
from skrank._saved.state import Saved

__all__ = ["LogNormalizer"]


class LogNormalizer(OneToOneFeatureMixin, TransformerMixin, Saved, BaseEstimator):
    """Scale each row to the same total, then take log(1 + x).

    Sparse data stays sparse, and data on disk or on a cluster gives a lazy Dask array. An empty
    row stays empty. The result is float32 for float32 input, and float64 otherwise.

    Parameters
    ----------
    target_sum : float, default=1e4
        The total of each row before the logarithm.
    base : float, optional
        The base of the logarithm; natural by default, as in scanpy.
    n_jobs : int, optional
        Threads; by default all available cores.

    Examples
    --------
    >>> from skrank import LogNormalizer
    >>> LogNormalizer(target_sum=4, base=2).fit_transform([[10, 30], [0, 0]])
    array([[1., 2.],
           [0., 0.]])
    """

    def __init__(
        self, *, target_sum: float = 1e4, base: float | None = None, n_jobs: int | None = None
    ) -> None:
        self.target_sum = target_sum
        self.base = base
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check X and record its columns. Nothing is learned."""
        X = self._validate(X, reset=True)
        if not is_lazy(X):
            check_counts(X.data if sparse.issparse(X) else X)
        return self

    def transform(self, X: Any) -> Any:
        """Return the log-normalised counts."""
        return self._normalize(X, reset=False)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Do both, and read X once."""
        return self._normalize(X, reset=True)

    def _normalize(self, X: Any, reset: bool) -> Any:
        check_stays_lazy(self, X)
        X = self._validate(X, reset)
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        return log_normalize(X, self.target_sum, self.base, dtype, self.n_jobs)

    def _validate(self, X: Any, reset: bool) -> Any:
        check_number(self.target_sum, "target_sum", 0, closed="neither")
        if self.base is not None:
            check_number(self.base, "base", 1, closed="neither")
        thread_count(self.n_jobs)
        return validate_matrix(self, X, reset=reset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
