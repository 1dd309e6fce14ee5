"""Loadings of rows that have other features, or come from other batches, than those of the fit."""

from dataclasses import replace

import numpy as np

from skrank._core.matrix.block import Block
from skrank._core.matrix.row_blocks import RowBlocks
from skrank.decomposition._kernels.entries import batch_totals, sum_by_batch
from skrank.decomposition._objective.row_solver import ROUGH, RowSolver

_ROUNDS = 4


def with_batch_effects(
    row_solver: RowSolver, blocks: RowBlocks, batch: np.ndarray, places: np.ndarray, unit: float
) -> RowSolver:
    """Return a solver for the codes in `batch`. `places` has each one's fitted batch, or -1.

    New batches start with no effect, and alternate loadings with effects. The rounds are few, since
    many would let a batch of one kind of row drift towards any mix of components.
    """
    is_new = places < 0
    known = row_solver.likelihood.effects[places]
    # The last row, which no code names, keeps a single batch from counting as none.
    effects = np.vstack([np.where(is_new[:, None], 1.0, known), np.ones_like(known[:1])])

    def solver() -> RowSolver:
        likelihood = replace(row_solver.likelihood, effects=effects.copy())
        return replace(row_solver, likelihood=likelihood)

    for _ in range(_ROUNDS if is_new.any() else 0):
        observed, loadings = blocks.sum(_batch_sums, batch, row_solver=solver())
        ratios = (observed + unit) / (loadings @ row_solver.profiles.T + unit)
        effects[:-1][is_new] = ratios[:-1][is_new]
    return solver()


def _batch_sums(
    block: Block, batch: np.ndarray, row_solver: RowSolver
) -> tuple[np.ndarray, np.ndarray]:
    n_batches, k = len(row_solver.likelihood.effects), row_solver.profiles.shape[1]
    block, row_solver = row_solver.read(block), replace(row_solver, columns=None)
    loadings = row_solver.loadings(block, batch, precision=ROUGH)[:, :k]
    return batch_totals(block, batch, n_batches), sum_by_batch(loadings, batch, n_batches)
