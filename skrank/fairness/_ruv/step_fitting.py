"""Fit the step of one variable: where its rows are, and where they should be."""

from copy import copy
from itertools import product

import numpy as np

from skrank.fairness._ruv.confounding import Confounding
from skrank.fairness._ruv.contexts import find_leaves, leaf_regions
from skrank.fairness._ruv.gaps import Gaps
from skrank.fairness._ruv.people import People
from skrank.fairness._ruv.scales import NumberScale, Scale
from skrank.fairness._ruv.shares import Forks, Tally
from skrank.fairness._ruv.spots import Seeds
from skrank.fairness._ruv.steps import Step, make_step
from skrank.fairness._ruv.tilts import Tilter, smooth_bins

_TRIES = 6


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
        confounding: Confounding,
        trust: float,
        z_score: float,
    ) -> None:
        self._variable, self._scale, self._original = variable, scale, original
        self._partitions, self._trust = partitions, trust
        # Each parameter adds noise. So the clearer the gap, the more are fitted without evidence
        # of their own: first for the shape of the whole column, and then within each leaf.
        self._shaping, self.freedom = np.clip([(z_score - 3) / 3, (z_score - 3.5) / 6], 0, 1)
        self._groups = people.groups
        self._is_ordered = isinstance(scale, NumberScale) or bool(people.subgroups.any())
        has_level = original[variable] >= 0
        self._rows = slice(None) if has_level.all() else np.flatnonzero(has_level)
        self._people = people = people[self._rows]
        self._levels = original[variable, self._rows]
        self._weights = weights = np.bincount(self._levels, people.weights, scale.n_levels)
        self._forks = Forks(weights, scale.has_missing)
        self._explained = confounding.explained(self._levels, scale.n_levels, people)
        self._tilter = None
        if isinstance(scale, NumberScale) and len(scale.lows) > 2:
            self._weights = smooth_bins(scale, weights, weights.sum() ** 2 / people.squares.sum())
            if trust:
                self._tilter = Tilter(scale, self._levels, partitions, people, trust)

    def aim(
        self, tree: np.ndarray, moved: np.ndarray, band: float, strength: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the source's and the target's shares, and the sizes of their cells.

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
            self._tilter.match(target, sizes, self._explained)
        elif self._trust:
            _even_out(target, sizes, people, self._trust)
        if self._trust * band and isinstance(self._scale, NumberScale):
            _merge_neighbours(target, self._scale, self._weights, self._trust * band)
        if strength != 1:
            own = self._by_group(before, self._levels, *shared)[0]
            target = np.maximum(strength * target + (1 - strength) * own, 0)
        return source, target, sizes

    def is_needed(self, tree: np.ndarray, moved: np.ndarray, strength: float) -> bool:
        """Tell whether the leaves of this tree, by themselves, show that rows should move."""
        twin = copy(self)
        twin._tilter, twin._trust, twin.freedom = None, 0.0, 0.0
        return (
            len(tree) > 1 and make_step(tree, *twin.aim(tree, moved, 0, strength)[:2]) is not None
        )

    def advance(
        self,
        tree: np.ndarray,
        moved: np.ndarray,
        places: np.ndarray,
        seeds: Seeds,
        pinned: np.ndarray | None,
        band: float,
        strength: float,
        scores: list[np.ndarray],
    ) -> Step | None:
        """Fit a step, and move the rows by it in place. Return None if it would move nothing.

        The step is tried on the rows, and corrected a few times if it leaves a clear gap. Rows
        whose `pinned` level is not -1 go there, whatever the step says. `scores` are as in `Gaps`.
        """
        variable, groups = self._variable, self._groups
        source, target, sizes = self.aim(tree, moved, band, strength)
        rows = self._levels, self._people, self._partitions
        gaps = Gaps(self._scale, *rows, self._explained, strength, scores)
        leaves, tries = find_leaves(tree, moved), []
        for _ in range(_TRIES):
            levels, arrived = moved[variable].copy(), places.copy()
            if step := make_step(tree, source, target, self._is_ordered):
                step.move(variable, self._scale, groups, seeds, leaves, levels, arrived)
            if pinned is not None:
                levels = np.where(pinned < 0, levels, pinned)
            worst, errors = gaps.errors(levels[self._rows])
            tries.append((round(worst, 6), step, levels, arrived))
            if worst <= 1:
                break
            gaps.correct(target, sizes, errors)
        _, step, moved[variable], places[:] = min(tries, key=lambda each: each[0])
        return step

    def _by_group(
        self,
        leaves: np.ndarray,
        levels: np.ndarray,
        everyone: np.ndarray,
        by_leaf: Tally,
        regions: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add ever finer differences to `everyone`'s chances. Return cells' shares and sizes."""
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
            shares, seen = (
                forks.shares(chances),
                people.tables(levels, self._scale.n_levels, self._partitions),
            )
            tilter.match(shares.reshape(*shape, -1), sizes, seen)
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
            tilter.match(shares, sizes, seen)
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
