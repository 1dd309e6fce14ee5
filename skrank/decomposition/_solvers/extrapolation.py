"""One factor under multiplicative updates with momentum."""

from functools import reduce

import numpy as np

from skrank._core.runs import equal_runs
from skrank._core.threads import Threads
from skrank.decomposition._kernels.lanes import (
    WIDTH,
    add_to,
    lean_kernel,
    load,
    maximum,
    padded,
    padded_zeros,
    splat,
    sqrt,
    store,
)
from skrank.decomposition._kernels.sparse import TINY
from skrank.decomposition._objective.likelihood import Penalty

# No component explains less than this share of a row or feature, since zero would be for ever.
FLOOR = 1e-6
_VALUES_PER_TASK = 2**17


class MovingFactor:
    """`point` is where the next sweep looks: the last plain update, carried further.

    Momentum acts on square roots, which keeps entries positive and lets small ones move.
    """

    def __init__(
        self, start: np.ndarray, totals: np.ndarray, n_live: int, penalty: Penalty, revival: float
    ) -> None:
        self.point = padded(start)
        self.penalty = penalty
        self._roots = padded(np.sqrt(start))
        self._totals = totals.astype(np.float32)
        self._l1 = np.full(start.shape[1], np.inf, np.float32)  # Holds the padding at zero.
        self._l1[:n_live] = penalty.l1 + TINY
        self._settings = float(penalty.l2), revival / n_live
        n_tasks = min(2 * (start.size // (2 * _VALUES_PER_TASK)), 32) or 1
        self._runs = equal_runs(len(start), -(-len(start) // n_tasks))
        self.sums = self.plain_sums = self.point.sum(axis=0, dtype=float)

    @property
    def plain(self) -> np.ndarray:
        return np.square(self._roots)

    def update(
        self, gains: np.ndarray, costs: np.ndarray, momentum: float, threads: Threads
    ) -> None:
        """Multiply by gains / costs. `gains` is a stack to add up, and is left at zero.

        `costs` has one row for all, or a row for each.
        """
        costs = np.ascontiguousarray(costs, np.float32)
        arrays = self.point, self._roots, gains, costs, self._totals, self._l1

        def task(run: slice) -> np.ndarray:
            sums = np.zeros((2, self.point.shape[1]))
            _update(*arrays, *self._settings, momentum, run.start, run.stop, sums)
            return sums

        self.plain_sums, self.sums = reduce(np.add, threads.map(task, self._runs))

    def reset(self, point: np.ndarray) -> None:
        """Go to `point`, at rest."""
        self.point[:] = point
        np.sqrt(point, out=self._roots)
        self.sums = self.plain_sums = self.point.sum(axis=0, dtype=float)

    def empty_gains(self, depth: int = 1) -> np.ndarray:
        return padded_zeros(depth, *self.point.shape)


@lean_kernel
def _update(
    point: np.ndarray,
    roots: np.ndarray,
    gains: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
    l1: np.ndarray,
    l2: float,
    revival: float,
    momentum: float,
    start: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    """Update rows `start` to `stop`; add the plain update to sums[0] and the point to sums[1]."""
    for row in range(start, stop):
        for lane in range(0, point.shape[1], WIDTH):
            gain = splat(0.0)
            for layer in range(len(gains)):
                gain += load(gains, (layer, row, lane))
                store(gains, (layer, row, lane), 0.0)
            per_count = 1.0 / (load(costs, (min(row, len(costs) - 1), lane)) + load(l1, lane))
            old, whole = load(point, (row, lane)), totals[row] * per_count
            new = old * gain * per_count
            if l2 > 0:
                new = 2.0 * new / (1.0 + sqrt(1.0 + 4 * l2 * per_count * new))
            if revival > 0:  # An entry that grows from near zero would take hundreds of passes.
                growth = maximum(1.0 - old / new, 0.0)
                new += maximum(revival * whole - new, 0.0) * growth
            new = maximum(new, FLOOR * whole)
            root = sqrt(new)
            ahead = maximum(root + momentum * (root - load(roots, (row, lane))), 0.0)
            ahead = maximum(ahead * ahead, FLOOR * whole)
            store(roots, (row, lane), root)
            store(point, (row, lane), ahead)
            add_to(sums, (0, lane), new)
            add_to(sums, (1, lane), ahead)
