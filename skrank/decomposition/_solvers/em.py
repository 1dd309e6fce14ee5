"""Extrapolated expectation-maximisation: one sweep of the counts updates both factors."""

import numpy as np

from skrank.decomposition._kernels.lanes import padded_zeros
from skrank.decomposition._kernels.sparse import TINY, sweep
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.likelihood import SMALL_SHARE, Factors, Objective
from skrank.decomposition._solvers.extrapolation import MovingFactor, Strides
from skrank.decomposition._solvers.history import History

_WINDOW = 10
_LONGEST_CYCLE = 15


def solve(counts: Counts, start: Factors, objective: Objective, history: History) -> Factors:
    """Lower the objective from `start`, one pass per iteration."""
    is_poisson = objective.likelihood.dispersions is None
    return (_Poisson if is_poisson else _NegativeBinomial)(counts, start, objective).run(history)


def _momentum(n_steps: int) -> float:
    return (n_steps + 6) / (n_steps + 7) if n_steps else 0.0


class _Poisson:
    strides = Strides(1.5, 1.3), Strides(1.0, 1.3)  # Of loadings, and of profiles.

    def __init__(self, counts: Counts, start: Factors, objective: Objective) -> None:
        self.counts, self.likelihood = counts, objective.likelihood
        self.sparsity = float(objective.sparsity)
        k = self.n_live = objective.n_components
        self.loadings = MovingFactor(
            start.loadings,
            counts.row_totals,
            k,
            objective.loading_penalty,
            self.strides[0],
            self.sparsity,
        )
        penalty = objective.profile_penalty.times(counts.shape[0])
        self.profiles = MovingFactor(
            start.profiles, counts.feature_totals, k, penalty, self.strides[1]
        )
        self.loading_gains = self.loadings.empty_gains()
        self.profile_gains = self.profiles.empty_gains(len(counts))
        self.offset = counts.sum(self.likelihood.offset, counts.batch)

    def run(self, history: History) -> Factors:
        """Each sweep also gives the loss; if that rose, take back the momentum."""
        best, n_steps = np.inf, 0
        for _ in history.iterations(_WINDOW):
            loss = self.sweep() + self.fixed_loss()
            costs = self.loading_costs()
            if self.likelihood.has_batches:
                loss += (costs * self.loadings.point).sum()
            else:
                loss += costs[0] @ self.loadings.sums
            if loss > best and n_steps > 1:
                self.loading_gains[:] = self.profile_gains[:] = n_steps = 0
                for factor in (self.loadings, self.profiles):
                    factor.reset(factor.reached)
            else:
                best, momentum, threads = loss, _momentum(n_steps), self.counts.threads
                self.loadings.update(self.loading_gains, costs, momentum, threads)
                self.profiles.update(self.profile_gains, self.profile_costs(), momentum, threads)
                n_steps += 1
            history.record(best)
        return Factors.of(self.loadings.reached, self.profiles.reached)

    def sweep(self) -> float:
        """Fill in the gains at the present point, and return the stored entries' loss."""
        counts, loadings, profiles = self.counts, self.loadings.point, self.profiles.point
        panels = counts.panels if self.likelihood.dispersions is None else []

        def task(index: int) -> float:
            rows = counts.runs[index]
            gains = self.loading_gains[0, rows], self.profile_gains[index]
            if panels:
                panel, rest = panels[index]
                loss = sweep(rest, profiles, loadings[rows], *gains[::-1]).sum()
                return loss + panel.sweep(loadings[rows], profiles, *gains, self.n_live)
            damping = self.likelihood.damping(counts.batch[rows], pull=1.0)
            return sweep(counts.block(index), loadings[rows], profiles, *gains, damping).sum()

        return sum(counts.threads.map(task, range(len(counts))))

    def fixed_loss(self) -> float:
        """Return the loss that needs no sweep: the offset and the penalties."""
        factors = self.loadings, self.profiles
        loss = self.offset + sum(factor.penalty(factor.point) for factor in factors)
        if self.sparsity:
            explained = self.loadings.point * self.loading_costs().astype(np.float32)
            small = SMALL_SHARE * np.einsum("ij->i", explained)[:, None] + TINY
            loss += self.sparsity * np.log(1 + explained / small).sum(dtype=float)
        return loss

    def loading_costs(self) -> np.ndarray:
        if not self.likelihood.has_batches:
            return self.profiles.sums[None]
        return self.likelihood.poisson_loading_costs(self.profiles.point)[self.counts.batch]

    def profile_costs(self, *, plain: bool = True) -> np.ndarray:
        """Return Poisson costs at the loadings' last plain update, or at their point.

        Costs that followed the strides would undo them, and the two factors would swing.
        """
        if not self.likelihood.has_batches:
            return (self.loadings.plain_sums if plain else self.loadings.sums)[None]
        loadings = self.loadings.plain if plain else self.loadings.point
        return self.likelihood.poisson_profile_costs(loadings, self.counts.batch)


