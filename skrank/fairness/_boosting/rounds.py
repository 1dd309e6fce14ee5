"""Boosting against the adversary."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xgboost

from skrank._core.progress import progress
from skrank.fairness._boosting.adversary import Adversary, Rules, Turn
from skrank.fairness._boosting.loss import Loss
from skrank.fairness._boosting.openmp import fork_safe
from skrank.fairness._transport.problem import Plan


@dataclass(frozen=True)
class Sample:
    """Some distinct `rows`: as the trees see them, their mass, and their fair points."""

    features: Any
    mass: np.ndarray
    points: np.ndarray
    rows: np.ndarray

    def __getitem__(self, places: Any) -> "Sample":
        parts = self.features, self.mass, self.points, self.rows
        return Sample(*(each[places] for each in parts))

    def with_mass(self, mass: np.ndarray) -> "Sample":
        """Return the rows that have some of this other mass."""
        whole, is_present = replace(self, mass=mass), mass.any(axis=1)
        return whole if is_present.all() else whole[np.flatnonzero(is_present)]

    def split(self, held: np.ndarray) -> tuple["Sample", "Sample"]:
        """Return what is left without the `held` mass, and that."""
        return self.with_mass(self.mass - held), self.with_mass(held)


@dataclass(frozen=True)
class Recipe:
    """How to boost. Without `rules` there is no adversary.

    `params` go to XGBoost, and `matrix_options` to its data matrices. `seed` draws the folds.
    """

    loss: Loss
    params: dict[str, Any]
    matrix_options: dict[str, Any]
    seed: int
    rules: Rules | None
    learning_rate: float
    max_depth: int
    n_rounds: int
    patience: int | None
    verbose: bool


@dataclass(frozen=True)
class Boosted:
    """The trees that are kept, their margins on the rows of `train`, and every round's figures."""

    train: Sample
    booster: xgboost.Booster
    margins: np.ndarray
    history: dict[str, np.ndarray]
    plans: dict[int, Plan]


@fork_safe
def boost(
    train: Sample,
    recipe: Recipe,
    validation: Sample | None = None,
    description: str = "BuDRO",
    start: np.ndarray | None = None,
) -> Boosted:
    """Fit each round's trees to the mass as the adversary has moved it.

    The margins `start` at zero by default. With the recipe's `patience`, stop once the
    `validation` loss has not improved for that many rounds, and keep the trees up to its best.
    """
    options = recipe.matrix_options
    matrix = xgboost.QuantileDMatrix(train.features, weight=train.mass.sum(axis=1), **options)
    matrices: list[xgboost.DMatrix] = [matrix]
    if validation is not None:
        # Not binned: XGBoost predicts from sparse bins as if every column were stored.
        plain = {key: value for key, value in options.items() if key != "max_bin"}
        matrices.append(xgboost.DMatrix(validation.features, **plain))
    pace = {"learning_rate": recipe.learning_rate, "max_depth": recipe.max_depth}
    booster = xgboost.Booster(recipe.params | pace, matrices)
    rules, objective = recipe.rules, recipe.loss
    adversary = rules and Adversary(train.points, train.mass, objective, rules, recipe.seed)
    shares, class_weight = objective.shares(train.mass), objective.label_weights(train.mass)
    # Sums of multiples of this are exact, so they do not depend on how threads divide the rows.
    grid = 2.0 ** (np.ceil(np.log2(train.mass.sum())) - 50)

    excess = objective.excess(train.mass)
    if validation is not None:
        validation_shares = objective.shares(validation.mass)
        validation_excess = objective.excess(validation.mass)
    if start is None:
        start = np.zeros(len(shares) if shares.shape[1] == 2 else shares.shape)

    best_margins = margins = start
    turns: list[Turn] = []
    losses, validation_losses = [], []
    for step in progress(range(recipe.n_rounds), description, recipe.verbose):
        loss = objective.by_label(margins)
        losses.append(np.vdot(shares, loss) - excess)
        turns.append(adversary.move(step, loss, losses[-1]) if adversary else Turn(0.0, 0.0, 0.0))
        mass = adversary.arrivals if adversary else train.mass
        derivatives = objective.derivatives(margins, loss, mass * class_weight)
        gradient, hessian = ((np.rint(d / grid) * grid).astype(np.float32) for d in derivatives)
        booster.boost(matrix, step, grad=gradient, hess=hessian)
        margins = start + _margins(booster, matrix)
        if validation is not None:
            loss = objective.by_label(_margins(booster, matrices[1]))
            validation_losses.append(np.vdot(validation_shares, loss) - validation_excess)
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
    return Boosted(train, booster, best_margins, history, adversary.plans if adversary else {})


def _margins(booster: xgboost.Booster, matrix: xgboost.DMatrix) -> np.ndarray:
    """XGBoost keeps these up to date for the matrices that it was made with."""
    return booster.predict(matrix, output_margin=True, validate_features=False).astype(np.float64)
