"""The best pairs as links between places on one axis, which every plot shares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_GAP = 0.3  # Of the axis, shared out between groups, if there are very many.


@dataclass(frozen=True)
class Links:
    """Link i joins the nodes ``ends[i]``. Nodes are columns, in order along an axis from 0 to 1.

    `spans` maps each group to its stretch of the axis. `line` is the strength at which the
    adjusted p-value is 0.05, if strength is a p-value's.
    """

    names: list[str]
    places: np.ndarray
    ends: np.ndarray
    strengths: np.ndarray
    measure: str
    spans: dict[str, tuple[float, float]]
    line: float | None

    def strongest_nodes(self, most: int) -> np.ndarray:
        """Return the nodes of the first links, in the axis's order."""
        return np.sort(pd.unique(self.ends.ravel())[:most])


def lay_out(
    pairs: np.ndarray,
    columns: pd.DataFrame,
    strengths: np.ndarray,
    measure: str,
    line: float | None,
) -> Links:
    """Place the `pairs`' columns by group and position, or else evenly."""
    nodes = np.unique(pairs)
    spans: dict[str, tuple[float, float]] = {}
    if "group" in columns or "position" in columns:
        everywhere, spans = _along_groups(columns)
        nodes = nodes[np.argsort(everywhere[nodes], kind="stable")]
        places = everywhere[nodes]
    else:
        places = (np.arange(len(nodes)) + 0.5) / len(nodes)
    ends = pd.Index(nodes).get_indexer(pairs.ravel()).reshape(-1, 2)
    names = [str(name) for name in columns["name"].to_numpy()[nodes]]
    return Links(names, places, ends, strengths, measure, spans, line)


def _along_groups(columns: pd.DataFrame) -> tuple[np.ndarray, dict[str, tuple[float, float]]]:
    groups = columns.get("group", pd.Series("", columns.index, dtype="category"))
    codes = groups.cat.codes.to_numpy()
    positions = columns.get("position", groups.groupby(codes).cumcount()).astype(float)
    offsets = positions - positions.groupby(codes).transform("min")
    lengths = offsets.groupby(codes).max().to_numpy()
    gap = max(lengths.sum(), 1.0) * min(0.01, _GAP / len(lengths))
    starts = np.cumsum(lengths + gap) - lengths - gap / 2
    total = (lengths + gap).sum()
    spans = {
        str(label): (start / total, (start + length) / total)
        for label, start, length in zip(groups.cat.categories, starts, lengths, strict=True)
    }
    return (starts[codes] + offsets.to_numpy()) / total, spans if "group" in columns else {}
