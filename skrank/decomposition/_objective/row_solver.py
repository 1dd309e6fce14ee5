"""Loadings and held-out likelihood of rows, given fitted profiles."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from skrank._core.jit import frozen
from skrank._core.matrix.block import Block
from skrank.decomposition._kernels.dense import dense_term
from skrank.decomposition._kernels.entries import canonical, check_values, entry_rows, margins
from skrank.decomposition._kernels.lanes import padded, padded_zeros
from skrank.decomposition._kernels.newton import newton
from skrank.decomposition._kernels.sparse import TINY, entry_rates, sweep
from skrank.decomposition._objective.likelihood import Likelihood, Penalty

EXACT = 1e-7
ROUGH = 1e-4
_EM_STEPS = 4
_REWEIGHTINGS = {EXACT: 8, ROUGH: 3}
_FOLDS = 5


@dataclass(frozen=True)
class RowSolver:
    """All that a block needs, and little enough to travel to it."""

    profiles: np.ndarray  # (n_features, n_components), positive.
    likelihood: Likelihood
    penalty: Penalty
    seen: np.ndarray  # Features that had counts in training; others say nothing about loadings.
    fallback: np.ndarray  # Loadings of an average row that has a small share of one count.

    def loadings(
        self, block: Block, batch: np.ndarray, used: np.ndarray | None = None, tol: float = EXACT
    ) -> np.ndarray:
        """Return each row's most likely loadings, padded, from the features that are `used`."""
        check_values(block)
        n_live = self.profiles.shape[1]
        block, profiles = self._only(canonical(block), self.seen if used is None else used)
        totals = margins(block)[0][:, None]
        costs = padded(self.likelihood.poisson_loading_costs(profiles)[batch] + self.penalty.l1)
        per_count = 1 / np.maximum(costs, TINY) * profiles.any(axis=0)
        loadings, gains = padded(totals / n_live * per_count), padded_zeros(*costs.shape)
        unused = padded_zeros(*profiles.shape)  # Without it, a second sweep would be compiled.
        for _ in range(_EM_STEPS):
            sweep(block, loadings, profiles, gains, unused)
            loadings *= gains * per_count
        settings = n_live, float(self.penalty.l2), tol
        newton(block, loadings, profiles, costs, *settings)
        dispersions, effects = self.likelihood.dispersions, self.likelihood.effects
        if dispersions is None:
            return loadings
        # The negative binomial's optimum is that of a Poisson loss with its entries reweighted.
        scales = dispersions[block.indices] * self.likelihood.entry_effects(block, batch)
        values, scales = block.data.astype(np.float32), scales.astype(np.float32)
        for _ in range(_REWEIGHTINGS[tol]):
            dense = dense_term(loadings, batch, profiles, effects, dispersions, only_loadings=True)
            weighted = frozen(values / (1 + scales * entry_rates(block, loadings, profiles)))
            costs = padded(dense.loading_costs + self.penalty.l1)
            newton(block._replace(data=weighted), loadings, profiles, costs, *settings)
        return loadings

    def held_out_log_likelihood(self, block: Block, batch: np.ndarray) -> float:
        """Fit loadings without every fifth feature, score those features, and rotate."""
        block = canonical(block)
        folds = np.arange(block.n_columns) % _FOLDS
        loss = 0.0
        for fold in np.unique(folds):
            loadings = self.loadings(block, batch, self.seen & (folds != fold), ROUGH)
            loadings[:, : len(self.fallback)] += self.fallback
            held_out, profiles = self._only(block, folds == fold)
            gains, costs = padded_zeros(2, *loadings.shape)
            loss += self.likelihood.slopes(held_out, batch, loadings, gains, costs, profiles).loss
        return self._saturated(block) - loss - self.likelihood.offset(block, batch)

    def _only(self, block: Block, used: np.ndarray) -> tuple[Block, np.ndarray]:
        """Drop the entries, and zero the profiles, of features that are not `used`."""
        profiles = padded(self.profiles * used[:, None])
        if used.all() or (kept := used[block.indices]).all():
            return block, profiles
        lengths = np.bincount(entry_rows(block)[kept], minlength=block.n_rows)
        indptr = frozen(np.concatenate([[0], np.cumsum(lengths)]))
        data, indices = frozen(block.data[kept]), frozen(block.indices[kept])
        return block._replace(data=data, indices=indices, indptr=indptr), profiles

    def _saturated(self, block: Block) -> float:
        """Return the log-likelihood if each mean were its count."""
        values = block.data.astype(float)
        if self.likelihood.dispersions is None:
            return float((xlogy(values, values) - values - gammaln(values + 1)).sum())
        shapes = 1 / self.likelihood.dispersions[block.indices]
        ways = -betaln(values, shapes) - np.log(values)
        terms = values * np.log1p(shapes / values) + shapes * np.log1p(values / shapes)
        return float((ways - terms).sum())
