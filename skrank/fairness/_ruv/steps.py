"""Move one variable, given the earlier ones as they have already moved."""

from copy import copy
from dataclasses import dataclass
from itertools import product

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank.fairness._ruv.contexts import find_leaves, leaf_regions
from skrank.fairness._ruv.people import People
from skrank.fairness._ruv.scales import NumberScale, Scale
from skrank.fairness._ruv.shares import Forks, Tally
from skrank.fairness._ruv.spots import Seeds, mix, stride, uniform
from skrank.fairness._ruv.tilts import Tilter, smooth_bins

_SLACK = 2e-7  # The precision of the stored shares.


@dataclass(frozen=True, eq=False)
class Step:
    """``source[leaf, group]`` and ``target[leaf, group]`` are the shares below each level.

    A row takes a spot in its level's stretch of the first, and the level at that spot in the second.
    """

    tree: np.ndarray
    source: np.ndarray
    target: np.ndarray

    def move(
        self,
        variable: int,
        scale: Scale,
        groups: np.ndarray,
        seeds: Seeds,
        levels: np.ndarray,
        places: np.ndarray,
        is_moved: np.ndarray,
    ) -> None:
        """Move ``levels[variable]`` and their `places` in place, and mark the rows that move."""
        salt = 2 * variable + (len(self.tree) > 1)
        _move(
            levels[variable],
            places,
            find_leaves(self.tree, levels),
            frozen(groups, np.intp),
            frozen(seeds.hashes),
            frozen(seeds.ticks),
            salt,
            stride(variable + 3 * (salt % 2)),
            frozen(self.source),
            frozen(self.target),
            scale.is_bin,
            scale.has_missing,
            is_moved,
        )


