"""Each row's best loadings for fixed profiles, by projected Newton steps.

A row minimises costs · w + l2 |w|² / 2 - sum(x log(rate)) over w >= 0. It starts, steps and stops
by itself, so its result does not depend on the other rows.
"""

import numpy as np

from skrank._core.matrix.block import Block
from skrank.decomposition._kernels.lanes import (
    WIDTH,
    add_to,
    item,
    lean_kernel,
    load,
    maximum,
    padded_zeros,
    splat,
    sqrt,
    store,
    total,
)
from skrank.decomposition._kernels.sparse import (
    CHUNK,
    TINY,
    read_row,
    row_buffers,
    row_products,
    row_rates,
)

_RIDGE = 1e-5  # Above the rounding error of a float32 Hessian, so that it stays definite.
_MOST_STEPS = 100


def newton(
    block: Block,
    loadings: np.ndarray,
    profiles: np.ndarray,
    costs: np.ndarray,
    n_live: int,
    l2: float,
    tol: float,
) -> None:
    """Improve `loadings` in place, until a step promises less than `tol` times the row's total."""
    width = profiles.shape[1]
    buffers = row_buffers(block, 4)
    singles = padded_zeros(CHUNK, width), padded_zeros(width, width), *padded_zeros(2, width)
    doubles = np.zeros((n_live, n_live)), *np.zeros((3, n_live))
    _newton(*block[:3], loadings, profiles, costs, l2, tol, *buffers, *singles, *doubles)


@lean_kernel
def _newton(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    loadings: np.ndarray,
    profiles: np.ndarray,
    costs: np.ndarray,
    l2: float,
    tol: float,
    columns: np.ndarray,
    values: np.ndarray,
    rates: np.ndarray,
    ratios: np.ndarray,
    changes: np.ndarray,
    scaled: np.ndarray,
    hessian: np.ndarray,
    gain: np.ndarray,
    direction: np.ndarray,
    table: np.ndarray,
    gradient: np.ndarray,
    target: np.ndarray,
    heading: np.ndarray,
) -> None:
    for row in range(len(loadings)):
        first, last = indptr[row], indptr[row + 1]
        size = read_row(data[first:last], indices[first:last], columns, values)
        loading = loadings[row]
        store(rates, size, 1.0)
        store(changes, size, 0.0)
        for _ in range(_MOST_STEPS):
            _derive(columns, size, values, profiles, loading, rates, ratios, scaled, gain, hessian)
            mass = 0.0
            for k in range(len(target)):
                gradient[k] = costs[row, k] + l2 * loading[k] - gain[k]
                mass += loading[k] * gain[k]
            if not mass > 0:
                break
            for k in range(len(target)):
                for other in range(k):
                    table[k, other] = table[other, k] = hessian[k, other]
                table[k, k] = hessian[k, k] + l2 + _RIDGE * hessian[k, k]
                table[k, k] += _RIDGE * _RIDGE * costs[row, k] * costs[row, k] / mass
            _minimise_quadratic(table, gradient, loading, target, heading)
            slope = bend = 0.0
            for k in range(len(target)):
                direction[k] = target[k] - loading[k]
                slope += gradient[k] * direction[k]
                bend += l2 * direction[k] * direction[k]
            if not slope < 0:
                break
            row_rates(columns, 0, size, profiles, direction, changes)
            length = _step_length(size, values, rates, changes, slope, bend)
            for k in range(len(target)):
                loading[k] = (1 - length) * loading[k] + length * target[k]
            if -slope < tol * mass or length == 0:
                break


