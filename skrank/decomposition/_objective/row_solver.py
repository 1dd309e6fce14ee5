"""Loadings and held-out likelihood of rows, given fitted profiles."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skrank._core.jit import frozen
from skrank._core.matrix.block import Block, as_block
from skrank.decomposition._kernels.dense import dense_term
from skrank.decomposition._kernels.entries import canonical, check_values, margins, scaled
from skrank.decomposition._kernels.lanes import padded
from skrank.decomposition._kernels.newton import newton
from skrank.decomposition._kernels.sparse import TINY, entry_rates
from skrank.decomposition._objective.likelihood import Likelihood, Penalty


class Precision(NamedTuple):
    tol: float  # Of Newton's method.
    n_reweightings: int  # For the negative binomial.


EXACT = Precision(1e-7, 8)
ROUGH = Precision(1e-4, 3)
_FOR_SCORES = Precision(1e-7, 4)
LEAST_COVERAGE = 0.01  # Of a component, by the features that a projection has.
_EM_STEPS = 9
_FOLDS = 5


@dataclass(frozen=True)
class RowSolver:
    """All that a block needs, and little enough to travel to it."""

    profiles: np.ndarray  # (n_features, n_components), positive.
    likelihood: Likelihood
    penalty: Penalty
    seen: np.ndarray  # Features that had counts in training; others say nothing about loadings.
    fallback: np.ndarray  # Loadings of an average row that has a small share of one count.
    weights: np.ndarray | None = None
    columns: np.ndarray | None = None  # Where blocks have the features, if not as they are here.
    least_costs: np.ndarray | float = 0.0  # Keep a component that those barely show from soaring.

    def on(self, features: np.ndarray, columns: np.ndarray) -> "RowSolver":
        """Return a solver for blocks that have only some `features`, in the given `columns`."""
        effects, dispersions = self.likelihood.effects, self.likelihood.dispersions
        weights = np.ones(len(self.seen)) if self.weights is None else self.weights
        return replace(
            self,
            profiles=self.profiles[features],
            likelihood=Likelihood(effects[:, features], _pick(dispersions, features)),
            seen=self.seen[features],
            weights=_pick(self.weights, features),
            columns=columns,
            least_costs=LEAST_COVERAGE * (weights @ self.profiles),
        )

    def read(self, block: Block) -> Block:
        """Check a block, and put its entries in the order of the profiles."""
        check_values(block)
        if self.columns is not None:
            block = as_block(block.to_scipy()[:, self.columns])
        return canonical(block)

    def loadings(
        self,
        block: Block,
        batch: np.ndarray,
        used: np.ndarray | None = None,
        precision: Precision = EXACT,
    ) -> np.ndarray:
        """Return each row's most likely loadings, padded, from the features that are `used`."""
        n_live, likelihood = self.profiles.shape[1], self.likelihood.scaled(self.weights)
        block, profiles = self._only(self.read(block), self.seen if used is None else used)
        block = scaled(block, self.weights)
        profiles = padded(profiles if self.weights is None else profiles * self.weights[:, None])
        totals = margins(block)[0][:, None]
        costs = likelihood.poisson_loading_costs(profiles)[batch, :n_live]
        extra = np.maximum(self.least_costs - costs, 0) + self.penalty.l1
        costs = padded(costs + extra)
        loadings = padded(totals / n_live / np.maximum(costs, TINY) * profiles.any(axis=0))
        settings = n_live, float(self.penalty.l2), precision.tol
        newton(block, loadings, profiles, costs, *settings, _EM_STEPS)
        dispersions, effects = likelihood.dispersions, likelihood.effects
        if dispersions is None:
            return loadings
        # The negative binomial's optimum is that of a Poisson loss with its entries reweighted.
        scales = dispersions[block.indices] * likelihood.entry_effects(block, batch)
        values, scales = block.data.astype(np.float32), scales.astype(np.float32)
        for _ in range(precision.n_reweightings):
            dense = dense_term(loadings, batch, profiles, effects, dispersions, only_loadings=True)
            weighted = frozen(values / (1 + scales * entry_rates(block, loadings, profiles)))
            costs = padded(dense.loading_costs[:, :n_live] + extra)
            newton(block._replace(data=weighted), loadings, profiles, costs, *settings)
        return loadings

    def held_out_log_likelihood(self, block: Block, batch: np.ndarray) -> float:
        """Fit loadings without every fifth feature, score those features, and rotate."""
        block, folds = self.read(block), np.arange(len(self.seen)) % _FOLDS
        total = 0.0
        for fold in np.unique(folds):
            loadings = self.loadings(block, batch, self.seen & (folds != fold), _FOR_SCORES)
            loadings = loadings[:, : len(self.fallback)] + self.fallback
            held_out, profiles = self._only(block, folds == fold)
            total += self.likelihood.log_likelihood(held_out, batch, loadings, profiles)
        return total

    def _only(self, block: Block, used: np.ndarray) -> tuple[Block, np.ndarray]:
        """Drop the entries, and zero the profiles, of features that are not `used`."""
        profiles = self.profiles * used[:, None]
        if used.all() or (kept := used[block.indices]).all():
            return block, profiles
        places = np.flatnonzero(kept)
        data, indices = frozen(block.data[places]), frozen(block.indices[places])
        indptr = frozen(np.searchsorted(places, block.indptr), np.int64)
        return block._replace(data=data, indices=indices, indptr=indptr), profiles


def _pick(values: np.ndarray | None, features: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[features]
