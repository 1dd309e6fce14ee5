"""Stochastic gradient descent on small batches of a row's entries."""

import numpy as np

from skrank.decomposition._kernels.lanes import (
    WIDTH,
    add_to,
    lean_kernel,
    load,
    padded_zeros,
    store,
)
from skrank.decomposition._solvers.rows import Rows, Walk, entry_ratio, shuffle


def propose(
    rows: Rows, point: np.ndarray, gradient: np.ndarray, rates: np.ndarray, batch_size: int = 100
) -> np.ndarray:
    """Step once per batch of stored entries."""
    gain = padded_zeros(point.shape[1])
    return rows.walk(_walk, point, rates * rows.unit_steps, batch_size, gain)


@lean_kernel
def _walk(walk: Walk, batch_size: int, gain: np.ndarray) -> None:
    data, indices, indptr, other, costs, l2, floors, totals, points, steps, seed, order = walk
    for row in range(len(points)):
        size, point = indptr[row + 1] - indptr[row], points[row]
        shuffle(order, size, seed + row)
        for start in range(0, size, batch_size):
            share = 0.0
            for place in range(start, min(start + batch_size, size)):
                entry = indptr[row] + order[place]
                profile = other[indices[entry]]
                share += data[entry] / totals[row]
                ratio = entry_ratio(data[entry], point, floors[row], profile)
                for lane in range(0, len(point), WIDTH):
                    add_to(gain, lane, ratio * load(profile, lane))
            for lane in range(0, len(point), WIDTH):
                old = load(point, lane)
                slope = share * (load(costs, (row, lane)) + l2 * old) - load(gain, lane)
                store(point, lane, old - steps[row] * slope)
                store(gain, lane, 0.0)
