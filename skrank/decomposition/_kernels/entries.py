"""Check, tidy and add up a block's stored entries."""

from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.jit import kernel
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


def entry_rows(block: Block) -> np.ndarray:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(block.n_rows), np.diff(block.indptr))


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
