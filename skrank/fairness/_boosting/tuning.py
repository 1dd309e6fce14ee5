"""Boost, with the settings that are left to us chosen against a pilot run of plain boosting."""

from dataclasses import dataclass, replace

import numpy as np

from skrank.fairness._boosting.calibration import slope_information
from skrank.fairness._boosting.folds import deal, draw_folds, effective_size, folds_to_judge
from skrank.fairness._boosting.held_out import (
    fit_folds,
    is_enough,
    predict_folds,
    share_to_set_aside,
)
from skrank.fairness._boosting.rounds import Boosted, Recipe, Sample, boost

SLOW, FAST = 0.04, 0.3
_EARLY_ROUNDS = (10, 13, 16)  # At the fast rate, about as far as 100 rounds go at the slow one.
_LATE_ROUNDS = (70, 85, 100)
_UNDERFIT = (0.008, 0.025)  # In balanced accuracy: slow up to the first, fast from the second.
_TOLERANCE = 0.0125  # How far below the pilot's balanced accuracy the model may fall.
_RETREATS = (0.5, 0.1)  # What is left of the cap on the adversary's gain, each time it does.
_FEW_ROWS = 1000
_CLEAN = (0.65, 0.85)  # As _UNDERFIT, for the pilot's accuracy on a scale from chance to perfect.


@dataclass(frozen=True)
class Tuned:
    """The trees, their learning rate, and the margins and mass to calibrate on."""

    boosted: Boosted
    learning_rate: float
    held_out: tuple[np.ndarray, np.ndarray] | None
    trained: np.ndarray  # The mass that the trees were fitted to.


def tune_and_boost(
    train: Sample,
    recipe: Recipe,
    validation: Sample | None,
    choose_rate: bool,
    calibration: str | None,
    rng: np.random.Generator,
) -> Tuned:
    """Return the first model that is about as accurate as the pilot, or else the last tried."""
    folds = draw_folds(train.mass, rng)
    judged = folds[: folds_to_judge(train.mass)]
    attempts, floor, information = (
        _plan_attempts(train, judged, recipe) if choose_rate and folds else ([recipe], 0.0, None)
    )
    share = share_to_set_aside(train.mass, information) if calibration == "auto" else None
    (aside,) = deal(train.mass, np.array([share]), rng) if share else [0 * train.mass]
    on_folds = bool(folds) and calibration in ("auto", "cv") and not aside.any()
    trained = train.mass - aside
    sample, is_judged = train.with_mass(trained), np.sum(judged or [trained], axis=0) > 0
    for attempt in attempts:
        boosted = boost(sample, attempt, validation)
        if on_folds:
            refit = replace(attempt, n_rounds=boosted.booster.num_boosted_rounds(), patience=None)
            fits = fit_folds(train, judged, refit, "Calibrating")
            accuracy = recipe.loss.accuracy(*predict_folds(fits))
        else:
            mass = (trained * is_judged)[trained.any(axis=1)]
            accuracy = recipe.loss.accuracy(boosted.margins, mass if mass.any() else sample.mass)
        if accuracy >= floor:
            break

    held_out = (boosted.margins, sample.mass) if calibration == "train" else None
    if aside.any():
        held_out = predict_folds([(boosted.booster, train.with_mass(aside))])
    elif on_folds:
        while len(fits) < len(folds) and not is_enough(*predict_folds(fits)):
            fits += fit_folds(train, [folds[len(fits)]], refit, "Calibrating")
        held_out = predict_folds(fits)
    return Tuned(boosted, attempt.learning_rate, held_out, trained)


def _plan_attempts(
    train: Sample, folds: list[np.ndarray], recipe: Recipe
) -> tuple[list[Recipe], float, float]:
    """Return the recipes to try, the balanced accuracy to reach, and the slope's information.

    The slow rate gives the more robust model, but underfits where the pilot is still gaining
    held-out accuracy at the point that the slow rate would reach.
    """
    early, late = (
        [max(1, n * min(recipe.n_rounds, 100) // 100) for n in rounds]
        for rounds in (_EARLY_ROUNDS, _LATE_ROUNDS)
    )
    plain = replace(recipe, rules=None, learning_rate=FAST, n_rounds=late[-1], patience=None)
    pilots = fit_folds(replace(train, points=train.points[:, :0]), folds, plain, "Pilot")
    early_accuracy, late_accuracy = (
        float(np.mean([recipe.loss.accuracy(*predict_folds(pilots, n)) for n in rounds]))
        for rounds in (early, late)
    )
    rate = np.interp(late_accuracy - early_accuracy, _UNDERFIT, (SLOW, FAST))
    if effective_size(train.mass) < _FEW_ROWS:
        # The floor is then too noisy to trust. Nearly clean labels make the fast rate safe.
        chance = 1 / train.mass.shape[1]
        rate = max(rate, np.interp((late_accuracy - chance) / (1 - chance), _CLEAN, (SLOW, FAST)))
    attempts = [replace(recipe, learning_rate=round(float(rate), 3))]
    if recipe.rules and recipe.rules.gain_cap is not None:
        weaker = (replace(recipe.rules, gain_cap=left) for left in _RETREATS)
        attempts += [replace(recipe, learning_rate=FAST, rules=rules) for rules in weaker]
    margins, mass = predict_folds(pilots, early[1])
    information = slope_information(margins, mass) * train.mass.sum() / mass.sum()
    return attempts, late_accuracy - _TOLERANCE, information
