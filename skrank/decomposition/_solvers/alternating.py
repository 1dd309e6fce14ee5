"""The loop of Mukherjee and Fan: a few passes on one factor, then a few on the other."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skrank.decomposition._kernels.lanes import padded, padded_zeros
from skrank.decomposition._kernels.sparse import TINY
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.likelihood import Factors, Likelihood, Objective, Penalty
from skrank.decomposition._solvers.extrapolation import FLOOR
from skrank.decomposition._solvers.history import History
from skrank.decomposition._solvers.rows import Rows, penalised

# propose(rows, point, gradient, rates) makes one pass and returns the next point. `rates` is a
# column of step sizes, relative to one that suits the row.
Proposal = Callable[[Rows, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_GROWTH, _SHRINKAGE = 1.2, 0.5
_RATE_RANGE = (1e-12, 1e6)
_ROUNDING = 1e-6
_WINDOW = 10


class _Side:
    """A factor's counts, by its own rows, with its penalty and each row's step size."""

    def __init__(self, counts: Counts, penalty: Penalty, rate: float) -> None:
        self.counts, self.penalty = counts, penalty
        self.rates = np.full((counts.shape[0], 1), rate)


@dataclass(frozen=True)
class Alternating:
    """A solver made of a proposal and, if `adaptive`, the step rule of Udell et al."""

    propose: Proposal
    n_passes: int
    learning_rate: float
    adaptive: bool
    rng: np.random.Generator

    def __call__(
        self, counts: Counts, start: Factors, objective: Objective, history: History
    ) -> Factors:
        k, likelihood = objective.n_components, objective.likelihood
        penalties = objective.loading_penalty, objective.profile_penalty.times(counts.shape[0])
        by_sample = _Side(counts, penalties[0], self.learning_rate)
        by_feature = _Side(
            Counts(counts.matrix.T, counts.threads.count), penalties[1], self.learning_rate
        )
        offset = counts.sum(likelihood.offset, counts.batch)

        def measure(factors: Factors) -> tuple[float, Factors]:
            loss, costs = _tangent(counts, factors, likelihood)
            return loss + offset + penalties[0](factors[0]) + penalties[1](factors[1]), costs

        factors = start
        loss, costs = measure(factors)
        for _ in history.iterations(_WINDOW):
            loadings = self._descend(by_sample, *factors, costs.loadings, k)
            profile_costs = measure(Factors(loadings, factors.profiles))[1].profiles
            profiles = self._descend(by_feature, factors.profiles, loadings, profile_costs, k)
            with np.errstate(all="ignore"):
                new_loss, new_costs = measure(Factors(loadings, profiles))
            if new_loss <= loss or not self.adaptive:  # Under the rule, only rounding raises it.
                factors, loss, costs = Factors(loadings, profiles), new_loss, new_costs
            if not np.isfinite(loss):
                raise ValueError(
                    f"The fit diverged at learning_rate={self.learning_rate}. Lower it, or leave "
                    "adaptive_step=True."
                )
            history.record(loss)
        return factors

    def _descend(
        self, side: _Side, point: np.ndarray, other: np.ndarray, costs: np.ndarray, n_live: int
    ) -> np.ndarray:
        point, costs = padded(point), penalised(costs, side.penalty, n_live)
        totals = side.counts.row_totals[:, None]
        floors = padded(FLOOR * totals / np.maximum(costs[:, :n_live], TINY))
        rngs = self.rng.spawn(len(side.counts))

        def task(index: int) -> None:
            at, block = side.counts.runs[index], side.counts.block(index)
            arrays = floors[at], totals[at], padded_zeros(*point[at].shape)
            rows = Rows(block, other, costs[at], float(side.penalty.l2), *arrays, rngs[index])
            with np.errstate(all="ignore"):  # A step too long may overflow; it is then undone.
                self._make_passes(rows, point[at], side.rates[at])

        list(side.counts.threads.map(task, range(len(rngs))))
        return point

    def _make_passes(self, rows: Rows, point: np.ndarray, rates: np.ndarray) -> None:
        """Lengthen a row's step if it lowered the row's loss; otherwise undo and halve it."""
        losses, gradient = rows.evaluate(point)
        for _ in range(self.n_passes):
            trial = padded(np.maximum(self.propose(rows, point, gradient, rates), rows.floors))
            trial_losses, trial_gradient = rows.evaluate(trial)
            kept = (trial_losses <= losses) | (not self.adaptive)
            if self.adaptive:
                # A converged row fails by rounding half the time, which must not use up its step.
                is_close = trial_losses - losses <= _ROUNDING * rows.totals[:, 0]
                change = np.select([kept, is_close], [_GROWTH, 1 / _GROWTH], _SHRINKAGE)
                np.clip(rates * change[:, None], *_RATE_RANGE, out=rates)
            point[kept], gradient[kept] = trial[kept], trial_gradient[kept]
            losses[kept] = trial_losses[kept]


def _tangent(counts: Counts, factors: Factors, likelihood: Likelihood) -> tuple[float, Factors]:
    """Return the loss, and the costs of a Poisson-shaped bound on it that touches it here.

    The negative-binomial loss is -x log(rate) plus a concave function of the rate. That function
    lies below its tangent, so whatever lowers the bound lowers the loss.
    """
    gains, costs, poisson_gains, unused = padded_zeros(4, *factors.loadings.shape)
    by_row, profiles = (counts.batch, factors.loadings), factors.profiles
    exact = counts.sum(likelihood.slopes, *by_row, gains, costs, profiles=profiles)
    if likelihood.dispersions is None:
        return exact.loss, Factors(costs, exact.profile_costs)
    poisson = Likelihood(likelihood.effects)
    plain = counts.sum(poisson.slopes, *by_row, poisson_gains, unused, profiles=profiles)
    profile_costs = exact.profile_costs + np.maximum(plain.profile_gains - exact.profile_gains, 0)
    return exact.loss, Factors(costs + np.maximum(poisson_gains - gains, 0), profile_costs)
