"""Boosting against the adversary."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from skrank._core.progress import progress
from skrank.fairness._boosting.adversary import Adversary, Rules, Turn, balancing_weights
from skrank.fairness._transport.problem import Plan


@dataclass(frozen=True)
class Sample:
    """Rows as the trees see them and as points in the fair space, with their mass per label."""

    features: Any
    mass: np.ndarray
    points: np.ndarray

    def with_mass(self, mass: np.ndarray) -> "Sample":
        """Return the rows that have some of this other mass."""
        rows = np.flatnonzero(mass.any(axis=1))
        if len(rows) == len(mass):
            return Sample(self.features, mass, self.points)
        return Sample(self.features[rows], mass[rows], self.points[rows])


@dataclass(frozen=True)
class Recipe:
    """How to boost. Without `rules` there is no adversary.

    `params` go to XGBoost, and `matrix_options` to its data matrices. `n_choices` counts the
    columns and levels that a split chooses among.
    """

    params: dict[str, Any]
    matrix_options: dict[str, Any]
    n_choices: int
    rules: Rules | None
    learning_rate: float
    n_rounds: int
    patience: int | None
    verbose: bool


@dataclass(frozen=True)
class Boosted:
    """The trees that are kept, their margins on the training rows, and every round's figures."""

    booster: xgboost.Booster
    margins: np.ndarray
    history: dict[str, np.ndarray]
    plans: dict[int, Plan]


def boost(
    train: Sample, recipe: Recipe, validation: Sample | None = None, description: str = "BuDRO"
) -> Boosted:
    """Fit each round's trees to the mass as the adversary has moved it, with balanced classes.

    With the recipe's `patience`, stop once the `validation` loss has not improved for that many
    rounds, and keep the trees up to its best.
    """
    options = recipe.matrix_options
    matrix = xgboost.QuantileDMatrix(train.features, weight=train.mass.sum(axis=1), **options)
    matrices = [matrix]
    if validation is not None:
        matrices.append(xgboost.QuantileDMatrix(validation.features, ref=matrix, **options))
    booster = xgboost.Booster(recipe.params | {"learning_rate": recipe.learning_rate}, matrices)
    rules = recipe.rules
    adversary = rules and Adversary(train.points, train.mass, rules, recipe.learning_rate)
    n_rows, n_classes = train.mass.shape
    shares, class_weight = balanced_shares(train.mass), balancing_weights(train.mass)
    # Sums of multiples of this are exact, so they do not depend on how threads divide the rows.
    grid = 2.0 ** (np.ceil(np.log2(train.mass.sum())) - 50)

    best_margins = margins = np.zeros(n_rows if n_classes == 2 else (n_rows, n_classes))
    turns: list[Turn] = []
    losses, validation_losses = [], []
    for step in progress(range(recipe.n_rounds), description, recipe.verbose):
        probability, loss = probability_and_loss(margins)
        losses.append(np.vdot(shares, loss))
        turns.append(adversary.move(step, loss, losses[-1]) if adversary else Turn(0.0, 0.0, 0.0))
        mass = adversary.arrivals if adversary else train.mass
        derivatives = _derivatives(probability, mass * class_weight)
        gradient, hessian = ((np.rint(d / grid) * grid).astype(np.float32) for d in derivatives)
        booster.boost(matrix, step, grad=gradient, hess=hessian)
        margins = _margins(booster, matrix)
        if validation is not None:
            _, loss = probability_and_loss(_margins(booster, matrices[1]))
            validation_losses.append(np.vdot(balanced_shares(validation.mass), loss))
        best = step if recipe.patience is None else int(np.argmin(validation_losses))
        if best == step:
            best_margins = margins
        elif step - best == recipe.patience:
            break

    gain, cost, price = np.array(turns).T
    history = {"loss": np.array(losses), "robust_loss": losses + gain, "cost": cost, "price": price}
    if validation is not None:
        history["validation_loss"] = np.array(validation_losses)
    booster = booster[: best + 1]  # A copy, which lets go of the matrices.
    booster.set_param("device", "cpu")
    return Boosted(booster, best_margins, history, adversary.plans if adversary else {})


def balanced_shares(mass: np.ndarray) -> np.ndarray:
    """Scale the mass so that it sums to 1, evenly between the classes."""
    return mass * (balancing_weights(mass) / mass.sum())


def probability_and_loss(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's probability and log loss per label. Two classes have one margin."""
    if margins.ndim == 1:
        loss = np.empty((len(margins), 2))
        shared = np.log1p(np.exp(-np.abs(margins)))
        loss[:, 0], loss[:, 1] = shared + np.maximum(margins, 0), shared - np.minimum(margins, 0)
    else:
        loss = margins.max(axis=1, keepdims=True) - margins
        loss += np.log(np.exp(-loss).sum(axis=1, keepdims=True))
    return np.exp(-loss), loss


def _derivatives(probability: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and Hessian of the loss of rows that hold some mass of every label."""
    if mass.shape[1] == 2:
        (p0, p1), (mass0, mass1) = probability.T, mass.T
        return mass0 * p1 - mass1 * p0, (mass0 + mass1) * np.maximum(p0 * p1, 1e-9)
    total = mass.sum(axis=1, keepdims=True)
    curvature = np.maximum(2 * probability * (1 - probability), 1e-9)  # As in XGBoost 3.0.
    return total * probability - mass, total * curvature


def _margins(booster: xgboost.Booster, matrix: xgboost.DMatrix) -> np.ndarray:
    """XGBoost keeps these up to date for the matrices that it was made with."""
    return booster.predict(matrix, output_margin=True, validate_features=False).astype(np.float64)
