"""The exact solver on the CPU: one pass over the costs answers every price and every budget.

Plot the destinations open to one source by cost and by gain in loss. Whatever the price, the best
lies on the upper convex hull of that plot, the source's frontier, which has a handful of corners.
Each step from a corner to the next buys gain at a worse rate than the step before. So the linear
program is a fractional knapsack: take all sources' steps, best rate first, until a limit is met.
"""

from typing import NamedTuple

import numpy as np

from skrank._core.threads import map_threads
from skrank.fairness._transport.hulls import list_steps, trace_hulls, trace_mixed_hulls
from skrank.fairness._transport.problem import Plan, Problem, plan_of_moves

_BLOCK_COSTS = 1 << 17  # Costs held at once: about what a core's cache holds.
_BLOCK_SOURCES = 96  # But matrix products slow down with fewer rows than this.


class Frontiers(NamedTuple):
    """One entry per corner. A source's corners run from the farthest to its own row.

    `cost` and `gain` are those of the step to this corner from the next, for all of the source's
    mass, and `rate` is their ratio. The source's own row has no step, and a rate of NaN.
    """

    source: np.ndarray
    destination: np.ndarray
    label: np.ndarray
    cost: np.ndarray
    gain: np.ndarray
    rate: np.ndarray


def solve_exactly(problem: Problem, n_jobs: int | None = 1) -> Plan:
    """Return an optimal plan. Steps tied at the final price are all taken in the same part."""
    corners = find_frontiers(problem, n_jobs)
    gain = problem.counted(corners.gain, corners.label)
    steps = np.flatnonzero(corners.rate > 0)
    steps = steps[np.argsort(-corners.rate[steps])]
    n_affordable = min(
        np.searchsorted(np.cumsum(corners.cost[steps]), problem.budget, side="right"),
        np.searchsorted(np.cumsum(gain[steps]), problem.max_gain, side="right"),
    )
    price = corners.rate[steps[n_affordable]] if n_affordable < len(steps) else 0.0

    own_row = np.isnan(corners.rate)
    reached = ((corners.rate > price) | own_row).astype(np.float64)
    tied = np.flatnonzero(corners.rate == price)
    reached[tied] = problem.affordable_share(
        corners.cost[tied].sum(), gain[tied].sum(), corners.cost @ reached, gain @ reached
    )
    stopping = reached.copy()
    stopping[1:] -= np.where(own_row[:-1], 0.0, reached[:-1])
    mass = stopping * problem.sources[corners.source, corners.label]
    if np.isinf(price):  # Free moves alone meet the cap on the gain, so budget is worth nothing.
        price = 0.0
    return plan_of_moves(problem, *corners[:3], mass, corners.cost @ reached, price)


def find_frontiers(problem: Problem, n_jobs: int | None = 1) -> Frontiers:
    """Return the frontier of every row and label that has mass."""

    def in_shard(shard: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        return _shard_frontiers(problem, shard)

    blocks = [block for shard in map_threads(in_shard, problem.shards, n_jobs) for block in shard]
    places, steps = (np.concatenate(part, axis=1) for part in zip(*blocks, strict=True))
    return Frontiers(*places, *steps)


def _shard_frontiers(problem: Problem, shard: slice) -> list[tuple[np.ndarray, np.ndarray]]:
    n_rows, n_dimensions = problem.points[shard].shape
    points = np.empty((n_rows, n_dimensions + 1))
    points[:, :-1] = problem.points[shard]
    points[:, -1] = np.einsum("ij,ij->i", points[:, :-1], points[:, :-1])
    block_size = min(n_rows, max(_BLOCK_SOURCES, _BLOCK_COSTS // n_rows))
    costs = np.empty(block_size * n_rows)
    hull = np.empty(block_size * n_rows, dtype=np.int32), np.empty(block_size * n_rows)
    blocks = []
    for label in range(problem.sources.shape[1]):
        # Only a row with a higher loss is worth moving to. By label, that is an earlier row in
        # this order. For a mix it is one nearer to either end.
        by_label = problem.loss[shard]
        order = np.argsort(
            by_label[:, 0] - by_label[:, 1] if problem.together else -by_label[:, label]
        )
        rows, ranked = order + shard.start, points[order]
        loss, mass = np.ascontiguousarray(problem.loss[rows].T), problem.sources[rows, label]
        all_sources = np.flatnonzero(mass)
        for start in range(0, len(all_sources), block_size):
            sources, reach = all_sources[start : start + block_size], n_rows
            if not problem.together:
                n_higher = np.searchsorted(-loss[label], -loss[label, sources])
                reach = n_higher[-1] + 1
            left = -2.0 * ranked[sources]
            left[:, -1] = 1.0
            block, norms = costs[: len(sources) * reach], ranked[sources, -1]
            np.matmul(left, ranked[:reach].T, out=block.reshape(len(sources), reach))
            if problem.together:
                mixes = problem.mixes(rows[sources], label)
                scratch = np.empty((2, n_rows), np.int32), np.empty((2, n_rows))
                n_corners = trace_mixed_hulls(block, sources, norms, loss, mixes, *scratch, *hull)
            else:
                n_corners = trace_hulls(block, sources, n_higher, norms, loss[label], *hull)
            places, steps = np.empty((3, n_corners), dtype=np.int64), np.empty((3, n_corners))
            list_steps(block, *hull, sources, rows, mass, places, steps)
            places[2] = label
            blocks.append((places, steps))
    return blocks or [(np.empty((3, 0), dtype=np.int64), np.empty((3, 0)))]
