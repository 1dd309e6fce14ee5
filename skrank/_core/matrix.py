"""Accept a numeric matrix that is in memory, in a file or on a cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

MAX_CHUNK_VALUES = 2**28


def is_dask(X: Any) -> bool:
    """Tell whether X is a Dask array, without importing Dask."""
    return hasattr(X, "dask") and hasattr(X, "chunks")


def is_lazy(X: Any) -> bool:
    """Tell whether X is a Dask array or a matrix that stays in a file."""
    return is_dask(X) or type(X).__module__.partition(".")[0] in ("anndata", "h5py", "zarr")


def validate_matrix(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Check shape, dtype and feature names, but not the values, which blocks do as they pass.

    Returns an array, a CSR or CSC matrix, a file-backed matrix, or a Dask array of row chunks.
    """
    if not is_lazy(X):
        return validate_data(
            estimator, X, reset=reset, accept_sparse=("csr", "csc"), ensure_all_finite=False
        )
    X = check_lazy(X)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def check_lazy(X: Any) -> Any:
    """Require a lazy matrix that can be read a few rows at a time."""
    if is_dask(X) and np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    return X


def map_rows(X: Any, function: Callable[[Any], Any], meta: Any) -> Any:
    """Apply `function` lazily to each chunk of rows of a lazy matrix; return a Dask array.

    `function` gets an array or a CSR matrix. `meta` is an example of its result with no rows.
    """
    return X.map_blocks(
        function, chunks=(X.chunks[0], (meta.shape[1],)), meta=meta, dtype=meta.dtype
    )
