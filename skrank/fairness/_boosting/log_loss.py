"""The log loss. Two classes have one margin, for the second against the first; more, one each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from skrank.fairness._boosting.loss import Line, Loss

_LOG_SLOPE_RANGE = (np.log(0.02), np.log(1000.0))


def as_logits(margins: np.ndarray) -> np.ndarray:
    """Return a column for every class, also where there are two."""
    margins = margins.astype(np.float64)
    return np.column_stack([np.zeros(len(margins)), margins]) if margins.ndim == 1 else margins


def losses_by_class(margins: np.ndarray) -> np.ndarray:
    if margins.ndim == 1:
        loss = np.empty((len(margins), 2))
        shared = np.log1p(np.exp(-np.abs(margins)))
        loss[:, 0], loss[:, 1] = shared + np.maximum(margins, 0), shared - np.minimum(margins, 0)
        return loss
    loss = margins.max(axis=1, keepdims=True) - margins
    return loss + np.log(np.exp(-loss).sum(axis=1, keepdims=True))


def probabilities(margins: np.ndarray) -> np.ndarray:
    return np.exp(-losses_by_class(margins))


def likeliest(margins: np.ndarray) -> np.ndarray:
    return (margins > 0).astype(int) if margins.ndim == 1 else margins.argmax(axis=1)


@dataclass(frozen=True)
class LogLoss(Loss):
    """Training gives each class the same weight if `is_balanced`. Calibration gives the `prior`."""

    prior: np.ndarray
    is_balanced: bool = True
    together = False

    def booster_parameters(self) -> dict[str, Any]:
        if len(self.prior) == 2:
            own = {"objective": "binary:logistic", "base_score": 0.5}
        else:
            own = {"objective": "multi:softprob", "base_score": 0.0, "num_class": len(self.prior)}
        return own | {"max_delta_step": 2}

    def by_label(self, margins: np.ndarray) -> np.ndarray:
        return losses_by_class(margins)

    def derivatives(
        self, margins: np.ndarray, by_label: np.ndarray, mass: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        probability = np.exp(-by_label)
        if margins.ndim == 1:
            (p0, p1), (mass0, mass1) = probability.T, mass.T
            return mass0 * p1 - mass1 * p0, (mass0 + mass1) * np.maximum(p0 * p1, 1e-9)
        total = mass.sum(axis=1, keepdims=True)
        curvature = np.maximum(2 * probability * (1 - probability), 1e-9)  # As in XGBoost 3.0.
        return total * probability - mass, total * curvature

    def label_weights(self, mass: np.ndarray) -> np.ndarray:
        if not self.is_balanced:
            return super().label_weights(mass)
        totals = mass.sum(axis=0)
        even = totals.sum() / np.count_nonzero(totals)
        return np.divide(even, totals, out=np.zeros(len(totals)), where=totals > 0)

    def of_constant(self, mass: np.ndarray) -> float:
        return np.log(np.count_nonzero(mass.any(axis=0)))

    def calibration(self, held_out: tuple[np.ndarray, np.ndarray] | None) -> Line:
        """This is Platt's scaling, or temperature scaling for more classes.

        A class without mass keeps its prior.
        """
        slope, offsets = 1.0, np.log(self.prior)
        if held_out is not None and (present := held_out[1].any(axis=0)).sum() > 1:
            logits, mass = as_logits(held_out[0])[:, present], held_out[1][:, present]
            target = self.shares(mass) * self.prior[present]
            slope, shifts = _scale(
                logits, offsets[present], target * self.count(mass) / target.sum()
            )
            offsets[present] += shifts
        return Line(slope, np.diff(offsets) if len(offsets) == 2 else offsets)

    def slope_information(self, margins: np.ndarray, mass: np.ndarray) -> float:
        natural = replace(self, prior=np.maximum(mass.sum(axis=0) / mass.sum(), 1e-15))
        calibrated = natural.calibration((margins, mass))(margins)
        logits, probability = as_logits(calibrated), probabilities(calibrated)
        weights = mass.sum(axis=1) * self.count(mass) / mass.sum()
        doubt = weights[:, None] * probability * (1 - probability) + 1e-300
        logits -= np.average(logits, axis=0, weights=doubt)  # The intercepts take that part.
        deviations = logits - (probability * logits).sum(axis=1, keepdims=True)
        return float(weights @ (probability * np.square(deviations)).sum(axis=1))


def _scale(logits: np.ndarray, offsets: np.ndarray, mass: np.ndarray) -> tuple[float, np.ndarray]:
    """Weak penalties pull towards the logits as they are, which decides what little data cannot."""
    total, n_rows = mass.sum(axis=1, keepdims=True), mass.sum()

    def objective(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        slope = np.exp(unknowns[0])
        loss = losses_by_class(slope * logits + offsets + unknowns[1:])
        residual = total * np.exp(-loss) - mass
        gradient = np.r_[slope * np.vdot(residual, logits), residual.sum(axis=0)]
        value = np.vdot(mass, loss) + unknowns @ unknowns / 2
        return value / n_rows, (gradient + unknowns) / n_rows

    best = minimize(
        objective,
        np.zeros(1 + len(offsets)),
        method="L-BFGS-B",
        jac=True,
        bounds=[_LOG_SLOPE_RANGE] + [(None, None)] * len(offsets),
        options={"ftol": 1e-12, "gtol": 1e-7},
    ).x
    return float(np.exp(best[0])), best[1:]
