"""Find numbers that are some other function of one number: a capped, filled or rescaled copy."""

from dataclasses import dataclass

import numpy as np

from skrank.fairness._ruv.formulas import allowed_error
from skrank.fairness._ruv.lookups import STRAYS, pair_up
from skrank.fairness._ruv.scales import NumberScale


@dataclass(frozen=True, eq=False)
class Curve:
    """Within level k of its one parent, the `child` is the line ``lines[:, k]``, or missing.

    A line is the parent's mean, the child's mean, and the slope. The last is for a missing parent.
    """

    child: NumberScale
    parents: list[NumberScale]
    lines: np.ndarray

    def follow(self, own: np.ndarray, old: list[np.ndarray], new: list[np.ndarray]) -> np.ndarray:
        """Return the child's values once its parent has moved."""
        before, after = self.predict(old[0]), self.predict(new[0])
        is_kept = (before == after) | (np.isnan(own) != np.isnan(before))
        is_kept |= np.isnan(after) & (not self.child.has_missing)
        return np.where(is_kept, own, self.child.nearest(after))

    def predict(self, values: np.ndarray) -> np.ndarray:
        centres, means, slopes = self.lines[:, _levels(self.parents[0], values)]
        return means + slopes * np.nan_to_num(values - centres)


def find_curves(
    scales: list[NumberScale], values: list[np.ndarray], levels: np.ndarray, counts: np.ndarray
) -> list[Curve]:
    """Return curves of which none has an earlier one's child as its parent."""
    children = [j for j, scale in enumerate(scales) if scale.is_bin.any()]
    children.sort(key=lambda j: scales[j].n_levels)
    return pair_up(
        children,
        values,
        levels,
        lambda j, k: _fit(scales[j], scales[k], values[j], values[k], counts),
    )


def _levels(parent: NumberScale, values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), len(parent.lows), np.searchsorted(parent.cuts, values))


def _fit(
    child: NumberScale, parent: NumberScale, y: np.ndarray, x: np.ndarray, counts: np.ndarray
) -> Curve | None:
    levels, n_levels = _levels(parent, x), len(parent.lows) + 1
    weights = counts * (y == y)
    sizes = np.bincount(levels, weights, n_levels)

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(levels, weights * np.nan_to_num(values), n_levels) / (sizes + 1e-300)

    centres, heights = means(x), means(y)
    across = np.nan_to_num(x - centres[levels]) / parent.deviation
    slopes = means(across * (y - heights[levels])) / (means(across**2) + 1e-12) / parent.deviation
    is_missing = 2 * sizes <= np.bincount(levels, counts, n_levels)
    is_missing[-1] |= not parent.has_missing
    curve = Curve(child, [parent], np.where(is_missing, np.nan, [centres, heights, slopes]))
    predicted, allowed = curve.predict(x), allowed_error(y, child.deviation)
    near, far = (counts @ ~np.isclose(predicted, y, 0, k * allowed, True) for k in (1, 10))
    unusual = counts.sum() - np.bincount(_levels(child, y), counts).max()
    # A line misses a little in the few bins where the curve bends.
    return curve if near <= 10 * STRAYS * unusual and far <= STRAYS * unusual else None
