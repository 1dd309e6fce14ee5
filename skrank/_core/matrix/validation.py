"""Accept a numeric matrix that is in memory, in a file or on a cluster."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from skrank._core.checks import unmasked
from skrank._core.matrix.block import check_indptr
from skrank._core.matrix.lazy import check_lazy, is_lazy, wraps_matrix

_ACCEPTED: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}


def validate_matrix(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Check shape, dtype and feature names, but not the values, which blocks do as they pass.

    Returns an array, a CSR or CSC matrix, a file-backed matrix, or a Dask array of row chunks.
    """
    if is_lazy(X) or wraps_matrix(X):
        return validate_data(estimator, check_lazy(X), reset=reset, skip_check_array=True)
    if has_repeated_names(X):
        values = check_matrix(X)
        validate_names(estimator, X, reset=reset)
        return values
    return _check_pointers(validate_data(estimator, unmasked(X), reset=reset, **_ACCEPTED))


def check_matrix(X: Any) -> Any:
    """Do what `validate_matrix` does, for a function."""
    if is_lazy(X) or wraps_matrix(X):
        return check_lazy(X)
    X = X.to_numpy() if has_repeated_names(X) else unmasked(X)
    return _check_pointers(check_array(X, **_ACCEPTED))


def has_repeated_names(X: Any) -> bool:
    """Tell whether X is a DataFrame with a name twice, as gene symbols often are."""
    return bool(getattr(getattr(X, "columns", None), "has_duplicates", False))


def validate_names(estimator: Any, X: Any, *, reset: bool) -> None:
    """Set or check ``n_features_in_`` and ``feature_names_in_``, without reading any value."""
    if not has_repeated_names(X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return
    names = X.columns.astype(str).to_numpy(dtype=object)  # scikit-learn refuses such a frame.
    if reset:
        estimator.feature_names_in_, estimator.n_features_in_ = names, len(names)
    elif len(names) != estimator.n_features_in_ or not np.array_equal(
        getattr(estimator, "feature_names_in_", names), names
    ):
        raise ValueError("The feature names should match those that were passed during fit.")


def _check_pointers(X: Any) -> Any:
    if sparse.issparse(X):
        check_indptr(X.indptr, min(len(X.data), len(X.indices)))
    return X
