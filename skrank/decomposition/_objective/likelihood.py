"""The Poisson and negative-binomial likelihoods, and the penalties, as every solver sees them.

An entry's mean is its rate (loading · profile) times its batch's effect on the feature. The loss
is half the deviance. Its gradient in either factor is *costs* minus *gains*, both non-negative:
gains come from the stored entries alone, and Poisson costs from the column sums of a factor.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from skrank._core.matrix.block import Block
from skrank._core.runs import equal_runs
from skrank.decomposition._kernels.dense import dense_term
from skrank.decomposition._kernels.entries import entry_rows, exact_rates, sum_by_batch
from skrank.decomposition._kernels.lanes import padded, padded_zeros
from skrank.decomposition._kernels.sparse import Damping, sweep

SMALL_SHARE = 0.01
_MEANS_AT_ONCE = 2**16


class Penalty(NamedTuple):
    """The elastic net on one factor: l1 times its sum plus l2 times half its sum of squares."""

    l1: float = 0.0
    l2: float = 0.0

    def times(self, weight: float) -> "Penalty":
        return Penalty(weight * self.l1, weight * self.l2)

    def __call__(self, factor: np.ndarray) -> float:
        loss = self.l1 * factor.sum(dtype=float) if self.l1 else 0.0
        return loss + (self.l2 / 2 * np.square(factor).sum(dtype=float) if self.l2 else 0.0)


class Slopes(NamedTuple):
    """What one block adds to the loss and to the profiles' gradient."""

    loss: float  # Without `Likelihood.offset`.
    profile_gains: np.ndarray
    profile_costs: np.ndarray
    information: np.ndarray | float  # On each dispersion.


@dataclass(frozen=True)
class Likelihood:
    """Poisson if `dispersions` is None; otherwise the variance is mean + dispersion mean²."""

    effects: np.ndarray  # (n_batches, n_features); one row of ones without batches.
    dispersions: np.ndarray | None = None

    @property
    def has_batches(self) -> bool:
        return len(self.effects) > 1

    def scaled(self, weights: np.ndarray | None) -> "Likelihood":
        """Return the likelihood whose loss, at counts and means times `weights`, is weighted."""
        if weights is None or self.dispersions is None:
            return self
        return Likelihood(self.effects, self.dispersions / weights)

    def damping(self, batch: np.ndarray, pull: float = 0.0) -> Damping | None:
        """Return what `sweep` needs to follow this likelihood."""
        if self.dispersions is None:
            return None
        return Damping(
            batch, self.effects.astype(np.float32), self.dispersions.astype(np.float32), pull
        )

    def poisson_loading_costs(self, profiles: np.ndarray) -> np.ndarray:
        """Return one row of costs per batch."""
        return self.effects @ profiles

    def poisson_profile_costs(self, loadings: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Return one row of costs per feature."""
        return self.effects.T @ sum_by_batch(loadings, batch, len(self.effects))

    def slopes(
        self,
        block: Block,
        batch: np.ndarray,
        loadings: np.ndarray,
        loading_gains: np.ndarray,
        loading_costs: np.ndarray,
        profiles: np.ndarray,
    ) -> Slopes:
        """Evaluate a block exactly, and fill in its `loading_gains` and `loading_costs`."""
        gains = padded_zeros(*profiles.shape)
        loss = sweep(block, loadings, profiles, loading_gains, gains, self.damping(batch)).sum()
        if self.dispersions is None:
            loading_costs[:] = self.poisson_loading_costs(profiles)[batch]
            costs = self.poisson_profile_costs(loadings, batch)
            return Slopes(loss + (costs * profiles).sum(), gains, costs, 0.0)
        dense = dense_term(loadings, batch, profiles, self.effects, self.dispersions)
        loading_costs[:] = dense.loading_costs
        return Slopes(loss + dense.loss, gains, dense.profile_costs, dense.information)

    def offset(self, block: Block, batch: np.ndarray) -> float:
        """Return the part of a block's loss that does not depend on the factors."""
        if self.dispersions is None and not self.has_batches:
            return -float(block.data.sum(dtype=float))
        values = block.data.astype(float)
        terms = values
        if self.dispersions is not None:
            dispersions = self.dispersions[block.indices]
            terms = (values + 1 / dispersions) * np.log1p(dispersions * values)
        if self.has_batches:
            terms = terms + values * np.log(self.entry_effects(block, batch))
        return -float(terms.sum())

    def log_likelihood(
        self, block: Block, batch: np.ndarray, loadings: np.ndarray, profiles: np.ndarray
    ) -> float:
        """Score the features whose profiles are not zero, to which `block` must be cut down.

        This is in float64: its terms are as large as the counts, and nearly cancel.
        """
        values, loadings = block.data.astype(float), loadings.astype(float)
        means = exact_rates(block, loadings, profiles) * self.entry_effects(block, batch)
        if self.dispersions is None:
            stored = values * np.log(means) - gammaln(values + 1)
            return stored.sum() - (self.poisson_profile_costs(loadings, batch) * profiles).sum()
        shapes = 1 / self.dispersions[block.indices]
        total = -(betaln(values, shapes) + np.log(values) + values * np.log1p(shapes / means)).sum()
        used = profiles.any(axis=1)
        excess, components = (self.effects * self.dispersions)[:, used], profiles[used].T
        for rows in equal_runs(len(batch), _MEANS_AT_ONCE // max(used.sum(), 1)):
            logs = np.log1p(loadings[rows] @ components * excess[batch[rows]])
            total -= logs.sum(axis=0) @ (1 / self.dispersions[used])
        return total

    def entry_effects(self, block: Block, batch: np.ndarray) -> np.ndarray | float:
        """Return the batch effect on each stored entry."""
        return self.effects[batch[entry_rows(block)], block.indices] if self.has_batches else 1.0


class Objective(NamedTuple):
    """What a solver minimises. The profiles pay their penalty once for each row of counts."""

    n_components: int
    likelihood: Likelihood
    loading_penalty: Penalty = Penalty()
    profile_penalty: Penalty = Penalty()
    weights: np.ndarray | None = None  # Of each feature's part of the loss.
    sparsity: float = 0.0  # Times log(1 + share / SMALL_SHARE), for each loading. Only for "em".

    def on_scaled_counts(self) -> "Objective":
        """Return the same loss without weights, for counts and profiles multiplied by them."""
        return self._replace(likelihood=self.likelihood.scaled(self.weights), weights=None)


class Factors(NamedTuple):
    """Float32 factors, padded with zeros to whole lanes."""

    loadings: np.ndarray  # (n_samples, width)
    profiles: np.ndarray  # (n_features, width)

    @classmethod
    def of(cls, loadings: np.ndarray, profiles: np.ndarray) -> "Factors":
        """Return padded copies."""
        return cls(padded(loadings), padded(profiles))
