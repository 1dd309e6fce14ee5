"""From counts to loadings and back, for a whole matrix, in memory or lazily."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.matrix.block import Block, as_block
from skrank._core.matrix.lazy import is_lazy, map_rows
from skrank._core.matrix.row_blocks import BLOCK_ENTRIES, RowBlocks, row_blocks
from skrank._core.threads import serial_blas
from skrank.decomposition._objective.counts import block_entries
from skrank.decomposition._objective.row_solver import RowSolver


def blocks_to_project(X: Any, n_jobs: int | None, verbose: bool = False) -> RowBlocks:
    """Cut a validated matrix finely enough for threads; an entry costs far more than its read."""
    entries = min(block_entries(X.shape[1]), BLOCK_ENTRIES) if sparse.issparse(X) else BLOCK_ENTRIES
    return row_blocks(X, n_jobs=n_jobs, verbose=verbose, entries=entries)


def loadings_of(
    X: Any,
    batch: np.ndarray | None,
    row_solver: RowSolver,
    scales: np.ndarray,
    n_jobs: int | None,
    verbose: bool,
) -> Any:
    """Return the loadings of a validated matrix, times the `scales` of the profiles."""
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    solve = partial(_block_loadings, row_solver=row_solver, scales=scales, dtype=dtype)
    if is_lazy(X):
        each = partial(_chunk_loadings, solve=solve, batch=batch)
        return map_rows(X, each, np.empty((0, len(scales)), dtype))
    batch = np.zeros(X.shape[0], np.intp) if batch is None else batch
    with serial_blas():
        return np.concatenate(list(blocks_to_project(X, n_jobs, verbose).map(solve, batch)))


def means_of(loadings: Any, batch: np.ndarray | None, components: np.ndarray, effects: Any) -> Any:
    """Return the mean counts for an array of loadings, or lazily for a Dask array."""
    each = partial(_chunk_means, batch=batch, components=components, effects=effects)
    if is_lazy(loadings):
        return map_rows(loadings, each, np.empty((0, components.shape[1]), loadings.dtype))
    return each(loadings)


def _block_loadings(
    block: Block, batch: np.ndarray, row_solver: RowSolver, scales: np.ndarray, dtype: Any
) -> np.ndarray:
    return (row_solver.loadings(block, batch)[:, : len(scales)] * scales).astype(dtype)


def _chunk_loadings(chunk: Any, solve: Any, batch: Any, block_info: Any = None) -> np.ndarray:
    codes = np.zeros(chunk.shape[0], np.intp) if batch is None else batch[_rows_of(block_info)]
    return solve(as_block(chunk), codes)


def _chunk_means(
    chunk: np.ndarray, batch: Any, components: np.ndarray, effects: Any, block_info: Any = None
) -> np.ndarray:
    means = chunk @ components.astype(chunk.dtype)
    if batch is not None:
        means *= effects[batch[_rows_of(block_info)]]
    return means


def _rows_of(block_info: Any) -> slice:
    """Dask tells a function that has a `block_info` parameter where its chunk lies."""
    return slice(*block_info[0]["array-location"][0]) if block_info else slice(None)
