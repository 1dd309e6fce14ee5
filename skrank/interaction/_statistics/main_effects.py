"""An additive model of the target, fitted by backfitting, whose residuals the pairs must explain.

Every covariate has a term. So has each column whose effect is evident given the terms before it;
a weaker effect is taken off within each pair's own table. Classes get a multinomial logit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from skrank._core.jit import kernel
from skrank.interaction._inputs.curves import Curve
from skrank.interaction._inputs.target import Target
from skrank.interaction._statistics.tails import surprise

_ROUNDS = 4
_MOST_SWEEPS = 1000  # Columns that are nearly collinear take hundreds.
_MOST_JUMPS = 8
_SLICES = 64  # Of a piece, in which to look for a jump.
_EVIDENT_JUMP = 6.0
_CONVERGED = 0.3  # The χ² that a whole sweep may still gain.
_ROWS_PER_HEIGHT = 5
_LEAST_NOISE = 1e-6  # As a share of y's variance. Below it, the fit's own error would be tested.


@dataclass(frozen=True)
class Fit:
    """(outputs, rows) values and their fit: indicators of classes, or one standardised target."""

    observed: np.ndarray
    expected: np.ndarray
    noise: float | None  # The variance of a continuous target's residuals.

    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return (parts, rows) uncorrelated residuals, and their variances.

        Part k asks whether a row is of class k, given that it is of no earlier one.
        """
        if self.noise is not None:
            return self.observed - self.expected, np.full(self.observed.shape, self.noise)
        is_left = self.observed[::-1].cumsum(axis=0)[:0:-1]
        chances = self.expected[:-1] / (self.expected[::-1].cumsum(axis=0)[:0:-1] + 1e-300)
        return is_left * (self.observed[:-1] - chances), is_left * chances * (1 - chances)

    def scored(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual and the variance of the outputs' sum, weighted by `scores`."""
        residuals = scores @ (self.observed - self.expected)
        if self.noise is not None:
            return residuals, np.ones(len(residuals))
        return residuals, np.square(scores) @ self.expected - np.square(scores @ self.expected)


def fit_main_effects(
    target: Target, covariates: list[Curve], columns: np.ndarray, curve: Callable[[int], Curve]
) -> Fit:
    """Fit the `covariates`, and those of the `columns` that matter alone."""
    model = _Model(target)
    chosen: list[int] = []
    for covariate in covariates:
        model.add(covariate)
    model.converge()
    needed = np.log(max(len(columns), 100))  # So that at most about one enters by chance.
    for _ in range(_ROUNDS):
        left, n_before = np.setdiff1d(columns, chosen).tolist(), len(chosen)
        evidence = np.array([model.evidence(curve(column)) for column in left])
        for place in np.argsort(-evidence, kind="stable")[: np.count_nonzero(evidence > needed)]:
            term = curve(left[place])
            if model.has_room(term) and model.evidence(term) > needed:
                model.add(term)
                chosen.append(left[place])
        if len(chosen) == n_before:
            break
        model.converge()
    for _ in range(_MOST_JUMPS):
        if (jump := model.find_jump()) is None or not model.has_room(jump):
            break
        model.add(jump)
        model.converge()
    return Fit(model.observed, model.expected, None if model.is_logit else model.noise)


class _Model:
    """The terms so far. Of two classes, only the second has margins."""

    def __init__(self, target: Target) -> None:
        self.is_logit = target.classes is not None
        if self.is_logit:
            self.observed = target.indicators.astype(np.float64)
            start = np.log(self.observed.mean(axis=1) / self.observed[0].mean())
        else:
            centred = target.values / np.abs(target.values).max()
            centred -= centred.mean()
            self.observed, start = centred[None] / centred.std(), np.zeros(1)
        n_outputs, self.n_rows = self.observed.shape
        self.outputs = range(n_outputs == 2, n_outputs)
        self.ridge = 0.1 if self.is_logit else 1e-6  # It keeps the logits of pure levels finite.
        self.margins = np.repeat(start[:, None], self.n_rows, axis=1)
        self.terms: list[tuple[Curve, np.ndarray]] = []
        self.n_heights = 1
        self._refresh()

    def evidence(self, curve: Curve) -> float:
        """Return -ln p of the score test of a new term."""
        steps = [self._step(curve, np.zeros(curve.size + 1), output) for output in self.outputs]
        n_parts = max(len(self.observed) - 1, 1)
        gain = sum(step[1] for step in steps) * n_parts / len(steps)
        return surprise(gain / self.noise, n_parts * max(steps[0][2] - 1, 1))

    def find_jump(self) -> Curve | None:
        """Return a term for the clearest threshold that straight pieces have missed, if any is.

        Left in the residuals, it would pass for an interaction of the columns correlated with it.
        """
        curves = [curve for curve, _ in self.terms]
        found = [(curve, output) for curve in curves for output in self.outputs]
        drifts = [self._drift(*each) for each in found]
        if max(drifts, default=0) < _EVIDENT_JUMP:
            return None
        curve, output = found[np.argmax(drifts)]
        places, codes = np.unique(curve.places, return_inverse=True)
        last = np.abs(np.bincount(codes, self.residuals[output]).cumsum()).argmax()
        return Curve((curve.places > places[last]).astype(np.float32), 2)

    def _drift(self, curve: Curve, output: int) -> float:
        """Return the largest squared running sum of residuals, over its variance in one piece."""
        sums = np.bincount((curve.places * _SLICES).astype(np.intp), self.residuals[output])
        variance = self.noise * self.weights[output].sum() / min(curve.size, _SLICES)
        return float(np.square(sums.cumsum()).max() / max(variance, 1e-300))

    def has_room(self, curve: Curve) -> bool:
        return (self.n_heights + curve.size - 2) * _ROWS_PER_HEIGHT <= self.n_rows

    def add(self, curve: Curve) -> None:
        self.terms.append((curve, np.zeros((len(self.observed), curve.size + 1))))
        self.n_heights += max(self._step(curve, np.zeros(curve.size + 1), -1)[2] - 1, 0)
        self._sweep(self.terms[-1:])

    def converge(self) -> None:
        for _ in range(_MOST_SWEEPS):
            if self._sweep(self.terms) < _CONVERGED * self.noise:
                break

    def _step(
        self, curve: Curve, heights: np.ndarray, output: int
    ) -> tuple[np.ndarray, float, int]:
        residuals, weights = self.residuals[output], self.weights[output]
        return _newton_step(curve.places, residuals, weights, heights, self.ridge)

    def _sweep(self, terms: list[tuple[Curve, np.ndarray]]) -> float:
        """Improve each term in turn on a quadratic model of the loss. Return the χ² gained."""
        gained = 0.0
        for output in self.outputs:
            change, steps = np.zeros(self.n_rows), []
            for curve, heights in terms:
                step, gain, _ = self._step(curve, heights[output], output)
                _move(curve.places, step, self.weights[output], self.residuals[output], change)
                steps.append(step)
                gained += gain
            # A logit's quadratic model holds only nearby.
            length = min(1.0, 2 / max(np.abs(change).max(), 1e-9)) if self.is_logit else 1.0
            self.margins[output] += length * change
            for (_, heights), step in zip(terms, steps, strict=True):
                heights[output] += length * step
            self._refresh()
        return gained

    def _refresh(self) -> None:
        if not self.is_logit:
            self.expected = self.margins
        elif len(self.margins) == 2:
            chances = expit(self.margins[1])
            self.expected = np.array([1 - chances, chances])
        else:
            self.expected = softmax(self.margins, axis=0)
        self.residuals = self.observed - self.expected
        if self.is_logit:
            self.weights, self.noise = self.expected * (1 - self.expected), 1.0
        else:
            self.weights, spare = np.ones_like(self.margins), max(self.n_rows - self.n_heights, 1)
            self.noise = max(float(np.square(self.residuals).sum()) / spare, _LEAST_NOISE)


@kernel
def _newton_step(
    places: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    heights: np.ndarray,
    ridge: float,
) -> tuple[np.ndarray, float, int]:
    """Return the best change of one term's heights, the χ² that it gains, and how many have rows.

    A row bears on two neighbouring heights, so the normal equations are tridiagonal.
    """
    size = len(heights)
    sums = np.zeros((size, 5))
    for row in range(len(places)):
        low = np.uint32(np.int32(places[row]))
        share = np.float64(places[row]) - low
        residual, weight = residuals[row], weights[row]
        sums[low, 0] += residual
        sums[low, 1] += residual * share
        sums[low, 2] += weight
        sums[low, 3] += weight * share
        sums[low, 4] += weight * share * share
    step, pivots, beside = np.empty(size), np.empty(size), np.empty(size)
    gain, n_used = 0.0, 0
    for at in range(size):
        step[at] = sums[at, 0] - sums[at, 1] - ridge * heights[at]
        own = sums[at, 2] - 2 * sums[at, 3] + sums[at, 4] + (sums[at - 1, 4] if at else 0.0)
        pivots[at], beside[at] = own + ridge, sums[at, 3] - sums[at, 4]
        n_used += own > 1e-9
        if at:
            factor = beside[at - 1] / pivots[at - 1]
            step[at] += sums[at - 1, 1] - factor * step[at - 1]
            pivots[at] -= factor * beside[at - 1]
        gain += step[at] ** 2 / pivots[at]
    for at in range(size - 1, -1, -1):
        step[at] = (step[at] - (beside[at] * step[at + 1] if at + 1 < size else 0.0)) / pivots[at]
    return step, gain, n_used


@kernel
def _move(
    places: np.ndarray,
    step: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    change: np.ndarray,
) -> None:
    for row in range(len(places)):
        low = np.uint32(np.int32(places[row]))
        moved = step[low] + (places[row] - low) * (step[low + 1] - step[low])
        change[row] += moved
        residuals[row] -= weights[row] * moved
