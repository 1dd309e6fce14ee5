"""Scan one block of pairs: count them all, bound their statistics, and finish those that pass."""

from typing import NamedTuple

import numpy as np

from skrank.interaction._counting.bits import TILE, aligned, lean_kernel
from skrank.interaction._counting.planes import Planes
from skrank.interaction._counting.row_sets import RowSets
from skrank.interaction._counting.tables import Lists, list_rows, new_counters, tabulate
from skrank.interaction._inputs.allowed import Allowed
from skrank.interaction._search.top import Hits, TopList, empty_hits
from skrank.interaction._statistics.additive import new_workspace
from skrank.interaction._statistics.likelihood_ratio import bound_deviances, deviance
from skrank.interaction._statistics.pearson import chi2_of_tile
from skrank.interaction._statistics.score import bound_scores, score
from skrank.interaction._statistics.tails import least_statistic, surprise

DEVIANCE, SCORE, PEARSON = range(3)


class Test(NamedTuple):
    """Which statistic to compute, and what it needs of each column.

    `odds` serves DEVIANCE and `units` SCORE. PEARSON takes off the larger of two `singles`.
    """

    kind: int
    n_parts: int
    totals: np.ndarray
    n_levels: np.ndarray
    odds: np.ndarray
    units: np.ndarray
    singles: np.ndarray


class Problem(NamedTuple):
    """All that a worker needs. Columns are numbered as they were packed."""

    planes: Planes
    sets: RowSets
    test: Test
    allowed: Allowed
    n_kept: int


class Block(NamedTuple):
    """The pairs of some columns with the later columns of some tiles."""

    columns: range
    tiles: range


class _Scratch(NamedTuple):
    counters: np.ndarray
    table: np.ndarray
    bounds: np.ndarray
    dfs: np.ndarray
    chi2: np.ndarray
    chi2_work: np.ndarray
    cells: np.ndarray
    work: np.ndarray


def scan_block(problem: Problem, block: Block, floor: float) -> Hits:
    """Return the block's best pairs, of those whose surprise is at least `floor`."""
    planes, sets, test, allowed, n_kept = problem
    _, n_channels, n_slots, _ = test.totals.shape
    n_levels = planes.codes.shape[1]
    scratch = _Scratch(
        new_counters(n_slots - 1),
        aligned((n_channels, n_slots, n_slots, TILE), np.int32),
        aligned((TILE,), np.float32),
        np.empty(TILE, np.int32),
        np.empty(TILE),
        np.empty((2 * n_channels + 1, TILE)),
        np.empty((n_channels, n_levels, n_levels)),
        new_workspace(n_levels),
    )
    lists, top = list_rows(planes, sets, block.columns), TopList(n_kept, floor)
    table_shape = (0 if test.kind == SCORE else n_channels, n_levels, n_levels)
    step, end = (tile * len(block.columns) for tile in (block.tiles.start, block.tiles.stop))
    while step < end:
        hits = empty_hits(min(n_kept, 2**14) + 2 * TILE, table_shape)
        needed = np.full(n_channels * n_levels**2, np.nan)
        steps = (block.columns.start, step, end)
        step, n_hits = _scan(
            planes.bits, lists, test, allowed, steps, top.floor, needed, scratch, hits
        )
        top.add(hits.take(np.arange(n_hits)))
    return top.pooled()


