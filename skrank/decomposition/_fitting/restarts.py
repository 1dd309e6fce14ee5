"""A consensus of many fits to counts in memory."""

from dataclasses import replace

import numpy as np

from skrank._core.progress import progress
from skrank.decomposition._fitting.in_memory import Setup, custom_start, model_at, prepare
from skrank.decomposition._fitting.least_squares import Sketch
from skrank.decomposition._fitting.matching import Pool
from skrank.decomposition._fitting.start import unit_sums
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.model import Model
from skrank.decomposition._objective.weights import feature_spreads
from skrank.decomposition._solvers import em
from skrank.decomposition._solvers.history import History

_PILOT_PASSES = 20
_SETTLING_PASSES = 15
_PRIOR_VARIANCES = 3
_KEPT_SHARE = 0.75  # Of the restarts, by their loss.


def fit_consensus(
    counts: Counts, setup: Setup, history: History, *, n_restarts: int, sparsity: float
) -> Model:
    """Fit a model, and fill in `history` from the restart with the lowest loss.

    One pilot fit sets the batch effects, the dispersions and the scale of the penalty, so that all
    restarts lower the same loss.
    """
    seeds = np.random.default_rng(setup.rng.integers(2**63)).spawn(n_restarts)
    # Chance in what all restarts share would not average out, so that has one seed for ever.
    setup = replace(setup, rng=np.random.default_rng(0))
    scaled, factors, objective = prepare(counts, setup, history.max_iter)
    k, shared = objective.n_components, objective.on_scaled_counts()
    pilot = History(_PILOT_PASSES, tol=0)
    em.solve(scaled, factors, shared, pilot)
    shared = shared._replace(sparsity=sparsity * pilot.losses[-1] / max(counts.matrix.nnz, 1))
    spreads = feature_spreads(counts) * (1 if objective.weights is None else objective.weights)
    # Standardised in full, genes with a handful of counts would each claim a component.
    softened = np.sqrt(spreads**2 + _PRIOR_VARIANCES * np.mean(spreads**2))
    sketch = Sketch.of(scaled, softened, k, len(shared.likelihood.effects), setup.rng)
    serial = scaled.on_one_thread()

    def restart(rng: np.random.Generator) -> tuple[History, np.ndarray]:
        own = History(history.max_iter, history.tol)
        profiles = em.solve(serial, sketch.start(k, rng), shared, own).profiles
        return own, unit_sums(profiles[:, :k]).T

    results = counts.threads.map(restart, seeds)
    fits = list(progress(results, "Restarts", history.verbose, n_restarts))
    histories, components = zip(*sorted(fits, key=lambda fit: fit[0].losses[-1]), strict=True)
    n_kept = int(np.ceil(_KEPT_SHARE * n_restarts))
    history.losses, history.seconds = histories[0].losses, histories[0].seconds
    history.converged = all(own.converged for own in histories[:n_kept])

    pool = Pool(np.array(components), unit_sums(scaled.feature_totals), spreads)
    # Medians come from different fits. A few passes, too few to leave them, make them fit together.
    start = custom_start(scaled, pool.medians(n_kept).T, None, shared.likelihood, shared)
    factors = em.solve(scaled, start, shared, History(_SETTLING_PASSES, tol=0))
    stability = pool.stability(unit_sums(factors.profiles[:, :k]).T)
    return replace(model_at(counts, factors, objective), stability=stability).ordered()
