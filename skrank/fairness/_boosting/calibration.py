"""One increasing map from the trees' margins to log-probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import minimize

from skrank.fairness._boosting.folds import count_rows
from skrank.fairness._boosting.loss import LOG_LOSS

_LOG_SLOPE_RANGE = (np.log(0.02), np.log(1000.0))


def fit_calibration(
    margins: np.ndarray, mass: np.ndarray, prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the slope and the class intercepts that best turn `margins` into logits.

    This is Platt's scaling, or temperature scaling for more classes, with the classes weighted to
    the `prior`. Weak penalties pull towards the margins as they are, which decides what little
    data cannot. A class without mass keeps its prior.
    """
    margins = LOG_LOSS.logits(margins.astype(np.float64))
    present = mass.any(axis=0)
    offsets = np.log(prior)
    if present.sum() < 2:
        return 1.0, offsets
    margins, mass = margins[:, present], mass[:, present]
    n_rows = count_rows(mass)
    target = LOG_LOSS.shares(mass) * prior[present]
    target *= n_rows / target.sum()
    total = target.sum(axis=1, keepdims=True)

    def objective(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        slope = np.exp(unknowns[0])
        loss = LOG_LOSS.by_label(slope * margins + offsets[present] + unknowns[1:])
        residual = total * np.exp(-loss) - target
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


def slope_information(margins: np.ndarray, mass: np.ndarray) -> float:
    """Return what these held-out rows tell of the slope: one over its squared relative error."""
    slope, offsets = fit_calibration(
        margins, mass, np.maximum(mass.sum(axis=0) / mass.sum(), 1e-15)
    )
    logits = slope * LOG_LOSS.logits(margins.astype(np.float64))
    probability = LOG_LOSS.probabilities(logits + offsets)
    weights = mass.sum(axis=1) * count_rows(mass) / mass.sum()
    doubt = weights[:, None] * probability * (1 - probability) + 1e-300
    logits -= np.average(logits, axis=0, weights=doubt)  # The intercepts take that part.
    deviations = logits - (probability * logits).sum(axis=1, keepdims=True)
    return float(weights @ (probability * np.square(deviations)).sum(axis=1))


def class_prior(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the share of each class that the probabilities assume."""
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        weights = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
        # An extra key may be a class that this fold lacks; beside a missing one it is a mistake.
        if (extra := set(class_weight) - set(labels)) and set(labels) - set(class_weight):
            raise ValueError(f"class_weight names {extra.pop()!r}, but y holds {sorted(labels)}.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError(f"class_weight must be finite and positive; got {class_weight!r}.")
        totals = totals * weights
    elif class_weight == "balanced":
        totals = np.ones(len(classes))
    elif class_weight is not None:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    return np.maximum(totals / totals.sum(), 1e-15)
