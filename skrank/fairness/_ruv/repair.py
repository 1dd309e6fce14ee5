"""Give every group the same joint distribution, by moving each variable given the earlier ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skrank._core.table.typed import Table
from skrank.fairness._ruv.balance import Crowds, balance_crowds, plan_trials, row_keys
from skrank.fairness._ruv.confounding import Confounding
from skrank.fairness._ruv.contexts import find_leaves, grow_tree
from skrank.fairness._ruv.grouping import Grouping
from skrank.fairness._ruv.information import association, evidence
from skrank.fairness._ruv.people import People
from skrank.fairness._ruv.sample import Sample
from skrank.fairness._ruv.scales import NumberScale, Scale, encode
from skrank.fairness._ruv.spots import Seeds, find_seeds
from skrank.fairness._ruv.step_fitting import StepFitter
from skrank.fairness._ruv.steps import Step
from skrank.fairness._ruv.ties import Tie, follow_ties, follower_scores

MAX_SHARES = 2**24
_MAX_BAND = 0.15
_BAR = 0.4
_MAX_CONTEXT = 12
_MAX_LEAVES = 256
_SHARES_PER_STEP = 2**17
_SHARES_IN_ALL = 2**22
_TREE_ROWS = 2**15


@dataclass(frozen=True, eq=False)
class Repair:
    """The variables in the order in which they move, each with up to two steps.

    The children of the `ties` are not among the `scales`: they follow afterwards.
    """

    grouping: Grouping
    scales: list[Scale]
    steps: list[list[Step]]
    crowds: Crowds | None = None
    ties: tuple[Tie, ...] = ()

    def moving_columns(self) -> list[int]:
        """Return the positions of the columns in which some row could move."""
        pairs = zip(self.scales, self.steps, strict=True)
        moving = [scale for scale, steps in pairs if steps or self.crowds]
        for tie in self.ties:
            if set(tie.parents) & set(moving):
                moving.append(tie.child)
        return [int(j) for scale in moving for j in scale.columns]

    def changes(self, table: Table) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield a column's position, the rows that move in it, and their new values or codes."""
        for scale, rows, values in self._moves(table) if self.scales else ():
            for position, each in zip(scale.columns, values, strict=True):
                yield int(position), rows, each

    def _moves(self, table: Table) -> Iterator[tuple[Scale, np.ndarray, list[np.ndarray]]]:
        parents, moved = {parent for tie in self.ties for parent in tie.parents}, {}
        groups = self.grouping.encode(table)
        levels, places = encode(self.scales, table)
        seeds = find_seeds(self.scales, table, levels)
        if self.crowds:
            gathered, crowds = self.crowds.find(row_keys(levels, groups))
            groups[gathered] = -1
        for j, (scale, steps) in enumerate(zip(self.scales, self.steps, strict=True)):
            is_moved = np.zeros(len(groups), dtype=bool)
            for step in steps:
                leaves = find_leaves(step.tree, levels)
                is_moved |= step.move(j, scale, groups, seeds, leaves, levels[j], places[j])
            if self.crowds:
                destinations = self.crowds.destinations[j, crowds]
                is_moved[gathered] = destinations != levels[j, gathered]
                levels[j, gathered] = destinations
            if len(rows := np.flatnonzero(is_moved)):
                values = scale.decode(levels[j, rows], places[j][rows])
                if scale in parents:
                    is_number = isinstance(scale, NumberScale)
                    moved[scale] = rows, values[0] if is_number else levels[j, rows]
                yield scale, rows, values
        yield from follow_ties(self.ties, table, moved)


def fit_repair(
    sample: Sample, scales: list[Scale], ties: list[Tie], strength: float
) -> tuple[Repair, list[Scale]]:
    """Return the repair, and the variables that it could even out only by making them constant."""
    people, partitions = sample.people, sample.grouping.partitions()
    if not scales or not strength or np.ptp(people.groups) == 0:
        return Repair(sample.grouping, [], []), []
    n_groups = len(partitions[0])
    _check_size(scales, n_groups, sample.table)
    levels, places = encode(scales, sample.table)
    # The least telling go first, and the most telling then fall in line with them.
    found = np.round([association(each, people, partitions) for each in levels], 9)
    order = np.argsort(found, kind="stable")
    scales, levels, places = [scales[j] for j in order], levels[order], [places[j] for j in order]
    z = np.array([evidence(*each, people, partitions) for each in zip(scales, levels, strict=True)])
    closeness = _closeness(levels)
    crowds, trials, lumpy = plan_trials(scales, levels, people)
    trusts = _trust(z, closeness, lumpy + np.average(crowds >= 0, weights=people.counts))
    scores = follower_scores(ties, dict(zip(scales, levels, strict=True)), people.weights)
    if ties:
        free = _pass_evidence_up(scales, ties, z, trusts)
        scales, places = [scales[j] for j in free], [places[j] for j in free]
        levels, z, trusts, closeness = levels[free], z[free], trusts[free], closeness[free][:, free]
        crowds, trials, lumpy = plan_trials(scales, levels, people)

    confounding = Confounding(people, partitions)
    seeds = find_seeds(scales, sample.table, levels)
    # Where many rows move in small lumps, fewer destinations let the lumps average out.
    band = float(np.clip(0.8 * (lumpy - 0.15), 0, _MAX_BAND))
    if crowds.max() >= 0:
        rows = np.repeat(np.arange(len(trials)), trials)
        crowds, levels, places = crowds[rows], levels.take(rows, 1), [p[rows] for p in places]
        people = replace(people, weights=people.weights / trials, counts=people.counts / trials)[
            rows
        ]
        seeds = Seeds(seeds.hashes[rows], seeds.ticks[rows] + np.arange(len(rows)) * (crowds >= 0))

    def move_all(destinations: np.ndarray | None) -> tuple[list[list[Step]], np.ndarray]:
        moved, steps = levels.copy(), [list[Step]() for _ in scales]
        for j, scale in enumerate(scales):
            fitter = StepFitter(j, scale, levels, people, partitions, confounding, trusts[j], z[j])
            pinned = None if destinations is None else np.append(destinations[j], -1)[crowds]
            contexts = [np.argsort(-closeness[j, :j], kind="stable")[:_MAX_CONTEXT]]
            if trusts[j] and 2 * scale.is_bin.sum() > scale.n_levels:
                contexts.insert(0, np.arange(0))  # A smooth shift often leaves nothing to do.
            own = places[j].copy()
            for is_second, context in enumerate(contexts):
                tree = _grow_tree(scales, moved, j, context, people, n_groups, fitter.freedom)
                if is_second and not fitter.is_needed(tree, moved, strength):
                    continue
                step = fitter.advance(
                    tree, moved, own, seeds, pinned, band, strength, scores[scale]
                )
                if step:
                    steps[j].append(step)
        return steps, moved

    steps, moved = move_all(None)
    if not any(steps):
        return Repair(sample.grouping, [], []), []
    if crowds.max() < 0:
        return Repair(sample.grouping, scales, steps, None, tuple(ties)), []
    balance = balance_crowds(scales, levels, moved, crowds, people, strength)
    if balance.leaves_gaps and crowds.min() < 0:  # The other rows must make up for them.
        steps = move_all(balance.destinations)[0]
    order = np.argsort(balance.keys)
    placed = Crowds(balance.keys[order], balance.destinations[:, order])
    repair = Repair(sample.grouping, scales, steps, placed, tuple(ties))
    return repair, [scales[j] for j in balance.flattened]