@lean_kernel
def _scan(
    bits: np.ndarray,
    lists: Lists,
    test: Test,
    allowed: Allowed,
    steps: tuple[int, int, int],
    floor: float,
    needed: np.ndarray,
    scratch: _Scratch,
    hits: Hits,
) -> tuple[int, int]:
    """Take one column against one tile in each step. Stop early if `hits` could overflow.

    `needed` caches, by degrees of freedom, the statistic that reaches the floor. Returns the next
    step and the number of hits.
    """
    first_column, first_step, end = steps
    n_columns, n_hits = len(lists.starts) - 1, 0
    table, bounds, dfs, cells = scratch.table, scratch.bounds, scratch.dfs, scratch.cells
    for step in range(first_step, end):
        if n_hits + TILE > len(hits.first):
            return step, n_hits
        tile, place = step // n_columns, step % n_columns
        first = first_column + place
        n_a = np.int64(test.n_levels[first])
        if n_a < 2:
            continue
        own = test.totals[first // TILE, :, :, first % TILE]
        tabulate(bits[tile], test.totals[tile], lists, place, own, scratch.counters, table)
        _bound(test, first, tile, scratch)
        if not _may_pass(bounds, dfs, needed):
            continue
        for lane in range(max(first + 1 - tile * TILE, 0), TILE):
            at = np.uint64(lane)
            if bounds[at] < needed[np.uint32(dfs[at])]:
                continue
            second, df = tile * TILE + lane, np.int64(dfs[at])
            n_b = np.int64(test.n_levels[second])
            if n_b < 2 or _is_close(allowed, first, second):
                continue
            if np.isnan(needed[df]):
                needed[df] = 0.999 * least_statistic(floor, df) - 0.01  # Bounds are float32.
            least = needed[df]
            for channel in range(len(cells)):
                for a in range(cells.shape[1]):
                    for b in range(cells.shape[2]):
                        cells[channel, a, b] = table[channel, a, b, at]
            if test.kind == DEVIANCE:
                statistic = deviance(cells, n_a, n_b, least, scratch.work)
            elif test.kind == SCORE:
                statistic, df = score(cells, n_a, n_b, test.units, scratch.work)
            else:
                statistic = scratch.chi2[at]
            if statistic >= least:
                _record(hits, n_hits, first, second, statistic, df, cells)
                n_hits += hits.surprise[n_hits] >= floor
    return end, n_hits


@lean_kernel
def _bound(test: Test, first: int, tile: int, scratch: _Scratch) -> None:
    """Write at least each pair's statistic, and its degrees of freedom, or for SCORE fewer."""
    table, bounds, dfs, chi2 = scratch.table, scratch.bounds, scratch.dfs, scratch.chi2
    n_a, n_b = np.int64(test.n_levels[first]), scratch.cells.shape[2]
    if test.kind == PEARSON:
        chi2_of_tile(table, n_a, n_b, scratch.chi2_work, chi2, dfs)
        singles, own = test.singles[tile * TILE :], test.singles[first]
        for lane in range(len(bounds)):
            chi2[lane] = max(chi2[lane] - max(own, singles[lane]), 0.0)
            bounds[lane] = chi2[lane]
        return
    n_levels = test.n_levels[tile * TILE :]
    for lane in range(len(bounds)):
        dfs[lane] = (n_a - 1) * max(n_levels[lane] - 1, 1)  # Empty cells count, as in PLINK.
        bounds[lane] = 0
    if test.kind == DEVIANCE:
        own_odds = test.odds[first // TILE, :, first % TILE]
        bound_deviances(table, n_a, n_b, own_odds, test.odds[tile], bounds)
    else:
        for lane in range(len(bounds)):
            dfs[lane] = -test.n_parts * (n_a + n_levels[lane] - 1)
        bound_scores(table, n_a, n_b, test.units, bounds, dfs)
        for lane in range(len(bounds)):
            dfs[lane] = max(dfs[lane], 1)


@lean_kernel
def _may_pass(bounds: np.ndarray, dfs: np.ndarray, needed: np.ndarray) -> bool:
    """Test all lanes at once, against what the fewest degrees of freedom among them need."""
    fewest, n_below = dfs[0], np.int32(0)
    for lane in range(len(dfs)):
        fewest = min(fewest, dfs[lane])
    least = np.float32(needed[fewest])
    for lane in range(len(bounds)):
        n_below = np.int32(n_below + (bounds[lane] < least))
    return bool(n_below < len(bounds))


@lean_kernel
def _is_close(allowed: Allowed, first: int, second: int) -> bool:
    distance = abs(allowed.positions[first] - allowed.positions[second])
    return allowed.groups[first] == allowed.groups[second] and distance < allowed.min_distance


@lean_kernel
def _record(
    hits: Hits, at: int, first: int, second: int, statistic: float, df: int, cells: np.ndarray
) -> None:
    statistic = np.rint(statistic * 1e7) / 1e7  # So that mirrored tables tie.
    hits.first[at], hits.second[at], hits.df[at] = first, second, df
    hits.statistic[at], hits.surprise[at] = statistic, surprise(statistic, df)
    for channel in range(hits.tables.shape[1]):
        for a in range(cells.shape[1]):
            for b in range(cells.shape[2]):
                hits.tables[at, channel, a, b] = cells[channel, a, b]