@lean_kernel
def _derive(
    columns: np.ndarray,
    size: int,
    values: np.ndarray,
    profiles: np.ndarray,
    loading: np.ndarray,
    rates: np.ndarray,
    ratios: np.ndarray,
    scaled: np.ndarray,
    gain: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """Set `rates`, `gain` and the lower triangle of the Hessian, sum(x profile² / rate²)."""
    width = len(loading)
    for lane in range(0, width, WIDTH):
        store(gain, lane, 0.0)
        for k in range(width):
            store(hessian, (k, lane), 0.0)
    for start in range(0, size, CHUNK):
        stop = min(start + CHUNK, size)
        row_rates(columns, start, stop, profiles, loading, rates)
        for entry in range(start, stop, WIDTH):
            store(ratios, entry, load(values, entry) / maximum(load(rates, entry), TINY))
        row_products(columns, start, stop, ratios, profiles, loading, gain, None)
        for entry in range(start, stop, WIDTH):
            store(ratios, entry, sqrt(load(values, entry)) / maximum(load(rates, entry), TINY))
        for lane in range(0, width, WIDTH):
            for entry in range(start, stop):
                profile = load(profiles, (item(columns, entry), lane))
                store(scaled, (entry - start, lane), item(ratios, entry) * profile)
        for k in range(0, width, 4):
            if gain[k] + gain[k + 1] + gain[k + 2] + gain[k + 3] == 0:  # Padding.
                continue
            for lane in range(0, k + 1, WIDTH):
                a = b = c = d = splat(0.0)
                for entry in range(stop - start):
                    part = load(scaled, (entry, lane))
                    a += item(scaled, (entry, k)) * part
                    b += item(scaled, (entry, k + 1)) * part
                    c += item(scaled, (entry, k + 2)) * part
                    d += item(scaled, (entry, k + 3)) * part
                add_to(hessian, (k, lane), a)
                add_to(hessian, (k + 1, lane), b)
                add_to(hessian, (k + 2, lane), c)
                add_to(hessian, (k + 3, lane), d)


@lean_kernel
def _minimise_quadratic(
    table: np.ndarray,
    gradient: np.ndarray,
    loading: np.ndarray,
    target: np.ndarray,
    heading: np.ndarray,
) -> None:
    """Head for the minimum of the quadratic model; hold each loading that reaches zero there.

    `table` starts as the Hessian. Pivots make it minus the inverse on the loadings that are free.
    """
    size = len(target)
    for k in range(size):
        target[k] = loading[k]
        if loading[k] == 0 and gradient[k] >= 0:
            _hold(table, k)
    for k in range(size):
        if table[k, k] > 0:
            _pivot(table, k)
        else:
            _hold(table, k)
    for k in range(size):
        heading[k] = 0.0
        for other in range(size):
            heading[k] += table[k, other] * gradient[other]
    while True:
        share, blocked = 1.0, -1
        for k in range(size):
            if target[k] + share * heading[k] < 0:
                share, blocked = -target[k] / heading[k], k
        for k in range(size):
            target[k] = max(target[k] + share * heading[k], 0.0)
            heading[k] *= 1 - share
        if blocked < 0:
            return
        excess = heading[blocked] / table[blocked, blocked]
        for k in range(size):
            heading[k] -= excess * table[k, blocked]
        target[blocked] = heading[blocked] = 0.0
        _pivot(table, blocked)
        _hold(table, blocked)


@lean_kernel
def _pivot(table: np.ndarray, pivot: int) -> None:
    """Apply the sweep operator of Gauss-Jordan elimination to a symmetric table."""
    inverse = 1 / table[pivot, pivot]
    for k in range(len(table)):
        factor = table[k, pivot] * inverse
        if k != pivot and factor != 0:
            for other in range(len(table)):
                table[k, other] -= factor * item(table, (pivot, other))
            table[k, pivot] = factor
    for other in range(len(table)):
        table[pivot, other] *= inverse
    table[pivot, pivot] = -inverse


@lean_kernel
def _hold(table: np.ndarray, held: int) -> None:
    for k in range(len(table)):
        table[k, held] = table[held, k] = 0.0


@lean_kernel
def _step_length(
    size: int, values: np.ndarray, rates: np.ndarray, changes: np.ndarray, slope: float, bend: float
) -> float:
    """Halve the step until a bound shows that the loss falls, and no rate falls twentyfold.

    The bound needs no logarithm: u - log(1 + u) <= u² / (2 min(1, 1 + u)).
    """
    length = 1.0
    while length > 1e-9:
        curve = splat(0.0)
        for entry in range(0, size, WIDTH):
            change = length * load(changes, entry) / maximum(load(rates, entry), TINY)
            room = maximum(0.95 - maximum(0.0 - change, 0.0), 1e-20)
            curve += load(values, entry) * change * change / room
        if total(curve) + length * length * bend <= -1.98 * length * slope:
            return length
        length /= 2
    return 0.0
