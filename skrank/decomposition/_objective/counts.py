"""Counts held in memory, cut into blocks for the many short passes of a fit."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from skrank._core.matrix.block import Block
from skrank._core.matrix.row_blocks import RowBlocks, row_blocks, row_runs
from skrank._core.threads import Threads
from skrank.decomposition._kernels.entries import (
    check_values,
    feature_moments,
    margins,
    scaled,
    tidied,
)
from skrank.decomposition._kernels.panel import TILE, Panel, split_off

SMALLEST_PEAK = 1e-15

_MOST_BLOCKS = 32
_LEAST_ENTRIES = 2**19
_MOST_COPIED = 2**26  # Stored entries.
_LEAST_DENSITY = 0.3  # Below it, a feature is swept faster as stored entries.


class Counts(RowBlocks):
    """Checked blocks, with their margins. Equal matrices give equal blocks, however stored.

    Canonical CSR is viewed; anything else is converted once. `batch` holds a code per row.
    """

    def __init__(self, X: Any, n_jobs: int | None, batch: np.ndarray | None = None) -> None:
        X = _canonical_csr(X)
        entries = max(block_entries(X.shape[1]), _LEAST_ENTRIES, X.nnz // _MOST_BLOCKS + 1)
        super().__init__(X, row_runs(X, entries), n_jobs, verbose=False)
        self._views = dict(enumerate(self.threads.map(self.block, range(len(self)))))
        self.batch = np.zeros(X.shape[0], np.intp) if batch is None else batch
        list(self.map(check_values))
        by_row, by_feature = zip(*self.map(margins), strict=True)
        self.row_totals = np.concatenate(by_row)
        self.feature_totals = np.sum(by_feature, axis=0)

    def times(self, weights: np.ndarray | None) -> "Counts":
        """Multiply each feature by its weight. The indices are shared."""
        if weights is None:
            return self
        X = self.matrix
        data = np.concatenate([block.data for block in self.map(scaled, weights=weights)])
        X = sparse.csr_array((data, X.indices[: len(data)], X.indptr), shape=X.shape)
        return Counts(X, self.threads.count, self.batch)

    def on_one_thread(self) -> Self:
        """Return a view for fits that run side by side."""
        view = copy(self)
        view.threads, view.panels = Threads(1), self.panels
        return view

    @cached_property
    def panels(self) -> list[tuple[Panel, Block]]:
        """Each block, split into its fullest features and the rest; empty if that would not pay.

        A panel is at least half full, so it is no larger than its entries are with their indices.
        """
        if self.matrix.nnz > _MOST_COPIED:
            return []
        densities = self.sum(feature_moments)[0] / self.shape[0]
        order = np.argsort(-densities, kind="stable")
        falling = densities[order]
        is_worthwhile = (falling >= _LEAST_DENSITY) & (np.cumsum(falling - 0.5) >= 0)
        columns = np.sort(order[: is_worthwhile.sum() // TILE * TILE])
        return list(self.map(split_off, columns=columns)) if len(columns) else []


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
