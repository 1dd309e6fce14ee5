"""Variables that follow from others, and so are recomputed once those have moved.

Moved by itself, such a variable would disagree with its parents in rows that moved, and the
disagreement would mark the group that moves most.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from skrank._core.table.typed import Table
from skrank.fairness._ruv.curves import Curve, find_curves
from skrank.fairness._ruv.formulas import Formula, find_formulas
from skrank.fairness._ruv.lookups import Lookup, find_lookups
from skrank.fairness._ruv.scales import NumberScale, Scale, encode

Tie = Curve | Formula | Lookup
_MAX_SCORES = 32


def find_ties(scales: list[Scale], table: Table, counts: np.ndarray) -> list[Tie]:
    """Return the ties in an order in which each child comes after its parents."""
    readings, levels = {scale: read(scale, table) for scale in scales}, encode(scales, table)[0]
    ties: list[Tie] = [*find_lookups(scales, list(readings.values()), levels, counts)[::-1]]

    def free_numbers() -> tuple[list[NumberScale], list[np.ndarray]]:
        children = {tie.child for tie in ties}
        numbers = [s for s in scales if isinstance(s, NumberScale) and s not in children]
        numbers = [scale for scale in numbers if scale.deviation]
        return numbers, [readings[scale] for scale in numbers]

    ties[:0] = find_formulas(*free_numbers())
    numbers, values = free_numbers()
    ties[:0] = find_curves(numbers, values, levels[list(map(scales.index, numbers))], counts)[::-1]
    return ties


def read(scale: Scale, table: Table) -> np.ndarray:
    """Return a number's values, or a category's levels."""
    if isinstance(scale, NumberScale):
        return table.column(scale.columns[0]).astype(np.float64)
    return encode([scale], table)[0][0].astype(np.float64)


def follow_ties(
    ties: Sequence[Tie], table: Table, moved: dict[Scale, tuple[np.ndarray, np.ndarray]]
) -> Iterator[tuple[Scale, np.ndarray, list[np.ndarray]]]:
    """Yield each child, the rows that move in it, and their values in each of its columns.

    `moved` has the rows that moved in each parent and their new readings, and gains the children.
    """
    for tie in ties:
        if not (changed := [moved[parent][0] for parent in tie.parents if parent in moved]):
            continue
        is_changed = np.zeros(table.shape[0], dtype=bool)
        is_changed[np.concatenate(changed)] = True
        rows, old, new = np.flatnonzero(is_changed), [], []
        for parent in tie.parents:
            readings = read(parent, table)
            old.append(readings[rows])
            if parent in moved:
                readings[moved[parent][0]] = moved[parent][1]
            new.append(readings[rows])
        child, own = tie.child, read(tie.child, table)[rows]
        readings = tie.follow(own, old, new)
        differs = (readings != own) & ((own == own) | (readings == readings))
        if differs.any():
            rows, readings = moved[child] = rows[differs], readings[differs]
            if isinstance(child, NumberScale):
                yield child, rows, [readings]
            else:
                yield child, rows, child.decode(readings.astype(np.intp), readings)


def follower_scores(
    ties: Sequence[Tie], levels: dict[Scale, np.ndarray], weights: np.ndarray
) -> dict[Scale, list[np.ndarray]]:
    """For each variable, the means by level of those that follow from it alone, standardised.

    Its steps can then close their gaps too. A category gives a score for each of its levels.
    """
    scores: dict[Scale, list[np.ndarray]] = {scale: [] for scale in levels}
    roots = {scale: {scale} for scale in levels}
    for tie in ties:
        child = tie.child
        roots[child] = set().union(*(roots[parent] for parent in tie.parents))
        root, *others = roots[child]
        n_levels = root.n_levels - root.has_missing
        if others or n_levels < 3:
            continue
        if isinstance(child, NumberScale):
            quantities = [np.append(child.lows / 2 + child.highs / 2, [np.nan, np.nan])]
        else:
            quantities = list(np.eye(min(child.n_levels, _MAX_SCORES), child.n_levels + 1))
        for quantity in quantities:
            values, own = quantity[levels[child]], levels[root]
            known = (own >= 0) & (own < n_levels) & (values == values)
            sizes = np.bincount(own[known], weights[known], n_levels) + 1e-300
            values = values[known] - np.average(values[known], weights=weights[known])
            score = np.bincount(own[known], weights[known] * values, n_levels) / sizes
            if deviation := np.sqrt(np.average(score**2, weights=sizes)):
                scores[root].append(score / deviation)
    return scores
