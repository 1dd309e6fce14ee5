"""Check, tidy and add up a block's stored entries."""

from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.jit import frozen, kernel
from skrank._core.matrix.block import Block, as_block
from skrank._core.matrix.scale import check_counts

# Kernels work in float32, and multiply values by factors as small as 1e-13.
LARGEST_VALUE = 1e18


def check_values(block: Block) -> None:
    """Require values that the kernels can take."""
    check_counts(block.data)
    if block.data.dtype.kind == "f" and block.data.max(initial=0) > LARGEST_VALUE:
        raise ValueError(
            f"X holds {block.data.max():.3g}, above the limit of {LARGEST_VALUE:.0e}. "
            "Divide X by a constant."
        )


def canonical(block: Block) -> Block:
    """Sort a block's rows and drop stored zeros, so that sums run in one order."""
    if block.is_sorted and block.data.all():
        return block
    return as_block(tidied(block.to_scipy()))


def margins(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's row totals and its feature totals."""
    by_row, by_feature = np.zeros(block.n_rows), np.zeros(block.n_columns)
    _margins(*block[:3], by_row, by_feature)
    return by_row, by_feature


def batch_totals(block: Block, batch: np.ndarray, n_batches: int) -> np.ndarray:
    """Return each batch's total of each feature."""
    totals = np.zeros((n_batches, block.n_columns))
    _batch_totals(*block[:3], frozen(batch, np.intp), totals)
    return totals


def feature_moments(block: Block) -> np.ndarray:
    """Return each feature's number of stored entries, and their sum of squares."""
    moments = np.zeros((block.n_columns, 2))
    _moments(*block[:2], moments)
    return moments.T


def scaled(block: Block, weights: np.ndarray | None) -> Block:
    """Multiply each feature by its weight."""
    if weights is None:
        return block
    return block._replace(data=frozen(block.data * weights[block.indices], np.float32))


def entry_rows(block: Block) -> np.ndarray:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(block.n_rows), np.diff(block.indptr))


def exact_rates(block: Block, loadings: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Return the rate of each stored entry in float64, from factors without padding."""
    rates = np.zeros(len(block.data))
    _exact_rates(*block[1:3], frozen(loadings, float), frozen(profiles, float), rates)
    return rates


def sum_by_batch(values: np.ndarray, batch: np.ndarray, n_batches: int) -> np.ndarray:
    """Add up the rows of `values` within each batch, in float64."""
    n_rows = len(batch)
    members = sparse.csc_array((np.ones(n_rows), batch, np.arange(n_rows + 1)), (n_batches, n_rows))
    return members @ values


def tidied(X: Any) -> Any:
    X = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


@kernel
def _margins(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    by_row: np.ndarray,
    by_feature: np.ndarray,
) -> None:
    for row in range(len(by_row)):
        row_total = 0.0
        for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            row_total += data[entry]
            by_feature[np.uintp(indices[entry])] += data[entry]
        by_row[row] = row_total


@kernel
def _batch_totals(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, batch: np.ndarray, totals: np.ndarray
) -> None:
    for row, code in enumerate(batch):
        own = totals[code]
        for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            own[np.uintp(indices[entry])] += data[entry]


@kernel
def _moments(data: np.ndarray, indices: np.ndarray, moments: np.ndarray) -> None:
    for entry in range(len(data)):
        column, value = np.uintp(indices[entry]), np.float64(data[entry])
        moments[column, 0] += 1
        moments[column, 1] += value * value


@kernel
def _exact_rates(
    indices: np.ndarray,
    indptr: np.ndarray,
    loadings: np.ndarray,
    profiles: np.ndarray,
    rates: np.ndarray,
) -> None:
    for row, loading in enumerate(loadings):
        for entry in range(indptr[row], indptr[row + 1]):
            rate, column = 0.0, indices[entry]
            for k in range(len(loading)):
                rate += loading[k] * profiles[column, k]
            rates[entry] = rate
