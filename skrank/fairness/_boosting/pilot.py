"""Choose the learning rate from a quick run of plain boosting."""

from dataclasses import replace

import numpy as np

from skrank.fairness._boosting.folds import deal
from skrank.fairness._boosting.rounds import Recipe, Sample, balanced_shares, boost

SLOW, FAST = 0.04, 0.3
_MAX_ROWS = 200_000
_EARLY_ROUNDS = (10, 13, 16)  # At the fast rate, about as far as 100 rounds go at the slow one.
_LATE_ROUNDS = (40, 55, 70)
_SHORTFALLS = (0.008, 0.025)  # In balanced accuracy: slow up to the first, fast from the second.


def choose_learning_rate(train: Sample, recipe: Recipe, rng: np.random.Generator) -> float:
    """Return the slow rate, which gives the more robust model, unless it would underfit.

    It would if plain boosting is still gaining held-out accuracy where the slow rate ends.
    """
    sample = Sample(
        train.features[:_MAX_ROWS], train.mass[:_MAX_ROWS], train.points[:_MAX_ROWS, :0]
    )
    (held,) = deal(sample.mass, np.array([0.25]), rng)
    if not held.any():
        return SLOW
    plain = replace(
        recipe, learning_rate=FAST, rules=None, n_rounds=_LATE_ROUNDS[-1], patience=None
    )
    booster = boost(sample.with_mass(sample.mass - held), plain, None, "Pilot").booster
    test = sample.with_mass(held)
    shares = balanced_shares(test.mass)

    def accuracy(n_rounds: int) -> float:
        margins = booster.inplace_predict(
            test.features, iteration_range=(0, n_rounds), predict_type="margin"
        )
        predicted = (margins > 0).astype(int) if margins.ndim == 1 else margins.argmax(axis=1)
        return shares[np.arange(len(shares)), predicted].sum()

    early, late = (np.mean([accuracy(n) for n in each]) for each in (_EARLY_ROUNDS, _LATE_ROUNDS))
    return round(float(np.interp(late - early, _SHORTFALLS, (SLOW, FAST))), 3)
