"""Choose the trees' depth and learning rate by plain boosting, judged on held-out rows."""

from dataclasses import replace

import numpy as np

from skrank.fairness._boosting.folds import deal
from skrank.fairness._boosting.rounds import Recipe, Sample, boost
from skrank.fairness._boosting.trees import margins_of

DEPTHS = (2, 4, 6)
FASTEST, SLOWEST = 0.3, 0.02
_TOLERANCE = 0.02  # Of the loss, or of the lead over a constant, for a simpler or slower model.
_ROUNDS, _PATIENCE = 100, 20
_ROWS_TO_JUDGE, _MOST_ROWS = 3000, 100_000


def run_pilot(
    train: Sample, recipe: Recipe, depths: tuple[int, ...], choose_rate: bool
) -> tuple[Recipe, float | None]:
    """Return the recipe with the choices made, and what all rows would tell of its calibration.

    The depth is the least, and then the rate the lowest, that comes close to the best loss. Slow
    and shallow trees are the more robust.
    """
    loss = recipe.loss
    part = train[: int(len(train.mass) * _MOST_ROWS / loss.effective_size(train.mass))]
    n_folds = min(4, int(np.ceil(4 * _ROWS_TO_JUDGE / loss.effective_size(part.mass))))
    part = replace(part, points=part.points[:, :0])
    splits = [part.split(held) for held in deal(part.mass, loss, [1 / 4] * n_folds, recipe.seed)]
    if not splits:
        return recipe, None
    horizon = min(recipe.n_rounds, _ROUNDS)
    reach = horizon if choose_rate else round(recipe.n_rounds * recipe.learning_rate / FASTEST)
    plain = replace(recipe, rules=None, learning_rate=FASTEST, patience=_PATIENCE)
    plain = replace(plain, n_rounds=int(np.clip(reach, 1, _ROUNDS)))
    fits = [
        [boost(rest, replace(plain, max_depth=depth), held, "Pilot") for rest, held in splits]
        for depth in depths
    ]
    curves = np.array([[_padded(fit.history, plain.n_rounds) for fit in row] for row in fits]).mean(
        1
    )
    curves = curves if choose_rate else curves[:, -1:]
    best = curves.min()
    is_close = curves <= best + _TOLERANCE * max(min(best, loss.of_constant(part.mass) - best), 0)
    place = int(is_close.any(axis=1).argmax())
    recipe = replace(recipe, max_depth=depths[place])
    if choose_rate:
        rate = FASTEST * (is_close[place].argmax() + 1) / horizon
        recipe = replace(recipe, learning_rate=round(float(max(rate, SLOWEST)), 3))

    pairs = list(zip(fits[place], splits, strict=True))
    margins = np.concatenate([margins_of(fit.booster, held.features) for fit, (_, held) in pairs])
    mass = np.concatenate([held.mass for _, held in splits])
    return recipe, loss.slope_information(margins, mass) * train.mass.sum() / mass.sum()


def _padded(history: dict[str, np.ndarray], length: int) -> np.ndarray:
    losses = history["validation_loss"]
    return np.pad(losses, (0, length - len(losses)), "edge")
