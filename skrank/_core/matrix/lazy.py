"""Matrices that stay in a file or on a cluster."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
from scipy import sparse
from sklearn import get_config

from skrank._core.extras import import_extra
from skrank._core.matrix.block import kernel_dtype

# A chunk that could be larger than this, or a sparse one with more rows, is refused.
MAX_CHUNK_BYTES = 2**31
MAX_SPARSE_CHUNK_ROWS = 200_000
MAX_COLUMN_CHUNK_SIZE = 2**33  # Rows times columns, of a CSC chunk.
_BY_COLUMNS = (
    "X is stored by columns (CSC), so it cannot be read a few rows at a time. Convert it once, on "
    "a machine that can hold it: adata = anndata.read_h5ad(path); adata.X = adata.X.tocsr(); "
    "adata.write_h5ad(new_path)"
)


class TransposedFile:
    """A CSC matrix in a file, seen as the CSR matrix of its transpose."""

    def __init__(self, X: Any) -> None:
        self.group, self.shape, self.dtype = X.group, X.shape[::-1], X.dtype


def is_dask(X: Any) -> bool:
    """Tell whether X is a Dask array, without importing Dask."""
    return hasattr(type(X), "dask") and hasattr(type(X), "chunks")


def is_lazy(X: Any) -> bool:
    """Tell whether X is a Dask array or a matrix that stays in a file."""
    is_stored = _library(X) in ("anndata", "h5py", "zarr") and not _is_loaded(X)
    return is_dask(X) or is_stored or isinstance(X, TransposedFile)


def is_by_columns(X: Any) -> bool:
    """Tell whether a validated matrix is CSC, wherever it lives."""
    return getattr(X._meta if is_dask(X) else X, "format", None) == "csc"


def check_by_rows(X: Any) -> None:
    """Refuse a lazy matrix whose rows cannot be read."""
    if is_lazy(X) and is_by_columns(X):
        raise ValueError(_BY_COLUMNS)


def transposed(X: Any) -> Any:
    """Return the transpose of an array or a CSC matrix, without reading or copying it."""
    if is_dask(X):
        return X.T.map_blocks(sparse.csr_matrix, meta=sparse.csr_matrix((0, 0), dtype=X.dtype))
    return TransposedFile(X) if is_lazy(X) else X.T


def check_lazy(X: Any) -> Any:
    """Require a lazy matrix that can be read a few rows, or a few columns, at a time."""
    if wraps_matrix(X):
        raise TypeError(
            f"X is a {_library(X)} {type(X).__name__}, which would be loaded whole. Pass its "
            "matrix: adata.X for AnnData, frame.to_dask_array(lengths=True) for a Dask DataFrame."
        )
    if len(X.shape) != 2:
        raise ValueError(f"X must have two dimensions; got shape {X.shape}.")
    kernel_dtype(X.dtype)
    if is_dask(X):
        X = _column_chunks(X) if is_by_columns(X) else _row_chunks(X)
    if 0 in X.shape:
        raise ValueError(f"X has shape {X.shape}, but needs at least one row and one column.")
    return X


def output_container(transformer: Any) -> str:
    """Return what ``set_output`` or the global configuration asks of the transformer."""
    own = getattr(transformer, "_sklearn_output_config", {})  # It has no public getter.
    return own.get("transform", get_config()["transform_output"])


def check_stays_lazy(transformer: Any, X: Any) -> None:
    """Refuse to transform a lazy X if scikit-learn would then load the result whole."""
    container = output_container(transformer)
    if container != "default" and is_lazy(X):
        raise ValueError(
            f"{container} output would load the whole Dask array or file into a DataFrame. Call "
            f'set_output(transform="default") on this {type(transformer).__name__}.'
        )


def map_rows(X: Any, function: Callable[[Any], Any], meta: Any) -> Any:
    """Apply `function` lazily to each chunk of rows of a lazy matrix; return a Dask array.

    `function` gets an array or a CSR matrix. `meta` is an example of its result with no rows.
    """
    check_by_rows(X)
    X = _as_dask(X)
    chunks = (X.chunks[0], (meta.shape[1],))
    return X.map_blocks(function, chunks=chunks, meta=meta[:0, :0], dtype=meta.dtype)


def take_lazy_rows(X: Any, rows: np.ndarray) -> Any:
    """Return some rows, in rising order, of a validated lazy matrix as a Dask array."""
    return check_lazy(_as_dask(X)[rows])


def take_stored_columns(X: Any, columns: np.ndarray) -> Any:
    """Return some columns, in rising order, of a lazy CSC matrix as a Dask array."""
    X = _as_dask(X)
    starts = np.cumsum([0, *X.chunks[1]])
    parts = np.split(columns, np.searchsorted(columns, starts[1:-1]))

    def take(chunk: Any, block_id: Any = None) -> Any:
        return chunk[:, parts[block_id[1]] - starts[block_id[1]]]

    return X.map_blocks(take, chunks=(X.chunks[0], tuple(map(len, parts))), meta=X._meta)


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


def _column_chunks(X: Any) -> Any:
    """Return a Dask array of CSC chunks that span all rows or, if they are rows, of CSR chunks."""
    if X.numblocks[0] > 1:
        meta = sparse.csr_matrix((0, 0), dtype=X.dtype)
        return _row_chunks(X.map_blocks(sparse.csr_matrix, meta=meta))
    if X.shape[0] * max(X.chunks[1]) > MAX_COLUMN_CHUNK_SIZE:
        raise ValueError(
            f"X has chunks of {X.shape[0]:,} rows by {max(X.chunks[1]):,} columns, too large to "
            "load. Read it in fewer columns: anndata.experimental.read_elem_lazy(element, "
            f"chunks=(-1, {MAX_COLUMN_CHUNK_SIZE // 8 // X.shape[0] + 1}))."
        )
    return X.blocks[:, np.flatnonzero(X.chunks[1]).tolist()] if 0 in X.chunks[1] else X


def _row_chunks(X: Any) -> Any:
    """Return a Dask array whose chunks are known, not empty, and span all columns."""
    is_sparse = sparse.issparse(X._meta)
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


def _as_dask(X: Any) -> Any:
    if is_dask(X):
        return X
    array = import_extra("dask.array", "dask")
    if not hasattr(X, "group"):
        return array.from_array(X, chunks=("auto", -1))
    # anndata's own lazy reader refuses the layouts that it wrote before version 0.7.
    group, by_columns = X.group, is_by_columns(X)
    source = (group.file.filename, group.name) if _library(group) == "h5py" else group
    chunks = array.core.normalize_chunks((-1, 1000) if by_columns else (10_000, -1), X.shape)
    meta = (sparse.csc_matrix if by_columns else sparse.csr_matrix)((0, 0), dtype=X.dtype)
    name = f"read-{uuid4().hex}"  # The file may have changed since it was last read.
    return array.map_blocks(
        partial(_read_chunk, source), name=name, chunks=chunks, dtype=X.dtype, meta=meta
    )


def _read_chunk(source: Any, block_info: Any = None) -> Any:
    """Read from a zarr group, or from the path and name of an HDF5 group, which cannot travel."""
    open_sparse = import_extra("anndata.io", "singlecell").sparse_dataset
    place = tuple(slice(*ends) for ends in block_info[None]["array-location"])
    if not isinstance(source, tuple):
        return open_sparse(source)[place]
    with import_extra("h5py", "singlecell").File(source[0], "r") as file:
        return open_sparse(file[source[1]])[place]
