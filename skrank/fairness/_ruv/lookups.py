"""Find variables that another one decides: an age's band, a code's name, an amount's flag."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from skrank.fairness._ruv.people import MIN_PEOPLE
from skrank.fairness._ruv.scales import CategoryScale, Scale, between

_GLANCE = 512
_TRIED = 2
STRAYS = 0.02  # Of the people who are not at the child's commonest level.
_LAST = np.finfo(np.float64).max  # Stands for a missing number.
_Tie = TypeVar("_Tie")


@dataclass(frozen=True, eq=False)
class Lookup:
    """The `child` has ``levels[k]`` where its one parent is from ``cuts[k - 1]`` to ``cuts[k]``."""

    child: Scale
    parents: list[Scale]
    cuts: np.ndarray
    levels: np.ndarray

    def follow(self, own: np.ndarray, old: list[np.ndarray], new: list[np.ndarray]) -> np.ndarray:
        """Return the child's readings once its parent has moved."""
        before, after = self.predict(old[0]), self.predict(new[0])
        if isinstance(self.child, CategoryScale):
            return np.where((before == after) | (own < 0), own, after)
        is_kept = (before == after) | (np.isnan(own) & (not self.child.has_missing))
        return np.where(is_kept, own, np.append(self.child.lows, np.nan)[after])

    def predict(self, parent: np.ndarray) -> np.ndarray:
        return self.levels[np.searchsorted(self.cuts, np.nan_to_num(parent, nan=_LAST))]


def find_lookups(
    scales: list[Scale], readings: list[np.ndarray], levels: np.ndarray, counts: np.ndarray
) -> list[Lookup]:
    """Return lookups of which none has an earlier one's child as its parent.

    Of two variables that decide each other, a category leads, since each of its levels is checked.
    """
    children = [j for j, scale in enumerate(scales) if not scale.is_bin.any()]
    children.sort(key=lambda j: (scales[j].n_levels, isinstance(scales[j], CategoryScale)))
    return pair_up(
        children,
        readings,
        levels,
        lambda j, k: _fit(scales[j], scales[k], levels[j], readings[k], counts),
    )


def pair_up(
    children: list[int],
    readings: list[np.ndarray],
    levels: np.ndarray,
    fit: Callable[[int, int], _Tie | None],
) -> list[_Tie]:
    """Call ``fit(child, parent)`` on each child's likeliest parents, until one gives a tie."""
    if not children:
        return []
    roughness = _roughness(readings, levels[children, :_GLANCE])
    is_free, ties = np.ones(len(readings), dtype=bool), list[_Tie]()
    for child, rough in zip(children, roughness, strict=True):
        is_free[child] = False
        likely = np.flatnonzero(is_free & (rough < 1))
        for parent in likely[np.argsort(rough[likely], kind="stable")[:_TRIED]].tolist():
            if found := fit(child, parent):
                ties.append(found)
                break
        else:
            is_free[child] = True
    return ties


def _roughness(readings: list[np.ndarray], children: np.ndarray) -> np.ndarray:
    """How often each child changes along each sorted variable: under 1 if that could decide it."""
    by_chance = (children[:, 1:] != children[:, :-1]).sum(axis=1) + 1e-9
    by_row, roughness = np.ascontiguousarray(children.T), np.empty((len(children), len(readings)))
    for j, parent in enumerate(readings):
        parent = np.nan_to_num(parent[:_GLANCE], nan=_LAST)
        order = np.argsort(parent, kind="stable")
        ordered, is_equal = by_row[order], parent[order[1:]] == parent[order[:-1]]
        changes = ordered[1:] != ordered[:-1]
        roughness[:, j] = (changes.sum(axis=0) + 8 * changes[is_equal].sum(axis=0)) / by_chance
    return roughness * 1.5


def _fit(
    child: Scale, parent: Scale, levels: np.ndarray, readings: np.ndarray, counts: np.ndarray
) -> Lookup | None:
    """Give each of the parent's values its commonest level, and keep the runs that many share."""
    known = levels >= 0
    levels, readings, counts = levels[known], readings[known], counts[known]
    points, point = np.unique(np.nan_to_num(readings, nan=_LAST), return_inverse=True)
    cells, cell = np.unique(point * child.n_levels + levels, return_inverse=True)
    order = np.lexsort((-np.bincount(cell, counts), cells // child.n_levels))
    usual = cells[order][np.unique(cells[order] // child.n_levels, return_index=True)[1]]
    usual %= child.n_levels
    runs = np.append(0, np.cumsum(usual[1:] != usual[:-1]))
    is_shared = (np.bincount(runs[point], counts) >= MIN_PEOPLE)[runs]
    points, usual = points[is_shared], usual[is_shared]
    if not len(ends := np.flatnonzero(usual[1:] != usual[:-1])):
        return None
    cuts = between(points[ends], points[ends + 1])
    lookup = Lookup(child, [parent], cuts, usual[np.append(ends, -1)])
    strays = counts[lookup.predict(readings) != levels].sum()
    unusual = counts.sum() - np.bincount(levels, counts).max()
    return lookup if strays <= STRAYS * unusual else None
