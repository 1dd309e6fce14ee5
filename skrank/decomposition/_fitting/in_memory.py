"""A fit to counts in memory: start, estimate batch effects and dispersions, then solve."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skrank.decomposition._fitting.start import kmeans_start, random_start
from skrank.decomposition._kernels.entries import batch_totals, sum_by_batch
from skrank.decomposition._kernels.lanes import padded
from skrank.decomposition._kernels.sparse import TINY
from skrank.decomposition._objective.counts import SMALLEST_PEAK, Counts
from skrank.decomposition._objective.evidence import batch_effects, count_unit, weigh_block
from skrank.decomposition._objective.likelihood import Factors, Likelihood, Objective
from skrank.decomposition._objective.model import Model
from skrank.decomposition._objective.row_solver import ROUGH, RowSolver
from skrank.decomposition._objective.weights import feature_weights
from skrank.decomposition._solvers import em
from skrank.decomposition._solvers.extrapolation import FLOOR
from skrank.decomposition._solvers.history import History

_PILOT_PASSES = 15
_MOST_BATCH_ROUNDS = 20
_DISPERSION_PASSES = (5, 15, 120, 15, 15)  # At most, before each estimate.


@dataclass(frozen=True)
class Setup:
    """How to fit. `objective` holds the given dispersions, or a first guess to be improved."""

    objective: Objective
    learn_dispersions: bool
    solve: Callable[[Counts, Factors, Objective, History], Factors]
    init: str
    rng: np.random.Generator
    profiles: np.ndarray | None = None  # Custom starting factors.
    loadings: np.ndarray | None = None
    weights: Any = None  # As `feature_weights` takes them.


def fit_counts(counts: Counts, setup: Setup, history: History) -> Model:
    """Fit a model, and fill in `history`."""
    scaled, factors, objective = prepare(counts, setup, history.max_iter)
    factors = setup.solve(scaled, factors, objective.on_scaled_counts(), history)
    return model_at(counts, factors, objective).ordered()


def prepare(counts: Counts, setup: Setup, max_iter: int) -> tuple[Counts, Factors, Objective]:
    """Return the counts times the weights, a start for those, and the objective in full."""
    if 0 < counts.row_totals.max() < SMALLEST_PEAK:
        raise ValueError(f"X has no row total above {SMALLEST_PEAK:.0e}. Multiply X by a constant.")
    objective = setup.objective._replace(weights=feature_weights(counts, setup.weights))
    scaled, poisson = counts.times(objective.weights), Likelihood(objective.likelihood.effects)
    if poisson.has_batches:
        observed = counts.sum(batch_totals, counts.batch, n_batches=len(poisson.effects))
        unit = count_unit(observed.sum(), counts.matrix.nnz)
        expected = observed.sum(axis=1, keepdims=True) * counts.feature_totals
        poisson = Likelihood(batch_effects(observed, expected, unit))
    if setup.profiles is not None and objective.weights is not None:
        setup = replace(setup, profiles=setup.profiles * objective.weights[:, None])
    factors = _start(scaled, setup, poisson)
    if poisson.has_batches:
        pilot = objective._replace(likelihood=poisson, weights=None)
        factors, poisson = _learn_effects(scaled, factors, pilot, observed, unit)
    objective = objective._replace(
        likelihood=replace(objective.likelihood, effects=poisson.effects)
    )
    if setup.learn_dispersions:
        factors, objective = _learn_dispersions(counts, scaled, factors, objective, max_iter)
    return scaled, factors, objective


def model_at(counts: Counts, factors: Factors, objective: Objective) -> Model:
    """Weigh the counts at factors that were fitted to them times the weights."""
    profiles = factors.profiles.astype(float)
    if objective.weights is not None:
        profiles /= objective.weights[:, None]
    by_row = counts.batch, factors.loadings
    evidence = counts.sum(weigh_block, *by_row, profiles=padded(profiles), objective=objective)
    return Model(profiles[:, : objective.n_components].copy(), objective, evidence)


def _start(counts: Counts, setup: Setup, poisson: Likelihood) -> Factors:
    objective, k = setup.objective, setup.objective.n_components
    if setup.profiles is not None:
        return custom_start(counts, setup.profiles, setup.loadings, poisson, objective)
    if setup.init == "random":
        loadings, profiles = random_start(counts, k, setup.rng)
    else:
        loadings, profiles = kmeans_start(counts, k, poisson, setup.rng)
    if any(objective.loading_penalty) or any(objective.profile_penalty):
        # Penalties depend on how the factors share their scale; scikit-learn starts it even.
        norms = [np.linalg.norm(factor.astype(float), axis=0) for factor in (loadings, profiles)]
        balance = np.sqrt((norms[0] + TINY) / (norms[1] + TINY))
        return Factors.of(loadings / balance, profiles * balance)
    return Factors(loadings, profiles)


def custom_start(
    counts: Counts,
    profiles: np.ndarray,
    loadings: np.ndarray | None,
    likelihood: Likelihood,
    objective: Objective,
) -> Factors:
    """Lift zeros, which multiplicative updates could not leave, and find missing loadings."""
    k = objective.n_components
    scales = np.where(profiles.any(axis=0), profiles.sum(axis=0), 1.0)
    frequencies = counts.feature_totals / max(counts.feature_totals.sum(), TINY)
    profiles = np.maximum(profiles, FLOOR * frequencies[:, None] * scales)
    if loadings is None:
        seen = counts.feature_totals > 0
        row_solver = RowSolver(profiles, likelihood, objective.loading_penalty, seen, np.zeros(k))
        by_block = counts.map(row_solver.loadings, counts.batch, precision=ROUGH)
        loadings = np.concatenate(list(by_block))[:, :k]
    return Factors.of(np.maximum(loadings, FLOOR * counts.row_totals[:, None] / scales), profiles)


def _learn_effects(
    counts: Counts, factors: Factors, objective: Objective, observed: np.ndarray, unit: float
) -> tuple[Factors, Likelihood]:
    """Alternate short Poisson fits with new effects, which come to allow for each batch's mix."""
    last_loss = np.inf
    for _ in range(_MOST_BATCH_ROUNDS):
        pilot = History(_PILOT_PASSES, tol=0)
        factors = em.solve(counts, factors, objective, pilot)
        expected = sum_by_batch(factors.loadings, counts.batch, len(observed)) @ factors.profiles.T
        poisson = Likelihood(batch_effects(observed, expected, unit))
        objective = objective._replace(likelihood=poisson)
        if last_loss - pilot.losses[-1] < 1e-4 * last_loss:
            break
        last_loss = pilot.losses[-1]
    return factors, poisson


def _learn_dispersions(
    counts: Counts, scaled: Counts, factors: Factors, objective: Objective, max_iter: int
) -> tuple[Factors, Objective]:
    """Alternate short fits with new dispersions.

    A Poisson fit spends its components on the noise of the largest features, which then look
    exact. So the Poisson start is brief, and all features share the first estimate.
    """
    fitted = objective._replace(likelihood=Likelihood(objective.likelihood.effects))
    for index, n_passes in enumerate(_DISPERSION_PASSES):
        brief = History(min(n_passes, max_iter), tol=5e-4)
        factors = em.solve(scaled, factors, fitted.on_scaled_counts(), brief)
        evidence = model_at(counts, factors, objective).evidence
        shared = np.full(counts.shape[1], evidence.typical_dispersion())
        dispersions = evidence.dispersions() if index else shared
        likelihood = replace(objective.likelihood, dispersions=dispersions)
        objective = fitted = objective._replace(likelihood=likelihood)
    return factors, objective