class StepFitter:
    """Fits one variable's steps.

    `partitions` join the groups, by each protected column in turn. `trust` is how sure it is that
    the variable has a gap, and `z_score` how far that gap exceeds noise.
    """

    def __init__(
        self,
        variable: int,
        scale: Scale,
        original: np.ndarray,
        people: People,
        partitions: list[np.ndarray],
        trust: float,
        z_score: float,
    ) -> None:
        self._variable, self._scale, self._original = variable, scale, original
        self._partitions, self._trust = partitions, trust
        # Each parameter adds noise. So the clearer the gap, the more are fitted without evidence
        # of their own: first for the shape of the whole column, and then within each leaf.
        self._shaping, self.freedom = np.clip([(z_score - 3) / 3, (z_score - 4) / 8], 0, 1)
        has_level = original[variable] >= 0
        self._rows = slice(None) if has_level.all() else np.flatnonzero(has_level)
        self._people = people = people[self._rows]
        self._levels = original[variable, self._rows]
        self._weights = weights = np.bincount(self._levels, people.weights, scale.n_levels)
        self._forks = Forks(weights, scale.has_missing)
        self._tilter = None
        if isinstance(scale, NumberScale) and len(scale.lows) > 2:
            self._weights = smooth_bins(scale, weights, weights.sum() ** 2 / people.squares.sum())
            if trust:
                self._tilter = Tilter(scale, weights, partitions, people, trust)
                self._sums = self._tilter.sums(self._levels)

    def fit(self, tree: np.ndarray, moved: np.ndarray, band: float, strength: float) -> Step | None:
        """Return the step, or None if it would move nothing.

        The target is how everyone in the leaf was distributed before anything moved, which
        restores the ties between columns. The source is how each group is, now that it is there.
        """
        forks, people, regions = self._forks, self._people, leaf_regions(tree)
        before, after = (find_leaves(tree, each)[self._rows] for each in (self._original, moved))
        by_leaf = forks.tally(before, len(regions), self._levels, people)
        everyone = np.repeat(forks.chances(self._weights[None]), len(regions), axis=1)
        if len(regions) > 1:
            forks.refine(everyone, by_leaf, regions, np.zeros_like(regions))
            forks.refine(everyone, by_leaf, np.arange(len(regions)), regions)

        shared = everyone, by_leaf, regions
        source, sizes = self._by_group(after, moved[self._variable, self._rows], *shared)
        target = np.repeat(forks.shares(everyone)[:, None], source.shape[1], axis=1)
        if self._tilter:  # No gap may come back through the sizes of a group's leaves.
            self._tilter.match(target, sizes, self._sums * [[0], [0], [1], [1]], self._sums)
        elif self._trust:
            _even_out(target, sizes, people, self._trust)
        if self._trust * band and isinstance(self._scale, NumberScale):
            _merge_neighbours(target, self._scale, self._weights, self._trust * band)
        if strength != 1:
            own = self._by_group(before, self._levels, *shared)[0]
            target = np.maximum(strength * target + (1 - strength) * own, 0)
        source, target = _shares_below(source), _shares_below(target)
        return Step(tree, source, target) if np.abs(source - target).max() > _SLACK else None

    def doubting(self) -> "StepFitter":
        """Return a fitter that believes only what the rows' own leaves make evident."""
        twin = copy(self)
        twin._tilter, twin._trust, twin.freedom = None, 0.0, 0.0
        return twin

    def _by_group(
        self,
        leaves: np.ndarray,
        levels: np.ndarray,
        everyone: np.ndarray,
        by_leaf: Tally,
        regions: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add ever finer differences to `everyone`'s chances. Return the cells' shares and sizes."""
        forks, people, tilter = self._forks, self._people, self._tilter
        n_leaves, n_groups = shape = len(regions), len(self._partitions[0])
        leaf, group = np.divmod(np.arange(n_leaves * n_groups), n_groups)
        cells, all_cells = leaves * n_groups + people.groups, np.zeros_like(leaf)
        sizes = np.bincount(cells, people.weights, len(leaf)).reshape(shape)
        tally = forks.tally(cells, len(leaf), levels, people)
        chances = np.repeat(everyone, n_groups, axis=1)
        if n_leaves > 1:
            forks.refine(chances, _less_misfit(tally, by_leaf, everyone), leaf)
        if tilter:
            shares, seen = forks.shares(chances), tilter.sums(levels)
            tilter.match(shares.reshape(*shape, -1), sizes, seen, self._sums)
            chances = forks.chances(shares)
        beliefs = [(self._trust, 4)]
        if tilter:
            beliefs = [(self._shaping, 3)]
            if self._scale.has_missing:
                beliefs = [(self._trust, 1), (self._shaping, 4)]
        for parts, belief in product(self._partitions, beliefs):
            forks.refine(chances, tally, parts[group], all_cells, *belief)
        if len(self._partitions) > 1:
            forks.refine(chances, tally, group, all_cells)
        if n_leaves > 1:
            for pools in regions[leaf], leaf:
                forks.refine(chances, tally, pools * n_groups + group, pools, self.freedom)
        shares = forks.shares(chances).reshape(*shape, -1)
        if tilter:
            tilter.match(shares, sizes, seen, self._sums)
        return shares, sizes


def _less_misfit(tally: Tally, by_leaf: Tally, everyone: np.ndarray) -> Tally:
    """Take out what `everyone` smoothed away in each leaf, which is no reason for rows to move.

    What is left is the difference of two samples, and so has up to twice the variance.
    """
    totals = tally.total.reshape(*everyone.shape, -1)
    pooled = np.maximum(by_leaf.total, totals.sum(axis=2)) + 1e-300
    misfit = (by_leaf.upper - everyone * by_leaf.total) / pooled
    upper = tally.upper - (misfit[..., None] * totals).reshape(len(totals), -1)
    return Tally(upper, tally.total, 2 * tally.squares)


def _even_out(target: np.ndarray, sizes: np.ndarray, people: People, trust: float) -> None:
    """Rescale each group's target, in place, until all have the same shares over all leaves."""
    n_people = np.bincount(people.groups, people.counts, sizes.shape[1])
    belief = (trust * n_people / (n_people + 50))[:, None]
    wanted = np.einsum("lg,lgk->k", sizes, target) / sizes.sum() + 1e-12
    sizes = (sizes + 1e-12) / (sizes + 1e-12).sum(axis=0)
    start = np.einsum("lg,lgk->gk", sizes, target) + 1e-12
    wanted = start + belief * (wanted - start)
    for _ in range(4):
        target *= (wanted / (np.einsum("lg,lgk->gk", sizes, target) + 1e-12)).clip(0.5, 2)
        target /= target.sum(axis=2, keepdims=True)


def _merge_neighbours(
    target: np.ndarray, scale: NumberScale, weights: np.ndarray, band: float
) -> None:
    """Send each run of close values, with up to a share `band` of the rows, to its middle one."""
    starts, first, held = [0], 0, weights[0]
    is_bin, values = scale.is_bin, scale.lows
    for k in range(1, len(values)):
        held += weights[k]
        is_far = values[k] - values[first] > 4 * band * scale.deviation
        if held > band or is_far or is_bin[k] or is_bin[first]:
            starts.append(k)
            first, held = k, weights[k]
    for run in np.split(np.arange(len(values)), starts[1:]):
        if len(run) > 1:
            mean = np.average(values[run], weights=weights[run])
            merged = target[..., run].sum(axis=2)
            target[..., run] = 0
            target[..., run[np.abs(values[run] - mean).argmin()]] = merged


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
    is_bin: np.ndarray,
    has_missing: bool,
    is_moved: np.ndarray,
) -> None:
    """A row in a bin has its own place as its spot, so it keeps its rank within its group.

    Missing, the last level of a number, is no neighbour of the largest value. So whether a row is
    missing is drawn apart, and its rank is among those that have a value.
    """
    one = np.uintp(1)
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
        spot = min(max(spot, _SLACK), has - _SLACK)
        level, span = np.uintp(0), n_values
        while span > 1:
            half = span >> one
            level += half * np.uintp(target[leaf, group, level + half] <= spot)
            span -= half
        low, high = target[leaf, group, level], target[leaf, group, level + one]
        levels[i], is_moved[i] = level, True
        places[i] = (
            min(max((spot - low) / (high - low + 1e-30), 0.0), 1.0) if is_bin[level] else np.nan
        )
