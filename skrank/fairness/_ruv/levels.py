"""Move a group's mean while every discrete column stays on its own values.

A column's levels divide (0, 1) by their shares of the training rows. A row gets a spot in its
level's stretch, from a hash of its features. The odds of that spot are multiplied by a factor,
and the row takes the level that it lands in. Each group's factor is solved for, so that its mean
moves by the fitted effect. Unlike a shift, this leaves no level empty and piles up none at the
ends, which is how trees would tell the groups apart.
"""

from dataclasses import dataclass

import numpy as np

from skrank._core.jit import frozen
from skrank._core.table.typed import Table
from skrank.fairness._ruv import level_kernels as kernels
from skrank.fairness._ruv.design import Design
from skrank.fairness._ruv.training import Training, dense_runs

MAX_LEVELS = 256
_MAX_CELLS = 256
_MIN_CELL_ROWS = 20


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


def fit_ladders(
    training: Training, design: Design, features: np.ndarray, moves: np.ndarray
) -> Ladders | None:
    """Find the discrete `features`, and the odds that realise the terms' `moves`; or None."""
    found, hashes = training.sum(_distinct, features=features, merge=_merge_distinct)
    sizes = (~np.isnan(found)).sum(axis=1)
    places = np.flatnonzero((sizes > 0) & (sizes <= MAX_LEVELS) & (2 * sizes < len(hashes)))
    if not len(places):
        return None
    found = found[places]
    levels, starts = frozen(found[~np.isnan(found)]), frozen(np.cumsum([0, *sizes[places]]))
    guide = _guide(starts, levels)
    cells = _common_cells(*training.sum(_cell_sizes, design=design, merge=_merge_cell_sizes))
    fixed = [frozen(each) for each in (features[places], moves[:, places], starts, levels, guide)]
    histograms, wanted = training.sum(_histograms, design=design, cells=cells, fixed=fixed)
    below, odds = np.empty(len(levels)), np.empty((len(cells), len(places)))
    kernels.solve_odds(starts, levels, histograms, histograms.sum(axis=0), wanted, below, odds)
    return Ladders(places, starts, levels, below, cells, odds)


def _guide(starts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    guide = np.empty((len(starts) - 1, kernels.GUIDE_SIZE), dtype=np.uint8)
    kernels.fill_guide(starts, levels, guide)
    return guide


def _hashes(block: np.ndarray, columns: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(block), dtype=np.uint64)
    kernels.hash_rows(block, frozen(columns), hashes)
    return hashes


def _distinct(
    table: Table, subgroups: np.ndarray, weights: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's sorted values, padded with NaN, and the rows' hashes, until both are many."""
    slots = np.full((len(features), kernels.N_SLOTS), np.nan)
    sizes = np.zeros(len(features), dtype=np.intp)
    hashes = np.empty(0, dtype=np.uint64)
    for block, mass in dense_runs(table, weights):
        open_places = np.flatnonzero(sizes <= MAX_LEVELS)
        if not len(open_places):
            break
        kernels.collect_levels(block, frozen(features), open_places, mass, slots, sizes)
        if len(hashes) <= 2 * MAX_LEVELS:
            hashes = _few(hashes, _hashes(block, np.arange(block.shape[1]))[mass > 0])
    slots.sort(axis=1)
    return slots[:, : MAX_LEVELS + 1], hashes


def _few(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.union1d(first, second)[: 2 * MAX_LEVELS + 1]


def _merge_distinct(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    found = np.sort(np.hstack([first[0], second[0]]))
    found[:, 1:][found[:, 1:] == found[:, :-1]] = np.nan
    return np.sort(found)[:, : MAX_LEVELS + 1], _few(first[1], second[1])


def _cell_sizes(
    table: Table, subgroups: np.ndarray, weights: np.ndarray, design: Design
) -> tuple[np.ndarray, np.ndarray]:
    """A row counts as its weight, or as one row if that is less."""
    keys = design.cells(*design.encode_protected(table.matrix(design.columns)))
    return _total_by_key(keys, np.maximum(weights, weights > 0))


def _merge_cell_sizes(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    return _total_by_key(*map(np.concatenate, zip(first, second, strict=True)))


def _total_by_key(keys: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct = np.unique(keys)
    return distinct, np.bincount(np.searchsorted(distinct, keys), sizes)


def _common_cells(keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Few rows cannot always reach their mean, and a factor solved from them would be wild."""
    floor = np.sort(sizes)[-_MAX_CELLS - 1] if len(sizes) > _MAX_CELLS else 0
    return keys[(sizes >= _MIN_CELL_ROWS) & (sizes > floor)]


def _find(cells: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each key's position in `cells`, or ``len(cells)``."""
    positions = np.searchsorted(cells, keys)
    positions[np.append(cells, 0)[positions] != keys] = len(cells)
    return positions


def _histograms(
    table: Table,
    subgroups: np.ndarray,
    weights: np.ndarray,
    design: Design,
    cells: np.ndarray,
    fixed: list[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """By cell, and last for all other rows: each level's weight, and each column's total move."""
    columns, *_, levels, _ = fixed = list(map(frozen, fixed))
    histograms = np.zeros((len(cells) + 1, len(levels)))
    wanted = np.zeros((len(cells) + 1, len(columns)))
    for block, mass in dense_runs(table, weights):
        terms, values = design.encode(block)
        rows = _find(cells, design.cells(terms, values))
        kernels.count_levels(block, terms, values, rows, mass, *fixed, histograms, wanted)
    return histograms, wanted
