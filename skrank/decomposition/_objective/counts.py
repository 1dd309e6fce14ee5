"""Counts held in memory, cut into blocks for the many short passes of a fit."""

from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.matrix.block import Block
from skrank._core.matrix.row_blocks import RowBlocks, row_blocks, row_runs
from skrank.decomposition._kernels.entries import check_values, margins, tidied

SMALLEST_PEAK = 1e-15

_MOST_BLOCKS = 32


class Counts(RowBlocks):
    """Checked blocks, with their margins. Equal matrices give equal blocks, however stored.

    Canonical CSR is viewed; anything else is converted once. `batch` holds a code per row.
    """

    def __init__(self, X: Any, n_jobs: int | None, batch: np.ndarray | None = None) -> None:
        X = _canonical_csr(X)
        entries = max(block_entries(X.shape[1]), X.nnz // _MOST_BLOCKS + 1)
        super().__init__(X, row_runs(X, entries), n_jobs, verbose=False)
        self._views = dict(enumerate(self.threads.map(self.block, range(len(self)))))
        self.batch = np.zeros(X.shape[0], np.intp) if batch is None else batch
        list(self.map(check_values))
        by_row, by_feature = zip(*self.map(margins), strict=True)
        self.row_totals = np.concatenate(by_row)
        self.feature_totals = np.sum(by_feature, axis=0)


def block_entries(n_features: int) -> int:
    """Return a block size far above that of the profiles, of which each block has its own sums."""
    return max(2**18, 64 * n_features)


def _canonical_csr(X: Any) -> Any:
    source = row_blocks(X, n_jobs=1)
    if not sparse.issparse(X):
        return sparse.vstack(list(source.map(Block.to_scipy)), format="csr")
    X = source.matrix
    is_tidy = all(source.map(lambda block: block.is_sorted and block.data.all()))
    return X if is_tidy and X.has_canonical_format else tidied(X)
