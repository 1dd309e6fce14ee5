"""Each row's best loadings for fixed profiles, by projected Newton steps.

A row minimises costs · w + l2 |w|² / 2 - sum(x log(rate)) over w >= 0. It starts, steps and stops
by itself, so its result does not depend on the other rows.

The profiles of a row's entries are first copied to a `design` of components × entries. Lanes then
run along entries, so that a component whose loading is zero costs almost nothing.
"""

import numpy as np

from skrank._core.jit import frozen
from skrank._core.matrix.block import Block
from skrank.decomposition._kernels.lanes import (
    WIDTH,
    item,
    lean_kernel,
    load,
    maximum,
    padded_zeros,
    splat,
    store,
    store_totals,
    total,
)
from skrank.decomposition._kernels.sparse import TINY

_RIDGE = 1e-5  # Above the rounding error of a float32 Hessian, so that it stays definite.
_MOST_STEPS = 100
_STRIDE = 2 * WIDTH
_CHUNK = 8 * _STRIDE  # Entries whose design stays in the first-level cache.


def newton(
    block: Block,
    loadings: np.ndarray,
    profiles: np.ndarray,
    costs: np.ndarray,
    n_live: int,
    l2: float,
    tol: float,
    n_em_steps: int = 0,
) -> None:
    """Improve `loadings` in place, until a step promises less than `tol` times the row's total.

    Multiplicative steps, which cost far less, come first.
    """
    longest = int(np.diff(block.indptr).max(initial=0))
    length = (longest // _STRIDE + 1) * _STRIDE + WIDTH  # An odd number of cache lines.
    design, by_entry = padded_zeros(n_live, length), padded_zeros(5, length)
    picks, singles = np.zeros((2, n_live + 3), np.uint32), padded_zeros(2, n_live + 3)
    doubles = np.zeros((n_live, n_live)), *np.zeros((4, n_live))
    buffers = design, *by_entry, *picks, *singles, *doubles
    values = frozen(block.data, np.float32)  # One compilation serves every dtype.
    _newton(values, *block[1:3], loadings, profiles, costs, l2, tol, n_em_steps, *buffers)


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
    n_em_steps: int,
    design: np.ndarray,
    values: np.ndarray,
    rates: np.ndarray,
    ratios: np.ndarray,
    changes: np.ndarray,
    curves: np.ndarray,
    every: np.ndarray,
    free: np.ndarray,
    weights: np.ndarray,
    dots: np.ndarray,
    table: np.ndarray,
    gain: np.ndarray,
    gradient: np.ndarray,
    target: np.ndarray,
    heading: np.ndarray,
) -> None:
    n_live = len(design)
    for k in range(n_live):
        every[k] = k
    for row in range(len(loadings)):
        first, last = indptr[row], indptr[row + 1]
        size = _read_design(data[first:last], indices[first:last], profiles, values, design)
        loading, cost = loadings[row], costs[row]
        for step in range(n_em_steps + _MOST_STEPS):
            n_free = 0
            for k in range(n_live):
                free[n_free], weights[n_free], gain[k] = k, loading[k], 0.0
                n_free += loading[k] > 0
            for start in range(0, size, _CHUNK):
                stop = min(start + _CHUNK, size)
                _combine(design, free, n_free, weights, start, stop, rates)
                for entry in range(start, stop, WIDTH):
                    store(ratios, entry, load(values, entry) / maximum(load(rates, entry), TINY))
                _add_dots(design, every, n_live, ratios, start, stop, dots, gain)
            mass = 0.0
            for k in range(n_live):
                mass += loading[k] * gain[k]
            if not mass > 0:
                break
            if step < n_em_steps:
                _multiply(loading, gain, cost, mass, step % 2 == 1)
                continue
            n_free = 0
            for k in range(n_live):
                free[n_free], target[n_free] = k, loading[k]
                gradient[n_free] = cost[k] + l2 * loading[k] - gain[k]
                n_free += loading[k] > 0 or gradient[n_free] < 0
            _hessian(design, free, n_free, size, rates, ratios, curves, dots, table)
            for at in range(n_free):
                least = _RIDGE * cost[free[at]]
                table[at, at] += l2 + _RIDGE * table[at, at] + least * least / mass
            _minimise_quadratic(table, gradient, target, heading, n_free)
            slope = bend = 0.0
            for at in range(n_free):
                weights[at] = target[at] - loading[free[at]]
                slope += gradient[at] * weights[at]
                bend += l2 * weights[at] * weights[at]
            if not slope < 0:
                break
            _combine(design, free, n_free, weights, 0, size, changes)
            length = _step_length(size, values, rates, changes, slope, bend)
            for at in range(n_free):
                loading[free[at]] = (1 - length) * loading[free[at]] + length * target[at]
            if -slope < tol * mass or length == 0:
                break


