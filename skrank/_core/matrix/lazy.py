"""Matrices that stay in a file or on a cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from skrank._core.extras import import_extra
from skrank._core.matrix.block import kernel_dtype

# A chunk that could be larger than this, or a sparse one with more rows, is refused.
MAX_CHUNK_BYTES = 2**31
MAX_SPARSE_CHUNK_ROWS = 200_000
_BY_COLUMNS = (
    "X is stored by columns (CSC), so it cannot be read a few rows at a time. Convert it once, on "
    "a machine that can hold it: adata = anndata.read_h5ad(path); adata.X = adata.X.tocsr(); "
    "adata.write_h5ad(new_path)"
)


def is_dask(X: Any) -> bool:
    """Tell whether X is a Dask array, without importing Dask."""
    return hasattr(type(X), "dask") and hasattr(type(X), "chunks")


def is_lazy(X: Any) -> bool:
    """Tell whether X is a Dask array or a matrix that stays in a file."""
    return is_dask(X) or (_library(X) in ("anndata", "h5py", "zarr") and not _is_loaded(X))


def check_lazy(X: Any) -> Any:
    """Require a lazy matrix that can be read a few rows at a time."""
    if wraps_matrix(X):
        raise TypeError(
            f"X is a {_library(X)} {type(X).__name__}, which would be loaded whole. Pass its "
            "matrix: adata.X for AnnData, frame.to_dask_array(lengths=True) for a Dask DataFrame."
        )
    if len(X.shape) != 2:
        raise ValueError(f"X must have two dimensions; got shape {X.shape}.")
    kernel_dtype(X.dtype)
    if is_dask(X):
        X = _row_chunks(X)
    elif getattr(X, "format", None) == "csc":
        raise ValueError(_BY_COLUMNS)
    if 0 in X.shape:
        raise ValueError(f"X has shape {X.shape}, but needs at least one row and one column.")
    return X


def check_stays_lazy(transformer: Any, X: Any) -> None:
    """Refuse to transform a lazy X if scikit-learn would then load the result whole."""
    own = getattr(transformer, "_sklearn_output_config", {})  # It has no public getter.
    container = own.get("transform", get_config()["transform_output"])
    if container != "default" and is_lazy(X):
        raise ValueError(
            f"{container} output would load the whole Dask array or file into a DataFrame. Call "
            f'set_output(transform="default") on this {type(transformer).__name__}.'
        )


def map_rows(X: Any, function: Callable[[Any], Any], meta: Any) -> Any:
    """Apply `function` lazily to each chunk of rows of a lazy matrix; return a Dask array.

    `function` gets an array or a CSR matrix. `meta` is an example of its result with no rows.
    """
    X = X if is_dask(X) else _file_as_dask(X)
    chunks = (X.chunks[0], (meta.shape[1],))
    return X.map_blocks(function, chunks=chunks, meta=meta[:0, :0], dtype=meta.dtype)


def no_rows(X: Any) -> Any:
    """Return an array or CSR matrix of no rows that is otherwise like a lazy matrix's chunks."""
    shape = (0, X.shape[1])
    if is_dask(X) and sparse.issparse(X._meta):
        return type(X._meta)(shape, dtype=X.dtype)
    return (
        sparse.csr_matrix(shape, dtype=X.dtype) if hasattr(X, "group") else np.empty(shape, X.dtype)
    )


def _library(X: Any) -> str:
    return type(X).__module__.partition(".")[0]


def _is_loaded(X: Any) -> bool:
    return isinstance(X, np.ndarray) or sparse.issparse(X)  # As the views of an AnnData are.


def wraps_matrix(X: Any) -> bool:
    """Tell whether X is an AnnData or a Dask DataFrame, which `check_lazy` refuses."""
    return hasattr(type(X), "obs_names") or (_library(X).startswith("dask") and not is_dask(X))


def _row_chunks(X: Any) -> Any:
    """Return a Dask array whose chunks are known, not empty, and span all columns."""
    is_sparse = sparse.issparse(X._meta)
    if is_sparse and X._meta.format == "csc":
        raise ValueError(_BY_COLUMNS)
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    if 0 in X.shape:
        return X
    if 0 in X.chunks[0]:
        X = X.blocks[np.flatnonzero(X.chunks[0]).tolist()]
    n_rows = max(X.chunks[0])
    limit = MAX_SPARSE_CHUNK_ROWS if is_sparse else MAX_CHUNK_BYTES // (X.shape[1] * X.itemsize)
    if n_rows > max(limit, MAX_CHUNK_BYTES // (8 * X.shape[1])):
        raise ValueError(
            f"X has chunks of {n_rows:,} rows by {X.shape[1]:,} columns, too large to load. Read "
            "it in smaller chunks of whole rows: anndata.experimental.read_elem_lazy(element, "
            f"chunks=({min(10_000, limit // 8 + 1)}, -1)), or X.rechunk with the same chunks."
        )
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def _file_as_dask(X: Any) -> Any:
    array = import_extra("dask.array", "dask")
    if hasattr(X, "group"):
        reader = import_extra("anndata.experimental", "singlecell").read_elem_lazy
        return reader(X.group, chunks=(min(10_000, X.shape[0]), X.shape[1]))
    return array.from_array(X, chunks=("auto", -1))
