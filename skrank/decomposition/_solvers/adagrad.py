"""AdaGrad (Duchi, Hazan and Singer), in its dual-averaging form."""

import numpy as np

from skrank.decomposition._kernels.lanes import (
    WIDTH,
    add_to,
    lean_kernel,
    load,
    padded_zeros,
    sqrt,
    store,
)
from skrank.decomposition._kernels.sparse import TINY
from skrank.decomposition._solvers.rows import Rows, Walk, entry_ratio, shuffle


def propose(rows: Rows, point: np.ndarray, gradient: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Step once per stored entry, dividing by the root of each coordinate's squared gradients."""
    typical_entry = rows.totals / np.maximum(rows.costs.sum(axis=1, keepdims=True), TINY)
    return rows.walk(
        _walk, point, rates * typical_entry, rows.memory, point, padded_zeros(*point.shape)
    )


@lean_kernel
def _walk(walk: Walk, squares: np.ndarray, starts: np.ndarray, sums: np.ndarray) -> None:
    data, indices, indptr, other, costs, l2, floors, totals, points, steps, seed, order = walk
    for row in range(len(points)):
        size, point = indptr[row + 1] - indptr[row], points[row]
        shuffle(order, size, seed + row)
        for place in range(size):
            entry = indptr[row] + order[place]
            share, profile = data[entry] / totals[row], other[indices[entry]]
            ratio = entry_ratio(data[entry], point, floors[row], profile)
            for lane in range(0, len(point), WIDTH):
                old = load(point, lane)
                slope = share * (load(costs, (row, lane)) + l2 * old) - ratio * load(profile, lane)
                square = load(squares, (row, lane)) + slope * slope
                store(squares, (row, lane), square)
                add_to(sums, (row, lane), slope)
                change = steps[row] * load(sums, (row, lane)) / sqrt(square + TINY)
                store(point, lane, load(starts, (row, lane)) - change)
