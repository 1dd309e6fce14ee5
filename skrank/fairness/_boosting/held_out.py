"""Margins on rows that the trees have not seen, which are the only ones fit to calibrate on."""

import numpy as np
import xgboost

from skrank.fairness._boosting.calibration import slope_information
from skrank.fairness._boosting.folds import effective_size
from skrank.fairness._boosting.openmp import fork_safe
from skrank.fairness._boosting.rounds import Recipe, Sample, boost

_ENOUGH_INFORMATION = 1 / 0.035**2  # For that relative error in the slope.
_ENOUGH_ROWS = 20_000  # With classes of equal size. Nearly clean labels never tell enough.
_SPARE_SHARE = ((20_000, 100_000), (0.1, 0.2))  # (So many rows, can spare this share of them).
_LEAST_SHARE = 0.03


def share_to_set_aside(mass: np.ndarray, information: float | None) -> float | None:
    """Return the share of the rows to keep from the trees, or None if that many would be missed.

    `information` is what all the rows would tell of the slope, if a pilot has shown that.
    """
    size = effective_size(mass)
    needed = min(_ENOUGH_INFORMATION / (information or size / 20), _ENOUGH_ROWS / size)
    return max(needed, _LEAST_SHARE) if needed <= np.interp(size, *_SPARE_SHARE) else None


def is_enough(margins: np.ndarray, mass: np.ndarray) -> bool:
    """Whether these held-out margins pin the slope down."""
    is_long = effective_size(mass) >= _ENOUGH_ROWS
    return is_long or slope_information(margins, mass) >= _ENOUGH_INFORMATION


def fit_folds(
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
def predict_folds(
    fits: list[tuple[xgboost.Booster, Sample]], n_rounds: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out margins after so many rounds, or after all, and the rows' mass."""
    margins = [
        booster.inplace_predict(fold.features, iteration_range=(0, n_rounds), predict_type="margin")
        for booster, fold in fits
    ]
    return np.concatenate(margins), np.concatenate([fold.mass for _, fold in fits])
