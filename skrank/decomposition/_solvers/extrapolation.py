"""One factor under multiplicative updates with momentum."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from skrank._core.runs import equal_runs
from skrank._core.threads import Threads
from skrank.decomposition._kernels.lanes import (
    WIDTH,
    add_to,
    lean_kernel,
    load,
    maximum,
    minimum,
    padded,
    padded_zeros,
    splat,
    sqrt,
    store,
    total,
    where_positive,
)
from skrank.decomposition._kernels.sparse import TINY
from skrank.decomposition._objective.likelihood import SMALL_SHARE, Penalty

# No component explains less than this share of a row or feature, since zero would be for ever.
FLOOR = 1e-6
_VALUES_PER_TASK = 2**17
_REVIVAL = 0.03  # Share of an even split to which a growing entry is lifted.
_LONGEST_STRIDE = 30.0
_BRAKE = 0.75  # What is left of an entry's momentum when its gradient opposes it.
_LEAST_KEPT = 0.85  # Of a root, under momentum. A rate near zero would undo the whole step.


class Strides(NamedTuple):
    """The multiple of the multiplicative step that an entry takes."""

    first: float  # After the entry has turned.
    growth: float  # For each pass in which it holds its direction.


class MovingFactor:
    """An update goes to `plain` by EM, to `reached` by strides, and to `point` by momentum.

    `point` is where the next sweep looks. Momentum acts on square roots, which keeps entries
    positive and lets small ones move.
    """

    def __init__(
        self,
        start: np.ndarray,
        totals: np.ndarray,
        n_live: int,
        penalty: Penalty,
        strides: Strides,
        sparsity: float = 0.0,
    ) -> None:
        self.point, self.plain = padded(start), padded(start)
        self.penalty = penalty
        self._roots = padded(np.sqrt(start))
        self._strides = padded_zeros(*start.shape)  # Signed by the last direction.
        self._totals = totals.astype(np.float32)
        self._l1 = np.full(start.shape[1], np.inf, np.float32)  # Holds the padding at zero.
        self._l1[:n_live] = penalty.l1 + TINY
        self._settings, self._revival = (float(penalty.l2), sparsity, *strides), _REVIVAL / n_live
        n_tasks = min(2 * (start.size // (2 * _VALUES_PER_TASK)), 32) or 1
        self._runs = equal_runs(len(start), -(-len(start) // n_tasks))
        self.sums = self.plain_sums = self.point.sum(axis=0, dtype=float)

    @property
    def reached(self) -> np.ndarray:
        return np.square(self._roots)

    def update(
        self, gains: np.ndarray, costs: np.ndarray, momentum: float, threads: Threads
    ) -> None:
        """Multiply by gains / costs. `gains` is a stack to add up, and is left at zero.

        `costs` has one row for all, or a row for each. Without momentum, the step is EM's own.
        """
        costs = np.ascontiguousarray(costs, np.float32)
        state = self.point, self.plain, self._roots, self._strides
        problem = gains, costs, self._totals, self._l1, *self._settings, self._revival, momentum

        def task(run: slice) -> np.ndarray:
            sums, buffer = np.zeros((2, len(self._l1))), np.empty_like(self._l1)
            _update(*state, *problem, run.start, run.stop, sums, buffer)
            return sums

        self.plain_sums, self.sums = reduce(np.add, threads.map(task, self._runs))

    def reset(self, point: np.ndarray) -> None:
        """Go to `point`, at rest, after a step that failed. Revival is often the cause."""
        self.point[:], self._strides[:] = point, 0
        self._revival *= 0.3
        np.sqrt(point, out=self._roots)
        self.sums = self.point.sum(axis=0, dtype=float)

    def empty_gains(self, depth: int = 1) -> np.ndarray:
        return padded_zeros(depth, *self.point.shape)


@lean_kernel
def _update(
    point: np.ndarray,
    plain: np.ndarray,
    roots: np.ndarray,
    strides: np.ndarray,
    gains: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
    l1: np.ndarray,
    l2: float,
    sparsity: float,
    first_stride: float,
    growth: float,
    revival: float,
    momentum: float,
    start: int,
    stop: int,
    sums: np.ndarray,
    per_counts: np.ndarray,
) -> None:
    """Update rows `start` to `stop`; add the plain update to sums[0] and the point to sums[1]."""
    for row in range(start, stop):
        due = taken = pull = splat(0.0)
        small = SMALL_SHARE * totals[row] + TINY
        if sparsity > 0:  # The penalty is on shares, so what it takes from a row is given back.
            for lane in range(0, point.shape[1], WIDTH):
                own = load(point, (row, lane)) * load(costs, (min(row, len(costs) - 1), lane))
                pull += own / (own + small)
            pull = splat(sparsity * total(pull) / (totals[row] + TINY) * (totals[row] > 0))
        for lane in range(0, point.shape[1], WIDTH):
            gain = splat(0.0)
            for layer in range(len(gains)):
                gain += load(gains, (layer, row, lane))
                store(gains, (layer, row, lane), 0.0)
            cost = load(costs, (min(row, len(costs) - 1), lane))
            per_count = 1.0 / (cost + load(l1, lane))
            old, whole = load(point, (row, lane)), totals[row] * per_count
            new = old * gain * per_count
            if l2 > 0:
                new = 2.0 * new / (1.0 + sqrt(1.0 + 4 * l2 * per_count * new))
            store(plain, (row, lane), new)
            add_to(sums, (0, lane), new)
            due += new * cost
            if sparsity > 0:
                room = old * cost + small
                new = (new + pull * old) * (room / (room + sparsity))
            change = (new - old) / maximum(maximum(new, old), TINY)  # From -1 to 1.
            last = load(strides, (row, lane))
            stride = minimum(growth * maximum(last, 0.0 - last), _LONGEST_STRIDE)
            stride = where_positive(last * change, stride, first_stride if momentum else 1.0)
            store(strides, (row, lane), where_positive(change, stride, 0.0 - stride))
            further = minimum(1.0 + (stride - 1.0) * maximum(change, 0.0 - change), 2.0)
            new = where_positive(change, new * further, new / further)
            # An entry that grows from near zero would take hundreds of passes.
            new += maximum(revival * whole - new, 0.0) * maximum(change, 0.0)
            taken += new * cost
            store(point, (row, lane), new)
            store(per_counts, lane, per_count)
        # A plain update already gets the row's total right, so the rest only shares it out.
        scale, taken = total(due) / max(total(taken), np.float32(TINY)), splat(0.0)
        for lane in range(0, point.shape[1], WIDTH):
            floor = FLOOR * totals[row] * load(per_counts, lane)
            root = sqrt(maximum(scale * load(point, (row, lane)), floor))
            speed = momentum * (root - load(roots, (row, lane)))
            speed = where_positive(speed * load(strides, (row, lane)), speed, _BRAKE * speed)
            ahead = maximum(root + speed, _LEAST_KEPT * root)
            store(roots, (row, lane), root)
            store(point, (row, lane), ahead * ahead)
            taken += ahead * ahead * load(costs, (min(row, len(costs) - 1), lane))
        scale = total(due) / max(total(taken), np.float32(TINY))
        for lane in range(0, point.shape[1], WIDTH):
            floor = FLOOR * totals[row] * load(per_counts, lane)
            ahead = maximum(scale * load(point, (row, lane)), floor)
            store(point, (row, lane), ahead)
            add_to(sums, (1, lane), ahead)
