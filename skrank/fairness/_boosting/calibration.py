"""One increasing map from the trees' margins to log-probabilities."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from skrank.fairness._boosting.adversary import balancing_weights
from skrank.fairness._boosting.folds import deal, rows_repeat
from skrank.fairness._boosting.rounds import Boosted, Recipe, Sample, boost, probability_and_loss

_N_FOLDS = 4
_ENOUGH_HELD_OUT = 3000  # Effective rows, for a slope and an intercept per class.
_ROWS_PER_LEAF = 25
_MAX_ROWS = 200_000
_LOG_SLOPE_RANGE = (np.log(0.02), np.log(1000.0))


def calibrate(
    method: str | None,
    boosted: Boosted,
    train: Sample,
    recipe: Recipe,
    prior: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """Return the slope and the class intercepts that turn the trees' margins into logits."""
    recipe = replace(recipe, n_rounds=boosted.booster.num_boosted_rounds())
    margins, masses = [boosted.margins], [train.mass]
    if method == "cv" or (method == "auto" and _can_memorise(train, recipe)):
        margins, masses = _held_out_margins(train, recipe, rng)
    if method is None or not margins:
        return 1.0, np.log(prior)
    return fit_calibration(np.concatenate(margins), np.concatenate(masses), prior)


def _effective_size(mass: np.ndarray) -> float:
    """Return how many evenly labelled rows would tell as much as these distinct ones."""
    counts = np.count_nonzero(mass, axis=0)
    counts = counts[counts > 0]
    return float(len(counts) ** 2 / (1 / counts).sum())


def _can_memorise(train: Sample, recipe: Recipe) -> bool:
    """Whether the trees have so many leaves that their training margins may be overconfident."""
    depth = recipe.params["max_depth"] or 30
    leaves = recipe.learning_rate * recipe.n_rounds * 2.0 ** min(depth, 30)
    choice = max(1.0, recipe.n_choices / 100)
    return _effective_size(train.mass) < _ROWS_PER_LEAF * leaves * choice


def _held_out_margins(
    train: Sample, recipe: Recipe, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Boost again without each fold, until enough rows have margins. Return those and the mass."""
    n_folds = int(np.ceil(_ENOUGH_HELD_OUT * _N_FOLDS / _effective_size(train.mass)))
    recipe = replace(
        recipe, rules=recipe.rules and replace(recipe.rules, rests=True), patience=None
    )
    margins, masses = [], []
    for held in deal(train.mass, np.full(min(n_folds, _N_FOLDS), 1 / _N_FOLDS), rng):
        if held.any():
            rest, fold = train.with_mass(train.mass - held), train.with_mass(held)
            booster = boost(rest, recipe, None, "Calibrating").booster
            margins.append(booster.inplace_predict(fold.features, predict_type="margin"))
            masses.append(fold.mass)
    return margins, masses


def fit_calibration(
    margins: np.ndarray, mass: np.ndarray, prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the slope and the class intercepts that best turn `margins` into logits.

    This is Platt's scaling, or temperature scaling for more classes, with the classes weighted to
    the `prior`. Weak penalties pull towards the margins as they are, which decides what little
    data cannot. A class without mass keeps its prior.
    """
    margins, mass = margins[:_MAX_ROWS].astype(np.float64), mass[:_MAX_ROWS]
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
