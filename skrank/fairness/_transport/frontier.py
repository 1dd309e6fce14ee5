"""The exact solver on the CPU: one pass over the costs answers every price and every budget.

Plot the destinations open to one source by cost and by gain in loss. Whatever the price, the best
lies on the upper convex hull of that plot, the source's frontier, which has a handful of corners.
Each step from a corner to the next buys gain at a worse rate than the step before. So the linear
program is a fractional knapsack: take all sources' steps, best rate first, until a limit is met.
"""

from typing import NamedTuple

import numpy as np

from skrank._core.jit import kernel
from skrank._core.threads import map_threads
from skrank.fairness._transport.problem import ROUNDING, Plan, Problem, plan_of_moves

_BLOCK_COSTS = 1 << 17  # Costs held at once: about what a core's cache holds.
_BLOCK_SOURCES = 96  # But matrix products slow down with fewer rows than this.
_CHUNK = 32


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
    mass = stopping * problem.mass[corners.source, corners.label]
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
    corners = np.empty(block_size * (n_rows + 1), dtype=np.int32)
    blocks = []
    for label in range(problem.mass.shape[1]):
        # Only a row with a higher loss is worth moving to: in this order, an earlier row.
        order = np.argsort(-problem.loss[shard, label])
        rows, ranked = order + shard.start, points[order]
        loss, mass = problem.loss[rows, label], problem.mass[rows, label]
        all_sources = np.flatnonzero(mass)
        for start in range(0, len(all_sources), block_size):
            sources = all_sources[start : start + block_size]
            reach = sources[-1] + 1
            left = -2.0 * ranked[sources]
            left[:, -1] = 1.0
            block = costs[: len(sources) * reach]
            np.matmul(left, ranked[:reach].T, out=block.reshape(len(sources), reach))
            n_corners = _trace_hulls(block, sources, ranked[sources, -1], loss, corners)
            places, steps = np.empty((3, n_corners), dtype=np.int64), np.empty((3, n_corners))
            _list_steps(block, corners, sources, rows, loss, mass, places, steps)
            places[2] = label
            blocks.append((places, steps))
    return blocks or [(np.empty((3, 0), dtype=np.int64), np.empty((3, 0)))]


@kernel
def _trace_hulls(
    costs: np.ndarray, sources: np.ndarray, norms: np.ndarray, loss: np.ndarray, corners: np.ndarray
) -> int:
    """Write each source's corners to `corners` and their costs over `costs`; return the count.

    `costs` is (sources × destinations), flat, and lacks each source's squared norm. `loss` falls
    along the destinations, and source j is destination ``sources[j]``, so only a destination
    cheaper than all before it can be a corner. Writing never overtakes reading.
    """
    reach = len(costs) // len(sources)
    end = 0
    for j in range(len(sources)):
        own, first = sources[j], end
        cheapest = np.inf
        for start in range(0, own + 1, _CHUNK):
            stop = min(start + _CHUNK, own + 1)
            offset = np.uint64(j * reach + start)  # Unsigned, so that the test below vectorises.
            if stop <= own:
                n_cheaper = 0
                for i in range(_CHUNK):
                    n_cheaper += costs[offset + np.uint64(i)] < cheapest
                if n_cheaper == 0:
                    continue
            for i in range(start, stop):
                cost = costs[offset + np.uint64(i - start)]
                if i != own and (cost >= cheapest or loss[i] == loss[own]):
                    continue
                cheapest = cost
                cost += norms[j]
                if i == own or cost <= ROUNDING * norms[j]:
                    cost, cheapest = 0.0, -np.inf
                while end > first:
                    last = loss[corners[end - 1]]
                    rate = (last - loss[i]) / (costs[end - 1] - cost)
                    onward = 0.0
                    if end - 1 > first:
                        onward = (loss[corners[end - 2]] - last) / (costs[end - 2] - costs[end - 1])
                    if rate > onward:
                        break
                    end -= 1
                corners[end], costs[end] = i, cost
                end += 1
    return end


@kernel
def _list_steps(
    costs: np.ndarray,
    corners: np.ndarray,
    sources: np.ndarray,
    rows: np.ndarray,
    loss: np.ndarray,
    mass: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Fill `places` with source and destination, and `steps` with cost, gain and rate."""
    j = 0
    for k in range(places.shape[1]):
        own, corner = sources[j], corners[k]
        places[0, k], places[1, k] = rows[own], rows[corner]
        cost = gain = 0.0
        if corner == own:
            j += 1
        else:
            cost, gain = costs[k] - costs[k + 1], loss[corner] - loss[corners[k + 1]]
        steps[0, k], steps[1, k], steps[2, k] = mass[own] * cost, mass[own] * gain, gain / cost
