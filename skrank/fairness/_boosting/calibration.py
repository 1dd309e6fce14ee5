"""One increasing map from the trees' margins to log-probabilities."""

import numpy as np
from scipy.optimize import minimize

from skrank.fairness._boosting.adversary import balancing_weights
from skrank.fairness._boosting.folds import rows_repeat
from skrank.fairness._boosting.rounds import probability_and_loss

_LOG_SLOPE_RANGE = (np.log(0.02), np.log(1000.0))


def fit_calibration(
    margins: np.ndarray, mass: np.ndarray, prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the slope and the class intercepts that best turn `margins` into logits.

    This is Platt's scaling, or temperature scaling for more classes, with the classes weighted to
    the `prior`. Weak penalties pull towards the margins as they are, which decides what little
    data cannot. A class without mass keeps its prior.
    """
    margins = margins.astype(np.float64)
    present = mass.any(axis=0)
    offsets = np.log(prior)
    if present.sum() < 2:
        return 1.0, offsets
    if margins.ndim == 1:
        margins = np.column_stack([np.zeros(len(margins)), margins])
    margins, mass = margins[:, present], mass[:, present]
    n_rows = max(np.count_nonzero(mass), mass.sum() if rows_repeat(mass) else 0)
    target = mass * balancing_weights(mass) * prior[present]
    target *= n_rows / target.sum()
    total = target.sum(axis=1, keepdims=True)

    def objective(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        slope = np.exp(unknowns[0])
        probability, loss = probability_and_loss(slope * margins + offsets[present] + unknowns[1:])
        residual = total * probability - target
        gradient = np.r_[slope * np.vdot(residual, margins), residual.sum(axis=0)]
        value = np.vdot(target, loss) + unknowns @ unknowns / 2
        return value / n_rows, (gradient + unknowns) / n_rows

    best = minimize(
        objective,
        np.zeros(1 + present.sum()),
        method="L-BFGS-B",
        jac=True,
        bounds=[_LOG_SLOPE_RANGE] + [(None, None)] * present.sum(),
        options={"ftol": 1e-12, "gtol": 1e-7},
    ).x
    offsets[present] += best[1:]
    return float(np.exp(best[0])), offsets
