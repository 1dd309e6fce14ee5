"""Stochastic variance-reduced gradient (Johnson and Zhang)."""

import numpy as np

from skrank.decomposition._lanes import WIDTH, lean_kernel, load, store
from skrank.decomposition._solvers.rows import Rows, entry_ratio, shuffle


def propose(rows: Rows, point: np.ndarray, gradient: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Step once per stored entry, correcting its gradient by the snapshot that began the pass."""
    return rows.walk(_walk, point, rates * rows.unit_steps, point, gradient)


@lean_kernel
def _walk(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    other: np.ndarray,
    costs: np.ndarray,
    l2: float,
    floors: np.ndarray,
    totals: np.ndarray,
    points: np.ndarray,
    steps: np.ndarray,
    seed: int,
    order: np.ndarray,
    snapshots: np.ndarray,
    gradients: np.ndarray,
) -> None:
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
