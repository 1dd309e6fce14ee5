"""Variables that follow from others, and so are recomputed once those have moved.

Moved by itself, such a variable would disagree with its parents in rows that moved, and the
disagreement would mark the group that moves most.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from skrank._core.table.typed import Table
from skrank.fairness._ruv.formulas import Formula, find_formulas
from skrank.fairness._ruv.lookups import Lookup, find_lookups
from skrank.fairness._ruv.scales import NumberScale, Scale, encode

Tie = Formula | Lookup


def find_ties(scales: list[Scale], table: Table, counts: np.ndarray) -> list[Tie]:
    """Return the ties in an order in which each child comes after its parents."""
    readings = [read(scale, table) for scale in scales]
    lookups = find_lookups(scales, readings, encode(scales, table)[0], counts)
    children = {lookup.child for lookup in lookups}
    numbers = {
        scale: values
        for scale, values in zip(scales, readings, strict=True)
        if isinstance(scale, NumberScale) and scale.deviation and scale not in children
    }
    return [*lookups, *find_formulas(list(numbers), list(numbers.values()))][::-1]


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
