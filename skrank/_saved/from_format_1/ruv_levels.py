"""How a RUVDebiaser that 0.1.0 fitted moves its discrete columns. Nothing fits these any more.

A column's levels divide (0, 1) by their shares of the training rows. A row gets a spot in its
level's stretch, from a hash of its features. The odds of that spot are multiplied by its group's
factor, and the row takes the level that it lands in.
"""

from dataclasses import dataclass

import numpy as np

from skrank._core.jit import frozen
from skrank._saved.from_format_1 import ruv_kernels as kernels

_CELLS_PER_DEVIATION = 4


@dataclass(frozen=True, eq=False)
class Ladders:
    """Output column ``places[k]`` is discrete, with the levels ``levels[starts[k]:starts[k + 1]]``.

    `below` is the share of the rows below each level. Rows with the same protected values form a
    cell, and ``odds[c, k]`` is the factor for the cell whose key is ``cells[c]``. A rare or new
    cell gets the factor that would move the whole column as far.
    """

    places: np.ndarray
    starts: np.ndarray
    levels: np.ndarray
    below: np.ndarray
    cells: np.ndarray
    odds: np.ndarray


class LevelMover:
    """Applies `Ladders`, with look-up tables that are cheap enough not to be saved."""

    def __init__(self, ladders: Ladders, features: np.ndarray) -> None:
        self._ladders, self._features = ladders, features
        self._columns, self._places = frozen(features[ladders.places]), frozen(ladders.places)
        starts, levels, below = map(frozen, (ladders.starts, ladders.levels, ladders.below))
        guide = _guide(starts, levels)
        landings = np.empty_like(guide)
        kernels.fill_landings(starts, below, landings)
        tops = np.roll(below, -1)
        tops[starts[1:] - 1] = 1
        shares = tops - below
        self._tables = starts, levels, guide, below, shares, landings
        self._curves = np.empty((len(guide), len(kernels.LOG_ODDS)))
        kernels.fill_curves(starts, levels, below, shares, self._curves)

    def move(self, block: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        """Replace the discrete columns of `out`, which holds the shifted features of `block`."""
        ladders, columns, places = self._ladders, self._columns, self._places
        factors = np.empty((len(block), len(places)))
        cells, odds = _find(ladders.cells, keys), frozen(ladders.odds)
        kernels.look_up_odds(block, columns, cells, odds, self._curves, out, places, factors)
        hashes = _hashes(block, self._features)
        scratch = np.empty(len(places), dtype=np.uintp), np.empty(len(places))
        kernels.move_levels(block, columns, hashes, factors, places, *self._tables, *scratch, out)


def _guide(starts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    guide = np.empty((len(starts) - 1, kernels.GUIDE_SIZE), dtype=np.uint8)
    kernels.fill_guide(starts, levels, guide)
    return guide


def _hashes(block: np.ndarray, columns: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(block), dtype=np.uint64)
    kernels.hash_rows(block, frozen(columns), hashes)
    return hashes


def _find(cells: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each key's position in `cells`, or ``len(cells)``."""
    positions = np.searchsorted(cells, keys)
    positions[np.append(cells, 0)[positions] != keys] = len(cells)
    return positions


def cell_keys(is_category: np.ndarray, terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a key that rows share if their protected values are the same, or nearly."""
    steps = np.where(is_category, terms, np.rint(values * _CELLS_PER_DEVIATION))
    steps = np.where(np.isnan(values), 2**40, steps.clip(-(2**30), 2**30)).astype(np.int64)
    keys = steps[:, 0]
    for step in steps.T[1:]:
        keys = keys * 0x2545F4914F6CDD1D + step
    return keys
