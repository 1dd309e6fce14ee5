"""What rows say about the profiles, batch effects and dispersions, as sums that add up."""

from typing import NamedTuple

import numpy as np

from skrank._core.matrix.block import Block
from skrank.decomposition._kernels.entries import batch_totals, scaled, sum_by_batch
from skrank.decomposition._kernels.lanes import padded, padded_zeros
from skrank.decomposition._kernels.sparse import TINY, entry_rates
from skrank.decomposition._objective.likelihood import Objective

DISPERSION_RANGE = (1e-6, 1e2)
_BALANCING_STEPS = 10
_PRIOR_COUNT = 1.0  # Pulls a batch effect that rests on a few counts towards one.
_PRIOR_INFORMATION = 4.0  # Pulls a dispersion that rests on a few counts towards the typical one.


class Evidence(NamedTuple):
    """Each parameter's next estimate is a ratio of two of these sums."""

    loss: float  # Half the deviance, plus the penalties.
    n_stored: float
    counts: np.ndarray  # (n_features, n_components): counts that each component accounts for,
    exposure: np.ndarray  # and what it would account for if its profile were all ones.
    observed: np.ndarray  # (n_batches, n_features): counts.
    batch_loadings: np.ndarray  # (n_batches, n_components).
    excess: np.ndarray  # (n_features,): weighted sums of the variance beyond Poisson's,
    information: np.ndarray  # and of the squared means.

    @property
    def unit(self) -> float:
        return count_unit(self.observed.sum(), self.n_stored)

    def profiles(self) -> np.ndarray:
        return self.counts / np.maximum(self.exposure, TINY)

    def with_new_effects(self, old: np.ndarray) -> tuple["Evidence", np.ndarray]:
        """Solve for effects and profiles together. The exposure was summed under `old` effects."""
        evidence, effects = self, old
        per_cost = self.exposure / np.maximum(old.T @ self.batch_loadings, TINY)
        for _ in range(_BALANCING_STEPS if len(old) > 1 else 0):
            expected = self.batch_loadings @ evidence.profiles().T
            effects = batch_effects(self.observed, expected, self.unit)
            evidence = self._replace(exposure=per_cost * (effects.T @ self.batch_loadings))
        return evidence, effects

    def typical_dispersion(self) -> float:
        own = np.clip(self.excess / np.maximum(self.information, TINY), -1, 10)
        trust = self.information / (self.information + 10 * _PRIOR_INFORMATION) + TINY
        return max(np.average(own, weights=trust), DISPERSION_RANGE[0])

    def dispersions(self) -> np.ndarray:
        """Take a step of weighted moment matching, whose weights come from the last estimate."""
        prior = _PRIOR_INFORMATION * self.typical_dispersion()
        shrunk = (self.excess + prior) / (self.information + _PRIOR_INFORMATION)
        return np.clip(shrunk, *DISPERSION_RANGE)


def count_unit(total: float, n_stored: float) -> float:
    """Return what stands for one count in a prior: less than 1 if the values are that small."""
    return min(1.0, total / n_stored) if total > 0 else 1.0


def batch_effects(observed: np.ndarray, expected: np.ndarray, unit: float) -> np.ndarray:
    """Return each batch's fold change from the average of all batches."""
    expected = expected * (observed.sum(axis=0) / np.maximum(expected.sum(axis=0), TINY))
    return (observed + _PRIOR_COUNT * unit) / (expected + _PRIOR_COUNT * unit)


def weigh_block(
    block: Block,
    batch: np.ndarray,
    loadings: np.ndarray,
    profiles: np.ndarray,
    objective: Objective,
) -> Evidence:
    """Sum up a block at the given padded factors. The profiles' penalty is taken per row."""
    likelihood, k = objective.likelihood, objective.n_components
    n_batches = len(likelihood.effects)
    gains, costs = padded_zeros(2, *loadings.shape)
    # A feature's weight cancels from the estimates of its own parameters, so only the loss has it.
    weights = np.ones(block.n_columns) if objective.weights is None else objective.weights
    weighted, on_scaled = scaled(block, objective.weights), likelihood.scaled(objective.weights)
    heavy = padded(profiles * weights[:, None])
    slopes = on_scaled.slopes(weighted, batch, loadings, gains, costs, heavy)
    live, penalty = profiles[:, :k].astype(float), objective.profile_penalty.times(block.n_rows)
    excess, information = np.zeros((2, block.n_columns))
    if likelihood.dispersions is not None:
        # (x - mean)² - x has expectation dispersion mean²; the zeros' share is `information`.
        values = block.data.astype(float)
        means = entry_rates(block, loadings, profiles) * likelihood.entry_effects(block, batch)
        spreads = np.square(1 + likelihood.dispersions[block.indices] * means)
        information += slopes.information / weights**2
        terms = values * (values - 1 - 2.0 * means) / spreads
        excess = information + np.bincount(block.indices, terms, block.n_columns)
        # Loadings absorb some variance; unless it is put back, a dispersion can fall to zero.
        leverages = _leverages(
            live * weights[:, None], loadings[:, :k].mean(axis=0), likelihood.dispersions / weights
        )
        excess += leverages * (slopes.profile_costs[:, :k] * live).sum(axis=1)
    penalties = objective.loading_penalty(loadings) + penalty(heavy)
    return Evidence(
        loss=slopes.loss + on_scaled.offset(weighted, batch) + penalties,
        n_stored=len(block.data),
        counts=live * slopes.profile_gains[:, :k],
        exposure=slopes.profile_costs[:, :k] + penalty.l1 + penalty.l2 * heavy[:, :k],
        observed=batch_totals(block, batch, n_batches),
        batch_loadings=sum_by_batch(loadings[:, :k], batch, n_batches),
        excess=excess,
        information=information,
    )


def _leverages(profiles: np.ndarray, loading: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    """Return how far each feature of a row with this `loading` pulls its own fitted mean."""
    means = profiles @ loading
    design = profiles / np.sqrt(np.maximum(means * (1 + dispersions * means), TINY))[:, None]
    design /= np.maximum(np.linalg.norm(design, axis=0), TINY)
    return (design @ np.linalg.pinv(design.T @ design, hermitian=True) * design).sum(axis=1)
