"""Stochastic variance-reduced gradient (Johnson and Zhang)."""

import numpy as np

from skrank.decomposition._kernels.lanes import WIDTH, lean_kernel, load, store
from skrank.decomposition._solvers.rows import Rows, Walk, entry_ratio, shuffle


def propose(rows: Rows, point: np.ndarray, gradient: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Step once per stored entry, correcting its gradient by the snapshot that began the pass."""
    return rows.walk(_walk, point, rates * rows.unit_steps, point, gradient)


@lean_kernel
def _walk(walk: Walk, snapshots: np.ndarray, gradients: np.ndarray) -> None:
    data, indices, indptr, other, _, l2, floors, totals, points, steps, seed, order = walk
    for row in range(len(points)):
        size, point, snapshot = indptr[row + 1] - indptr[row], points[row], snapshots[row]
        shuffle(order, size, seed + row)
        for place in range(size):
            entry = indptr[row] + order[place]
            value, profile = data[entry], other[indices[entry]]
            share = value / totals[row]
            ratio = entry_ratio(value, point, floors[row], profile)
            change = ratio - entry_ratio(value, snapshot, floors[row], profile)
            for lane in range(0, len(point), WIDTH):
                old = load(point, lane)
                whole = load(gradients, (row, lane)) + l2 * (old - load(snapshot, lane))
                slope = share * whole - change * load(profile, lane)
                store(point, lane, old - steps[row] * slope)
