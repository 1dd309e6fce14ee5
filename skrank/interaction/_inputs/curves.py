"""A column as the argument of its main effect, which is finer than its levels."""

from typing import NamedTuple

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank.interaction._counting.planes import MISSING
from skrank.interaction._inputs.levels import NO_CALL, cuts_reached, level_codes

_MOST_PIECES = 24


class Curve(NamedTuple):
    """Each row's place among `size` heights. Between two, the effect is interpolated.

    A category's places are whole. Missing values have a height of their own.
    """

    places: np.ndarray
    size: int


def category_curve(values: np.ndarray) -> Curve:
    places = level_codes(values) + 1
    return Curve(places.astype(np.float32), int(places.max()) + 1)


def number_curve(values: np.ndarray, ordered: np.ndarray) -> Curve:
    """Return straight pieces between quantiles, which crowd in the tails, where values spread."""
    if not len(ordered):
        return Curve(np.zeros(len(values), np.float32), 1)
    n_pieces = int(np.clip(len(ordered) ** (1 / 3) / 2, 3, _MOST_PIECES))
    is_new = ordered[1:] != ordered[:-1]
    if np.count_nonzero(is_new) <= 2 * n_pieces:
        knots = np.append(ordered[0], ordered[1:][is_new])
    else:
        shares = (1 - np.cos(np.linspace(0, np.pi, n_pieces + 1))) / 2
        knots = np.unique(ordered[np.rint(shares * (len(ordered) - 1)).astype(np.intp)])
    if ordered[0] > NO_CALL and values.min() == NO_CALL:
        values = np.where(values == NO_CALL, np.nan, values)
    values = frozen(values, np.float64)
    return Curve(_places(values, knots / 2, cuts_reached(values, knots[1:])), len(knots) + 1)


@kernel
def _places(values: np.ndarray, halves: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Knots are halved, so that no difference overflows."""
    places, slopes = np.empty(len(values), np.float32), np.zeros(len(halves))
    for piece in range(len(halves) - 1):
        slopes[piece] = 1 / max(halves[piece + 1] - halves[piece], 1e-308)
    for row in range(len(values)):
        piece = pieces[row]
        if piece == MISSING:
            places[row] = len(halves)
        else:
            places[row] = piece + (values[row] / 2 - halves[piece]) * slopes[piece]
    return places