class _NegativeBinomial(_Poisson):
    """Stored entries are exact in every sweep. The zeros' small departure from Poisson is not.

    That part needs every entry of the matrix, so it is measured every few passes, with the exact
    loss, and kept as a ratio to the Poisson costs in between.
    """

    def run(self, history: History) -> Factors:
        best, n_steps, caution, next_check = np.inf, 0, 1.0, 0
        kept = Factors.of(self.loadings.point, self.profiles.point)
        sparsity = np.prod(self.counts.shape, dtype=float) / max(self.counts.matrix.nnz, 1)
        cycle = int(np.clip(0.7 * sparsity, 1, _LONGEST_CYCLE))  # Costs about what the sweeps do.
        for iteration in history.iterations(max(_WINDOW, 3 * cycle)):
            is_check = iteration in (next_check, history.max_iter - 1)
            if is_check:
                loss, exact = self.evaluate()
                if loss <= best:
                    best, kept = loss, Factors.of(self.loadings.point, self.profiles.point)
                    kept_exact, caution = exact, max(1.0, 0.8 * caution)
                else:
                    self.loadings.reset(kept.loadings)
                    self.profiles.reset(kept.profiles)
                    n_steps, caution = 0, 2 * caution
                next_check = iteration + 1 + int((cycle - 1) / min(caution, 4))
            self.sweep()
            gains = self.loading_gains, self.profile_gains.sum(axis=0, keepdims=True)
            self.profile_gains[:] = 0
            costs = self.loading_costs(), self.profile_costs(plain=False)
            if is_check:
                sides = zip(gains, costs, kept_exact, strict=True)
                corrections = [
                    _Correction(gain, cost, *pair, caution) for gain, cost, pair in sides
                ]
            momentum, threads = _momentum(n_steps), self.counts.threads
            for correction, gain, cost in zip(corrections, gains, costs, strict=True):
                correction.apply(gain, cost)
            self.loadings.update(gains[0], corrections[0].scale(costs[0]), momentum, threads)
            self.profiles.update(
                gains[1], corrections[1].scale(self.profile_costs()), momentum, threads
            )
            n_steps += 1
            history.record(best)
        return kept

    def evaluate(self) -> tuple[float, list[tuple[np.ndarray, np.ndarray]]]:
        """Return the exact loss, and the exact gains and costs of each factor."""
        loadings = self.loadings.point
        gains, costs = padded_zeros(2, *loadings.shape)
        by_row = self.counts.batch, loadings, gains, costs
        slopes = self.counts.sum(self.likelihood.slopes, *by_row, profiles=self.profiles.point)
        exact = [(gains, costs), (slopes.profile_gains, slopes.profile_costs)]
        return slopes.loss + self.fixed_loss(), exact


class _Correction:
    """Turns a sweep's gains and the Poisson costs into a Fisher-scoring step for one factor."""

    def __init__(
        self,
        gains: np.ndarray,
        poisson_costs: np.ndarray,
        exact_gains: np.ndarray,
        exact_costs: np.ndarray,
        caution: float,
    ) -> None:
        costs = np.maximum(exact_costs + gains[0] - exact_gains, exact_costs)  # Same gradient.
        per_cost = (1 / np.maximum(poisson_costs, TINY)).astype(np.float32)
        # The exact costs are the Fisher weights. The further they are from Poisson's, the sooner
        # they go stale, and a full step would then swing back and forth.
        staleness = np.maximum(1 - exact_costs * per_cost, 0)
        weights = np.maximum(exact_costs * (1 + caution * staleness), 1e-3 * costs)
        self._weights = weights * per_cost
        self._surplus = (costs - weights) * per_cost
        self._least = 0.25 * np.minimum(weights / np.maximum(costs, TINY), 1)

    def apply(self, gains: np.ndarray, poisson_costs: np.ndarray) -> None:
        """Take from `gains` what `scale` takes from the costs, short of making them negative."""
        surplus = self._surplus * poisson_costs.astype(np.float32)
        np.maximum(gains - surplus, self._least * gains, out=gains)

    def scale(self, poisson_costs: np.ndarray) -> np.ndarray:
        return self._weights * poisson_costs.astype(np.float32)
