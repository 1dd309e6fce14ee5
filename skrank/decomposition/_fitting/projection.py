"""Loadings of rows that have other features, or come from other batches, than those of the fit."""

from dataclasses import replace

import numpy as np

from skrank._core.matrix.block import Block
from skrank._core.matrix.row_blocks import RowBlocks
from skrank.decomposition._fitting.start import unit_sums
from skrank.decomposition._kernels.entries import batch_totals, sum_by_batch
from skrank.decomposition._objective.row_solver import ROUGH, RowSolver

_ROUNDS = 3
_PRIOR_COUNT = 10.0


def with_batch_effects(
    row_solver: RowSolver, blocks: RowBlocks, batch: np.ndarray, places: np.ndarray, unit: float
) -> RowSolver:
    """Return a solver for the codes in `batch`. `places` has each one's fitted batch, or -1.

    New batches start with no effect, and alternate loadings with effects.
    """
    is_new = places < 0
    known = row_solver.likelihood.effects[places]
    # The last row, which no code names, keeps a single batch from counting as none.
    effects = np.vstack([np.where(is_new[:, None], 1.0, known), np.ones_like(known[:1])])

    memberships = unit_sums(unit_sums(row_solver.profiles).T).T

    def solver() -> RowSolver:
        likelihood = replace(row_solver.likelihood, effects=effects.copy())
        return replace(row_solver, likelihood=likelihood)

    for _ in range(_ROUNDS if is_new.any() else 0):
        observed, loadings = blocks.sum(_batch_sums, batch, row_solver=solver())
        expected = loadings @ row_solver.profiles.T
        for code in np.flatnonzero(is_new):
            effects[code] = _effects(observed[code] / unit, expected[code] / unit, memberships)
    return solver()


def _effects(observed: np.ndarray, expected: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """Return shrunk fold changes, less their part that goes with the features' components.

    That part is the batch's mix of rows. Left in, it would erase the markers of the components that
    a batch lacks, which could then explain any row.
    """
    logs = np.log((observed + _PRIOR_COUNT) / (expected + _PRIOR_COUNT))
    trust = expected / (expected + _PRIOR_COUNT)
    design = memberships * np.sqrt(trust)[:, None]
    slopes = np.linalg.lstsq(design, logs * np.sqrt(trust), rcond=1e-6)[0]
    return np.exp(logs - memberships @ slopes)


def _batch_sums(
    block: Block, batch: np.ndarray, row_solver: RowSolver
) -> tuple[np.ndarray, np.ndarray]:
    n_batches, k = len(row_solver.likelihood.effects), row_solver.profiles.shape[1]
    block, row_solver = row_solver.read(block), replace(row_solver, columns=None)
    loadings = row_solver.loadings(block, batch, precision=ROUGH)[:, :k]
    return batch_totals(block, batch, n_batches), sum_by_batch(loadings, batch, n_batches)
