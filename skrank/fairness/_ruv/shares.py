"""Estimate each cell's shares of the levels, believing only the differences that are evident.

A difference that is only noise would, if "removed", write the group into new rows. So the levels
are halved again and again, and a distribution is the chance of the upper half at each *fork*.
Coarse forks have many rows, and are estimated freely. Fine ones follow a larger pool of rows,
unless their own rows clearly disagree.
"""

from dataclasses import dataclass

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank.fairness._ruv.people import People

_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Tally:
    """Forks by cells: the weight that takes the upper half, all weight, and its squares."""

    upper: np.ndarray
    total: np.ndarray
    squares: np.ndarray


class Forks:
    """Fork v divides the levels ``low[v]:high[v]`` at ``middle[v]``. The coarsest come first."""

    def __init__(self, weights: np.ndarray, splits_off_last: bool) -> None:
        """Halve the levels by their `weights`, after setting the last apart if it is missing."""
        below = np.append(0, np.cumsum(weights + _TINY))
        forks = np.zeros((4, len(weights) - 1), dtype=np.intp)
        _halve(below, splits_off_last, forks)
        self.low, self.middle, self.high, depths = forks
        self._starts = np.searchsorted(depths, np.arange(depths[-1] + 2))

    def tally(self, cells: np.ndarray, n_cells: int, levels: np.ndarray, people: People) -> Tally:
        """Add up rows by fork and cell."""
        size, places = (len(self.low) + 2) * n_cells, (levels + 1) * np.intp(n_cells) + cells
        below, squares = (
            np.bincount(places, each, size).reshape(-1, n_cells).cumsum(axis=0)
            for each in (people.weights, people.squares)
        )
        top = below[self.high]
        return Tally(
            top - below[self.middle], top - below[self.low], squares[self.high] - squares[self.low]
        )

    def chances(self, shares: np.ndarray) -> np.ndarray:
        """Turn shares, cells by levels, into chances, forks by cells."""
        below = np.zeros((shares.shape[1] + 1, len(shares)))
        np.cumsum(shares.T, axis=0, out=below[1:])
        top = below[self.high]
        chances = (top - below[self.middle] + 1e-15) / (top - below[self.low] + 2e-15)
        return chances.clip(_TINY, 1 - _TINY)

    def refine(
        self,
        chances: np.ndarray,
        tally: Tally,
        parts: np.ndarray,
        pools: np.ndarray | None = None,
        trust: float = 0.0,
        n_trusted: int = 4,
    ) -> None:
        """Move `chances`, in place, towards what each part of the cells shows.

        With `pools` of cells, only differences between the parts of one pool count. `trust` is
        the least belief at the first `n_trusted` depths, from evidence found elsewhere.
        """
        n_parts = parts.max() + 1
        pool_of = np.zeros(n_parts, dtype=np.intp)
        pool_of[parts] = 0 if pools is None else pools
        _refine(
            chances,
            tally.upper,
            tally.total,
            tally.squares,
            self._starts,
            frozen(parts, np.intp),
            pool_of,
            pools is not None,
            float(trust),
            n_trusted,
            np.empty((np.diff(self._starts).max(), 5, n_parts)),
            np.empty((4, max(n_parts, pool_of.max() + 1))),
        )

    def shares(self, chances: np.ndarray) -> np.ndarray:
        """Turn chances into shares, cells by levels."""
        shares = np.ones((len(self.low) + 1, chances.shape[1]))
        _spread(chances, self.low, self.middle, shares)
        return np.ascontiguousarray(shares.T)


@kernel
def _halve(below: np.ndarray, splits_off_last: bool, forks: np.ndarray) -> None:
    low, middle, high, depth = forks[0], forks[1], forks[2], forks[3]
    high[0], n_forks = len(below) - 1, 1
    for v in range(len(low)):
        half, cut = (below[low[v]] + below[high[v]]) / 2, low[v] + 1
        while cut + 1 < high[v] and below[cut] + below[cut + 1] < 2 * half - 1e-12:
            cut += 1
        middle[v] = cut = high[v] - 1 if splits_off_last and v == 0 else cut
        for first, stop in ((low[v], cut), (cut, high[v])):
            if stop - first > 1:
                low[n_forks], high[n_forks], depth[n_forks] = first, stop, depth[v] + 1
                n_forks += 1


@kernel
def _spread(chances: np.ndarray, low: np.ndarray, middle: np.ndarray, shares: np.ndarray) -> None:
    """A run of levels keeps its share at its first level, until its own fork divides it."""
    for v in range(len(low)):
        for cell in range(chances.shape[1]):
            shares[middle[v], cell] = shares[low[v], cell] * chances[v, cell]
            shares[low[v], cell] *= 1 - chances[v, cell]


