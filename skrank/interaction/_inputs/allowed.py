"""Which pairs are tried: those that hold an anchor, and whose columns are not too close."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skrank._core.checks import check_column_order
from skrank._core.table.labels import encode_labels


class Allowed(NamedTuple):
    """A pair's first column is among the first `n_anchors`.

    Two columns of one group must be at least `min_distance` apart.
    """

    n_anchors: int
    groups: np.ndarray
    positions: np.ndarray
    min_distance: float

    def count(self, is_usable: np.ndarray) -> int:
        """Return the number of pairs of usable columns that are allowed."""
        usable = np.flatnonzero(is_usable)
        return self._count_among(usable) - self._count_among(usable[usable >= self.n_anchors])

    def _count_among(self, columns: np.ndarray) -> int:
        n_pairs = len(columns) * (len(columns) - 1) // 2
        if not self.min_distance:
            return n_pairs
        # Complex numbers sort by group, and then by position.
        places = np.sort(self.groups[columns] + 1j * self.positions[columns])
        reach = places.copy()
        reach.imag += self.min_distance
        n_close = np.searchsorted(places, reach) - np.arange(1, len(places) + 1)
        return n_pairs - int(n_close.clip(0).sum())


def read_layout(
    groups: Any, positions: Any, names: np.ndarray | None, n_columns: int
) -> pd.DataFrame:
    """Return each column's ``group`` and ``position``, where they are given."""
    check_column_order(names, column_groups=groups, column_positions=positions)
    layout = pd.DataFrame(index=range(n_columns))
    for key, given in (("group", groups), ("position", positions)):
        if given is None:
            continue
        if np.shape(given) != (n_columns,):
            raise ValueError(
                f"column_{key}s has shape {np.shape(given)}, but X has {n_columns} columns. Give "
                "one value for each column."
            )
        labels, codes = encode_labels(given, f"column_{key}s", order="seen")
        if key == "group":
            layout[key] = pd.Categorical.from_codes(codes, labels)
        elif all(isinstance(label, Real) for label in labels[:1]):
            layout[key] = labels.astype(np.float64)[codes]
        else:
            raise ValueError(f"column_positions must be numbers; got {labels[0]!r}.")
    return layout


def allowed_pairs(
    layout: pd.DataFrame, anchors: np.ndarray | None, min_distance: float
) -> tuple[np.ndarray, Allowed]:
    """Return the order in which to pack the columns, anchors first, and the rule in that order."""
    if min_distance and "position" not in layout and (min_distance < np.inf or layout.empty):
        raise ValueError(
            f"min_distance={min_distance} needs column_positions, with one number for each column. "
            "To leave out all pairs within a group, give column_groups alone."
        )
    is_anchor = np.full(len(layout), anchors is None)
    is_anchor[[] if anchors is None else anchors] = True
    order = np.argsort(~is_anchor, kind="stable")
    zeros = np.zeros(len(layout))
    groups = layout["group"].cat.codes.to_numpy() if "group" in layout else zeros
    positions = layout["position"].to_numpy() if "position" in layout else zeros
    rule = groups.astype(np.int32)[order], positions[order], float(min_distance)
    return order, Allowed(int(is_anchor.sum()), *rule)