@lean_kernel
def _read_design(
    data: np.ndarray,
    indices: np.ndarray,
    profiles: np.ndarray,
    values: np.ndarray,
    design: np.ndarray,
) -> int:
    """Copy a row's values and profiles, add zeros up to a whole stride, and return that length."""
    size = -(-len(data) // _STRIDE) * _STRIDE
    for entry in range(len(data)):
        values[entry] = data[entry]
    for entry in range(len(data), size):
        values[entry] = 0.0
    for start in range(0, len(data), _STRIDE):
        columns = indices[start : start + _STRIDE]
        for k in range(len(design)):
            line = design[k, start:]
            for entry in range(len(columns)):
                line[entry] = item(profiles, (columns[entry], k))
    for k in range(len(design)):
        for entry in range(len(data), size):
            design[k, entry] = 0.0
    return size


@lean_kernel
def _combine(
    design: np.ndarray,
    picks: np.ndarray,
    n_picks: int,
    weights: np.ndarray,
    start: int,
    stop: int,
    result: np.ndarray,
) -> None:
    """Set result[start:stop] to weights @ design[picks, start:stop]."""
    for entry in range(start, stop, _STRIDE):
        low = high = splat(0.0)
        for at in range(n_picks):
            low += weights[at] * load(design, (picks[at], entry))
            high += weights[at] * load(design, (picks[at], entry + WIDTH))
        store(result, entry, low)
        store(result, entry + WIDTH, high)


@lean_kernel
def _add_dots(
    design: np.ndarray,
    picks: np.ndarray,
    n_picks: int,
    vector: np.ndarray,
    start: int,
    stop: int,
    dots: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add design[picks, start:stop] @ vector[start:stop] to `sums`. Three more picks are read."""
    for at in range(0, n_picks, 4):
        first, second = design[picks[at]], design[picks[at + 1]]
        third, fourth = design[picks[at + 2]], design[picks[at + 3]]
        a = b = c = d = splat(0.0)
        for entry in range(start, stop, WIDTH):
            part = load(vector, entry)
            a += part * load(first, entry)
            b += part * load(second, entry)
            c += part * load(third, entry)
            d += part * load(fourth, entry)
        store_totals(dots, at, a, b, c, d)
    for at in range(n_picks):
        sums[at] += dots[at]


@lean_kernel
def _multiply(
    loading: np.ndarray, gain: np.ndarray, cost: np.ndarray, mass: float, is_long: bool
) -> None:
    """Take a step of EM, or one three times as long, and keep the row's total."""
    taken = 0.0
    for k in range(len(gain)):
        ratio = gain[k] / max(cost[k], TINY)
        loading[k] *= ratio * min(max(ratio, 0.5), 2.0) ** 2 if is_long else ratio
        taken += loading[k] * cost[k]
    for k in range(len(gain)):
        loading[k] *= mass / taken


@lean_kernel
def _hessian(
    design: np.ndarray,
    free: np.ndarray,
    n_free: int,
    size: int,
    rates: np.ndarray,
    ratios: np.ndarray,
    curves: np.ndarray,
    dots: np.ndarray,
    table: np.ndarray,
) -> None:
    """Set `table` to sum(x profile² / rate²), for the `free` components. `ratios` is used up."""
    for at in range(n_free):
        for other in range(at + 1):
            table[at, other] = 0.0
    for start in range(0, size, _CHUNK):
        stop = min(start + _CHUNK, size)
        for entry in range(start, stop, WIDTH):
            store(ratios, entry, load(ratios, entry) / maximum(load(rates, entry), TINY))
        for at in range(n_free):
            for entry in range(start, stop, WIDTH):
                store(curves, entry, load(ratios, entry) * load(design, (free[at], entry)))
            _add_dots(design, free, at + 1, curves, start, stop, dots, table[at])
    for at in range(n_free):
        for other in range(at):
            table[other, at] = table[at, other]


@lean_kernel
def _minimise_quadratic(
    table: np.ndarray,
    gradient: np.ndarray,
    target: np.ndarray,
    heading: np.ndarray,
    size: int,
) -> None:
    """Head for the minimum of the quadratic model; hold each loading that reaches zero there.

    `target` starts as the loadings, and `table` as the Hessian. Pivots make it minus the inverse
    on the loadings that are free.
    """
    for k in range(size):
        if table[k, k] > 0:
            _pivot(table, k, size)
        else:
            _hold(table, k, size)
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
        _pivot(table, blocked, size)
        _hold(table, blocked, size)


@lean_kernel
def _pivot(table: np.ndarray, pivot: int, size: int) -> None:
    """Apply the sweep operator of Gauss-Jordan elimination to a symmetric table."""
    inverse = 1 / table[pivot, pivot]
    for k in range(size):
        factor = table[k, pivot] * inverse
        if k != pivot and factor != 0:
            line, pivots = table[k], table[pivot]
            for other in range(size):
                line[other] -= factor * pivots[other]
            table[k, pivot] = factor
    for other in range(size):
        table[pivot, other] *= inverse
    table[pivot, pivot] = -inverse


@lean_kernel
def _hold(table: np.ndarray, held: int, size: int) -> None:
    for k in range(size):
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
