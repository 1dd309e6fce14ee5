"""Move one variable, given the earlier ones as they have already moved."""

from dataclasses import dataclass

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank.fairness._ruv.scales import Scale, search
from skrank.fairness._ruv.spots import Seeds, mix, stride, uniform

_SLACK = 2e-7  # The precision of the stored shares.


@dataclass(frozen=True, eq=False)
class Step:
    """``source[leaf, group]`` and ``target[leaf, group]`` are the shares below each level.

    A row takes a spot in its level's stretch of the first, and the level there in the second.
    With `leaving`, only that share of a level's rows does so, and the shares are of those rows.
    """

    tree: np.ndarray
    source: np.ndarray
    target: np.ndarray
    leaving: np.ndarray | None = None

    def move(
        self,
        variable: int,
        scale: Scale,
        groups: np.ndarray,
        seeds: Seeds,
        leaves: np.ndarray,
        levels: np.ndarray,
        places: np.ndarray,
    ) -> np.ndarray:
        """Move the variable's `levels` and `places` in place, and return which rows moved."""
        is_moved = np.zeros(len(levels), dtype=bool)
        salt = 2 * variable + (len(self.tree) > 1)
        _move(
            levels,
            places,
            leaves,
            frozen(groups, np.intp),
            frozen(seeds.hashes),
            frozen(seeds.ticks),
            salt,
            stride(variable + 3 * (salt % 2)),
            frozen(self.source),
            frozen(self.target),
            frozen(self.source[:0] if self.leaving is None else self.leaving),
            scale.is_bin,
            scale.has_missing,
            is_moved,
        )
        return is_moved


def make_step(
    tree: np.ndarray, source: np.ndarray, target: np.ndarray, is_ordered: bool = True
) -> Step | None:
    """Take shares of shape (leaves, groups, levels). Return None if nothing would move.

    Keeping the order of levels moves every row between a surplus and a shortfall. Where the
    order means nothing, only the surplus moves.
    """
    below = _shares_below(source), _shares_below(target)
    if np.abs(below[0] - below[1]).max() <= _SLACK:
        return None
    if is_ordered:
        return Step(tree, *below)
    source, target = (each / each.sum(axis=2, keepdims=True) for each in (source, target))
    surplus, shortfall = ((sign * (source - target)).clip(0) for sign in (1, -1))
    leaving = np.where(surplus > _SLACK, surplus / (source + 1e-300), 0).astype(np.float32)
    return Step(tree, _shares_below(surplus + 1e-30), _shares_below(shortfall + 1e-30), leaving)


def _shares_below(shares: np.ndarray) -> np.ndarray:
    below = np.zeros((*shares.shape[:2], shares.shape[2] + 1), dtype=np.float32)
    running = shares.cumsum(axis=2)
    below[..., 1:] = running / running[..., -1:]
    return below


@kernel
def _move(
    levels: np.ndarray,
    places: np.ndarray,
    leaves: np.ndarray,
    groups: np.ndarray,
    hashes: np.ndarray,
    ticks: np.ndarray,
    salt: int,
    tick_stride: float,
    source: np.ndarray,
    target: np.ndarray,
    leaving: np.ndarray,
    is_bin: np.ndarray,
    has_missing: bool,
    is_moved: np.ndarray,
) -> None:
    """A row in a bin has its own place as its spot, so it keeps its rank within its group.

    Missing, the last level of a number, is no neighbour of the largest value. So whether a row is
    missing is drawn apart, and its rank is among those that have a value.
    """
    one, width = np.uintp(1), np.uintp(source.shape[2])
    rows, spots = np.empty(len(levels), np.uintp), np.empty(len(levels))
    found, n_moving = np.empty(len(levels), np.uintp), 0
    n_values = np.uintp(source.shape[2] - 1 - has_missing)
    for i in range(len(levels)):
        if levels[i] < 0 or groups[i] < 0:
            continue
        level, leaf, group = np.uintp(levels[i]), np.uintp(leaves[i]), np.uintp(groups[i])
        had, has = source[leaf, group, n_values] + 1e-30, target[leaf, group, n_values] + 1e-30
        place = places[i]
        if place != place or has_missing:
            word = mix(hashes[i], salt)
            draw = uniform(word) + ticks[i] * tick_stride
            draw -= np.floor(draw)
            if level == n_values:
                if draw * (1 - had) >= has - had - _SLACK:
                    continue
                draw = uniform(mix(word, np.intp(ticks[i])))
            elif has_missing:
                if draw * had > has + _SLACK:
                    levels[i], places[i], is_moved[i] = n_values, np.nan, True
                    continue
                draw *= max(had / has, 1.0)
            elif len(leaving):
                if draw >= leaving[leaf, group, level]:
                    continue
                draw /= leaving[leaf, group, level]
            place = draw if place != place else place
        if level == n_values:
            spot = place * has
        else:
            low = source[leaf, group, level] * (has / had)
            high = source[leaf, group, level + one] * (has / had)
            spot = low + place * (high - low)
            own_low, own_high = target[leaf, group, level], target[leaf, group, level + one]
            if places[i] == places[i]:
                if abs(low - own_low) + abs(high - own_high) < 2 * _SLACK:
                    continue
            elif own_low - _SLACK <= spot <= own_high + _SLACK:
                continue
        rows[n_moving], spots[n_moving] = i, min(max(spot, _SLACK), has - _SLACK)
        found[n_moving] = (leaf * np.uintp(source.shape[1]) + group) * width + one
        n_moving += 1

    edges, starts = target.ravel(), found[:n_moving].copy()
    search(edges, spots[:n_moving], found[:n_moving], np.intp(n_values))
    for m in range(n_moving):
        row, level = rows[m], found[m] - starts[m]
        low, high = edges[found[m] - one], edges[found[m]]
        share = min(max((spots[m] - low) / (high - low + 1e-30), 0.0), 1.0)
        levels[row], places[row], is_moved[row] = level, share if is_bin[level] else np.nan, True
