"""Boost, and get margins on rows that the trees have not seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skrank.fairness._boosting.folds import deal
from skrank.fairness._boosting.loss import Loss
from skrank.fairness._boosting.rounds import Boosted, Recipe, Sample, boost
from skrank.fairness._boosting.trees import margins_of

_ENOUGH_INFORMATION = 1 / 0.035**2  # For that relative error in the calibration's slope.
_ENOUGH_ROWS = 20_000  # With classes of equal size. Nearly clean labels never tell enough.
_SPARE_SHARE = ((10_000, 40_000), (0.1, 0.2))  # So many rows can spare this share of them.
_LEAST_SHARE = 0.03
MOST_JUDGED = 100_000


@dataclass(frozen=True)
class Fold:
    """The rows that some trees were fitted to, other rows, and the trees' margins on those."""

    seen: Sample
    held: Sample
    margins: np.ndarray


def choose_calibration(mass: np.ndarray, loss: Loss, information: float | None) -> float | str:
    """Return the share of the rows to set aside, or "cv" if that many would be missed.

    `information` is what all the rows would tell of the slope, if a pilot has shown that.
    """
    size = loss.effective_size(mass)
    needed = min(_ENOUGH_INFORMATION / (information or size / 20), _ENOUGH_ROWS / size)
    can_spare = needed <= np.interp(size, *_SPARE_SHARE)
    return round(max(needed, _LEAST_SHARE), 3) if can_spare else "cv"


def boost_and_hold_out(
    train: Sample, recipe: Recipe, validation: Sample | None, calibration: Any, judge_all: bool
) -> tuple[Boosted, list[Fold]]:
    """Return the model, and the folds that `calibration` asks for.

    With `judge_all`, they cover every row up to `MOST_JUDGED`, and not just enough for a slope.
    """
    loss = recipe.loss
    if isinstance(calibration, float):
        for aside in deal(train.mass, loss, [calibration], recipe.seed):
            train, held = train.split(aside)
            boosted = boost(train, recipe, validation)
            return boosted, [Fold(train, held, margins_of(boosted.booster, held.features))]
    boosted = boost(train, recipe, validation)
    if calibration != "cv" and not judge_all:
        return boosted, [Fold(train, train, boosted.margins)] if calibration == "train" else []

    refit = replace(recipe, n_rounds=boosted.booster.num_boosted_rounds(), patience=None)
    shares = [1 / 4] * 4
    if judge_all and loss.effective_size(train.mass) >= _ENOUGH_ROWS / 2:
        share = MOST_JUDGED / len(train.mass)
        shares = [share] if share < 1 / 2 else [1 / 2] * 2
    folds: list[Fold] = []
    for mass in deal(train.mass, loss, shares, recipe.seed):
        seen, held = train.split(mass)
        booster = boost(seen, refit, None, "Folds").booster
        folds.append(Fold(seen, held, margins_of(booster, held.features)))
        if not judge_all and _is_enough(*pooled(folds), loss):
            break
    return boosted, folds


def pooled(folds: list[Fold]) -> tuple[np.ndarray, np.ndarray]:
    """Return the folds' margins and mass, one after another."""
    margins = np.concatenate([fold.margins for fold in folds])
    return margins, np.concatenate([fold.held.mass for fold in folds])


def _is_enough(margins: np.ndarray, mass: np.ndarray, loss: Loss) -> bool:
    is_long = loss.effective_size(mass) >= _ENOUGH_ROWS
    return is_long or loss.slope_information(margins, mass) >= _ENOUGH_INFORMATION