def _pass_evidence_up(
    scales: list[Scale], ties: list[Tie], z: np.ndarray, trusts: np.ndarray
) -> np.ndarray:
    """Make a child's gap count as its parents', in place. Return the other variables."""
    numbers = {scale: j for j, scale in enumerate(scales)}
    for tie in ties[::-1]:
        child, parents = numbers[tie.child], list({numbers[parent] for parent in tie.parents})
        trusts[parents] = np.maximum(trusts[parents], trusts[child])
        if len(parents) == 1:
            z[parents] = np.maximum(z[parents], z[child])
    return np.delete(np.arange(len(scales)), [numbers[tie.child] for tie in ties])


def _check_size(scales: list[Scale], n_groups: int, table: Table) -> None:
    if (size := n_groups * sum(scale.n_levels for scale in scales)) > MAX_SHARES:
        largest = max(scales, key=lambda scale: scale.n_levels)
        raise ValueError(
            f"{n_groups:,} groups by all the columns' levels make {size:,} shares, over the limit "
            f"of {MAX_SHARES:,}. Merge groups, or drop columns: the largest is "
            f"{table.schema.name(largest.columns[0])!r}, with {largest.n_levels:,} levels."
        )


def _closeness(levels: np.ndarray) -> np.ndarray:
    """Return the size of the correlation between each two variables' levels."""
    scores = levels[:, :: levels.shape[1] // 4096 + 1].astype(np.float64)
    scores -= scores.mean(axis=1, keepdims=True)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-9
    return np.maximum(np.abs(scores @ scores.T).round(9), np.eye(len(scores)))


def _trust(z: np.ndarray, closeness: np.ndarray, repeated: float) -> np.ndarray:
    """From 0 to 1, how sure it is that each variable has a gap.

    A variable shares the trust of those that it is tied to, or moving one alone would break the
    tie. And many gaps that are each within noise can give the group away together. The
    larger the share of `repeated` rows, the more evidence is asked for: they move in lumps, which
    tell more of the group than a faint gap does.
    """
    lumps = min(2 * repeated, 1)
    own = np.interp(z, [2.9 + 0.4 * lumps, 3.6], [0, 1])
    trust = (own * ((closeness - 0.2) / 0.2).clip(0, 1)).max(axis=1)
    doubt = 1 - trust
    noise = np.sqrt(4 * doubt @ closeness**2 @ doubt + 1)
    together = doubt @ (z**2 - 2.2) / noise  # Each z is the best of several tests.
    return np.maximum(trust, np.clip(together - 1.5 - 3 * lumps, 0, 1))


def _grow_tree(
    scales: list[Scale],
    moved: np.ndarray,
    variable: int,
    candidates: np.ndarray,
    people: People,
    n_groups: int,
    freedom: float,
) -> np.ndarray:
    """Grow it on part of the rows, within the budget, and more freely for a clearer gap."""
    every = -(-moved.shape[1] // _TREE_ROWS)  # Rows are in the order of a hash.
    used = np.append(candidates, variable)
    sizes = np.array([scales[j].n_levels for j in used])
    shares = np.bincount(people.groups, people.weights, n_groups)
    sides = (shares.cumsum() - shares / 2 > shares.sum() / 2)[people.groups[::every]]
    budget = min(_SHARES_PER_STEP, _SHARES_IN_ALL // len(scales))
    max_leaves = int(np.clip(budget // (n_groups * sizes[-1]), 1, _MAX_LEAVES))
    bar = 1 - (1 - _BAR) * freedom
    levels = moved[used, ::every]
    return grow_tree(levels, sizes, candidates, sides, people.counts[::every], max_leaves, bar)
