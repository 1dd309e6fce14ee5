"""Boost, with the settings that are left to us chosen against a pilot run of plain boosting."""

from dataclasses import dataclass, replace

import numpy as np
import xgboost

from skrank.fairness._boosting.folds import draw_folds, effective_size
from skrank.fairness._boosting.openmp import fork_safe
from skrank.fairness._boosting.rounds import Boosted, Recipe, Sample, boost

SLOW, FAST = 0.04, 0.3
_EARLY_ROUNDS = (10, 13, 16)  # At the fast rate, about as far as 100 rounds go at the slow one.
_LATE_ROUNDS = (70, 85, 100)
_UNDERFIT = (0.008, 0.025)  # In balanced accuracy: slow up to the first, fast from the second.
_TOLERANCE = 0.0125  # How far below the pilot's balanced accuracy the model may fall.
_RETREATS = (0.5, 0.1)  # What is left of the cap on the adversary's gain, each time it does.
_FEW_ROWS = 1000
_CLEAN = (0.65, 0.85)  # As _UNDERFIT, for the pilot's accuracy on a scale from chance to perfect.
_ROWS_PER_LEAF = 25


@dataclass(frozen=True)
class Tuned:
    """The trees, their learning rate, and margins with their mass that are fit to calibrate on."""

    boosted: Boosted
    learning_rate: float
    margins: np.ndarray
    mass: np.ndarray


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
    attempts, floor = (
        _plan_attempts(train, folds, recipe) if choose_rate and folds else ([recipe], 0.0)
    )
    for attempt in attempts:
        boosted = boost(train, attempt, validation)
        refit = replace(attempt, n_rounds=boosted.booster.num_boosted_rounds(), patience=None)
        if folds and (
            calibration == "cv" or (calibration == "auto" and _can_memorise(train, refit))
        ):
            resting = replace(refit, rules=refit.rules and replace(refit.rules, rests=True))
            margins, mass = _predict_folds(_fit_folds(train, folds, resting, "Calibrating"))
            accuracy = recipe.loss.accuracy(margins, mass)
        else:
            margins, mass = boosted.margins, train.mass
            accuracy = recipe.loss.accuracy(margins, np.sum(folds or [mass], axis=0))
        if accuracy >= floor:
            break
    return Tuned(boosted, attempt.learning_rate, margins, mass)


def _plan_attempts(
    train: Sample, folds: list[np.ndarray], recipe: Recipe
) -> tuple[list[Recipe], float]:
    """Return the recipes to try in turn, and the balanced accuracy that is good enough.

    The slow rate gives the more robust model, but underfits where the pilot is still gaining
    held-out accuracy at the point that the slow rate would reach.
    """
    early, late = (
        [max(1, n * min(recipe.n_rounds, 100) // 100) for n in rounds]
        for rounds in (_EARLY_ROUNDS, _LATE_ROUNDS)
    )
    plain = replace(recipe, rules=None, learning_rate=FAST, n_rounds=late[-1], patience=None)
    pilots = _fit_folds(replace(train, points=train.points[:, :0]), folds, plain, "Pilot")
    early_accuracy, late_accuracy = (
        float(np.mean([recipe.loss.accuracy(*_predict_folds(pilots, n)) for n in rounds]))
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
    return attempts, late_accuracy - _TOLERANCE


def _can_memorise(train: Sample, recipe: Recipe) -> bool:
    """Whether the trees have so many leaves that their training margins may be overconfident."""
    leaves = (
        recipe.learning_rate * recipe.n_rounds * 2.0 ** min(recipe.params["max_depth"] or 30, 30)
    )
    return effective_size(train.mass) < _ROWS_PER_LEAF * leaves * max(1.0, recipe.n_choices / 100)


def _fit_folds(
    train: Sample, folds: list[np.ndarray], recipe: Recipe, description: str
) -> list[tuple[xgboost.Booster, Sample]]:
    """Return, for each fold, trees that have not seen it, and its rows."""
    return [
        (
            boost(train.with_mass(train.mass - held), recipe, None, description).booster,
            train.with_mass(held),
        )
        for held in folds
    ]


@fork_safe
def _predict_folds(
    fits: list[tuple[xgboost.Booster, Sample]], n_rounds: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out margins after so many rounds, or after all, and the rows' mass."""
    margins = [
        booster.inplace_predict(fold.features, iteration_range=(0, n_rounds), predict_type="margin")
        for booster, fold in fits
    ]
    return np.concatenate(margins), np.concatenate([fold.mass for _, fold in fits])