@kernel(inline="always")
def _ramp(value: float, start: float, stop: float) -> float:
    return min(max((value - start) / (stop - start), 0.0), 1.0)


@kernel
def _refine(
    chances: np.ndarray,
    upper: np.ndarray,
    total: np.ndarray,
    squares: np.ndarray,
    starts: np.ndarray,
    parts: np.ndarray,
    pool_of: np.ndarray,
    is_pooled: bool,
    trust: float,
    n_trusted: int,
    found: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Multiply each part's odds at each fork, so that it shows a share of its observed surprise.

    That share is the larger of two: the empirical-Bayes one, from how far all parts at this depth
    stray beyond chance; and one for a part whose own z-score is too large for chance.
    """
    n_parts, n_cells = len(pool_of), len(parts)
    pooled, common, odds, reached = scratch[0], scratch[1], scratch[2], scratch[3]
    extreme = 2 * np.log(len(chances) * n_parts) + 7
    for depth in range(len(starts) - 1):
        n_tests, excess, room = 0.0, 0.0, 0.0
        for v in range(starts[depth], starts[depth + 1]):
            sums = found[v - starts[depth]]
            sums[:] = 0
            seen, expected, weight, size, score = sums[0], sums[1], sums[2], sums[3], sums[4]
            pooled[:] = 0
            common[:] = 0
            for cell in range(n_cells):
                part = parts[cell]
                seen[part] += upper[v, cell]
                expected[part] += total[v, cell] * chances[v, cell]
                weight[part] += total[v, cell]
                size[part] += squares[v, cell]
                pooled[pool_of[part]] += total[v, cell]
                common[pool_of[part]] += upper[v, cell] - total[v, cell] * chances[v, cell]
            for part in range(n_parts):
                if weight[part] < 1e-12 or size[part] <= 0:
                    weight[part] = 0
                    continue
                others = 1 - weight[part] / pooled[pool_of[part]] if is_pooled else 1.0
                seen[part] -= (1 - others) * common[pool_of[part]]
                size[part] = weight[part] ** 2 / size[part]
                before, now = expected[part] / weight[part], seen[part] / weight[part]
                # The variance halfway there keeps one row in a rare half from being a proof.
                between = abs(before + now) / 2
                between = min(between, 2 - between)
                variance = max(before * (1 - before), between * (1 - between), 1e-6) / size[part]
                score[part] = (now - before) ** 2 / variance / max(others, 0.02)
                counted = others * min(4 * size[part] * between * (1 - between), 1.0)
                n_tests += counted
                excess += counted * (score[part] - 1)
                room += counted * max(size[part] - 1, 0.5)
        margin = 3 * np.sqrt(2 * n_tests) + 6
        spread = min(excess / room, 1.0) if excess > 0 else 0.0
        spread *= max(_ramp(excess, margin, 1.5 * margin), trust * (n_trusted > 1))

        for v in range(starts[depth], starts[depth + 1]):
            sums = found[v - starts[depth]]
            seen, expected, weight, size, score = sums[0], sums[1], sums[2], sums[3], sums[4]
            is_changed = False
            for part in range(n_parts):
                odds[part] = 1.0
                if not weight[part]:
                    continue
                n = max(size[part], 1.0)
                belief = max(
                    n * spread / (1 + (n - 1) * spread), _ramp(score[part], extreme, 2 * extreme)
                )
                if depth < n_trusted:
                    belief = max(belief, trust * n / (n + 2.0 ** (depth + 1)))
                if belief:
                    is_changed = True
                    goal = expected[part] + belief * (seen[part] - expected[part])
                    seen[part] = min(max(goal, _TINY * weight[part]), (1 - _TINY) * weight[part])
                    reached[part] = expected[part]
                else:
                    weight[part] = 0
            if not is_changed:
                continue
            for _ in range(1 if n_parts == n_cells else 5):
                for part in range(n_parts):
                    if weight[part]:
                        odds[part] = seen[part] / (weight[part] - seen[part])
                        odds[part] *= (weight[part] - reached[part]) / reached[part]
                    reached[part] = 0
                for cell in range(n_cells):
                    part, chance = parts[cell], chances[v, cell]
                    if weight[part]:
                        chance = chance * odds[part] / (chance * odds[part] + 1 - chance)
                        chances[v, cell] = chance = min(max(chance, _TINY), 1 - _TINY)
                        reached[part] += total[v, cell] * chance
