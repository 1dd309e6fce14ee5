"""Boosting against the adversary."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from skrank._core.progress import progress
from skrank.fairness._boosting.adversary import Adversary, Rules, Turn
from skrank.fairness._boosting.loss import LogLoss
from skrank.fairness._boosting.openmp import fork_safe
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

    loss: LogLoss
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


@fork_safe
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
    rules, objective = recipe.rules, recipe.loss
    adversary = rules and Adversary(
        train.points, train.mass, objective, rules, recipe.learning_rate
    )
    shares, class_weight = objective.shares(train.mass), objective.label_weights(train.mass)
    # Sums of multiples of this are exact, so they do not depend on how threads divide the rows.
    grid = 2.0 ** (np.ceil(np.log2(train.mass.sum())) - 50)

    best_margins = margins = objective.first_margins(train.mass)
    turns: list[Turn] = []
    losses, validation_losses = [], []
    for step in progress(range(recipe.n_rounds), description, recipe.verbose):
        loss = objective.by_label(margins)
        losses.append(np.vdot(shares, loss))
        turns.append(adversary.move(step, loss, losses[-1]) if adversary else Turn(0.0, 0.0, 0.0))
        mass = adversary.arrivals if adversary else train.mass
        derivatives = objective.derivatives(loss, mass * class_weight)
        gradient, hessian = ((np.rint(d / grid) * grid).astype(np.float32) for d in derivatives)
        booster.boost(matrix, step, grad=gradient, hess=hessian)
        margins = _margins(booster, matrix)
        if validation is not None:
            loss = objective.by_label(_margins(booster, matrices[1]))
            validation_losses.append(np.vdot(objective.shares(validation.mass), loss))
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


def _margins(booster: xgboost.Booster, matrix: xgboost.DMatrix) -> np.ndarray:
    """XGBoost keeps these up to date for the matrices that it was made with."""
    return booster.predict(matrix, output_margin=True, validate_features=False).astype(np.float64)
