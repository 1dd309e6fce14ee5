"""Kernels over the stored entries of a block, on which every solver and likelihood is built.

Factors are float32 and padded to whole lanes, with one row per sample (`loadings`) or per feature
(`profiles`). An entry's rate is the dot product of its two rows. Kernels named ``_row_*`` serve
one sample, whose stored features are `columns`.
"""

from typing import NamedTuple

import numpy as np

from skrank._core.matrix.block import Block
from skrank.decomposition._kernels.lanes import (
    WIDTH,
    add_to,
    item,
    lean_kernel,
    load,
    log_sum,
    maximum,
    padded_zeros,
    prefetch,
    splat,
    store,
    store_totals,
    total,
)

TINY = 1e-30
_CHUNK = 64  # Entries whose profiles are still in the first-level cache when needed again.

Reader = tuple[np.ndarray, ...]  # A block's three arrays, and room for a row's columns and values.


class Damping(NamedTuple):
    """What turns the Poisson sweep into the negative-binomial one. See `sweep`."""

    batch: np.ndarray
    effects: np.ndarray
    dispersions: np.ndarray
    pull: float


def row_buffers(block: Block, n_float: int) -> tuple[np.ndarray, ...]:
    """Return room for the columns of the longest row, and `n_float` times for its values."""
    longest = int((block.indptr[1:] - block.indptr[:-1]).max(initial=0))
    floats = padded_zeros(n_float, longest + WIDTH)
    return np.zeros(floats.shape[1], np.uint32), *floats


def sweep(
    block: Block,
    loadings: np.ndarray,
    profiles: np.ndarray,
    loading_gains: np.ndarray,
    profile_gains: np.ndarray | None = None,
    damping: Damping | None = None,
) -> np.ndarray:
    """Return each row's sum of x log(ratio), and multiply the ratios by each factor.

    `loading_gains` is set to ratios @ profiles; ratios.T @ loadings is added to `profile_gains`.
    A ratio is x / rate. With `damping`, let u be the dispersion times the entry's mean: the
    logarithm is of x (1 + u) / rate, and the products use (x / rate + pull effect u) / (1 + u).
    """
    losses, buffers = np.empty(block.n_rows), row_buffers(block, 4)
    factors = loadings, profiles, loading_gains, profile_gains
    _sweep((*block[:3], *buffers[:2]), *factors, damping, losses, *buffers[2:])
    return losses


def entry_rates(block: Block, loadings: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Return the rate of each stored entry."""
    rates = np.empty(len(block.data) + WIDTH, np.float32)
    _entry_rates((*block[:3], *row_buffers(block, 1)), loadings, profiles, rates)
    return rates[: len(block.data)]


def products(
    block: Block, by_sample: np.ndarray, by_feature: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return block @ by_feature and block.T @ by_sample, which together cost little more."""
    results = padded_zeros(*by_sample.shape), padded_zeros(*by_feature.shape)
    _products((*block[:3], *row_buffers(block, 1)), by_sample, by_feature, *results)
    return results


@lean_kernel
def _read_row(reader: Reader, row: int) -> int:
    """Copy a row's entries, add zeros up to a multiple of four, and return that length.

    The values are followed by a whole set of zero lanes, and the columns by valid ones.
    """
    indptr, columns, values = reader[2:]
    first, last = indptr[row], indptr[row + 1]
    data, indices = reader[0][first:last], reader[1][first:last]
    for entry in range(len(data)):
        values[entry] = data[entry]
    for entry in range(len(indices)):
        columns[entry] = indices[entry]
    store(values, len(data), 0.0)
    return (len(data) + 3) // 4 * 4


@lean_kernel(forceinline=True)
def _row_rates(
    columns: np.ndarray,
    start: int,
    stop: int,
    profiles: np.ndarray,
    loading: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Set rates[start:stop] to profiles[columns[start:stop]] @ loading."""
    for entry in range(start, stop, 4):
        first, second = item(columns, entry), item(columns, entry + 1)
        third, fourth = item(columns, entry + 2), item(columns, entry + 3)
        weights = load(loading, 0)
        a, b = weights * load(profiles, (first, 0)), weights * load(profiles, (second, 0))
        c, d = weights * load(profiles, (third, 0)), weights * load(profiles, (fourth, 0))
        lane = WIDTH
        while lane < len(loading):
            weights = load(loading, lane)
            a += weights * load(profiles, (first, lane))
            b += weights * load(profiles, (second, lane))
            c += weights * load(profiles, (third, lane))
            d += weights * load(profiles, (fourth, lane))
            lane += WIDTH
        store_totals(rates, entry, a, b, c, d)


@lean_kernel(forceinline=True)
def _row_products(
    columns: np.ndarray,
    start: int,
    stop: int,
    weights: np.ndarray,
    profiles: np.ndarray,
    loading: np.ndarray,
    gain: np.ndarray,
    profile_gains: np.ndarray | None,
) -> None:
    """Add weight · profile to `gain`, and weight · loading to `profile_gains`, for each entry.

    Two sums run at once, to hide each other's latency: of two sets of lanes, or of two entries.
    """
    lane = 0
    while lane + WIDTH < len(loading):
        low, high = load(loading, lane), load(loading, lane + WIDTH)
        a = b = splat(0.0)
        for entry in range(start, stop):
            column, weight = item(columns, entry), item(weights, entry)
            a += weight * load(profiles, (column, lane))
            b += weight * load(profiles, (column, lane + WIDTH))
            if profile_gains is not None:
                add_to(profile_gains, (column, lane), weight * low)
                add_to(profile_gains, (column, lane + WIDTH), weight * high)
        add_to(gain, lane, a)
        add_to(gain, lane + WIDTH, b)
        lane += 2 * WIDTH
    if lane < len(loading):
        low = load(loading, lane)
        a = b = splat(0.0)
        for entry in range(start, stop, 2):
            first, second = item(columns, entry), item(columns, entry + 1)
            first_weight, second_weight = item(weights, entry), item(weights, entry + 1)
            a += first_weight * load(profiles, (first, lane))
            b += second_weight * load(profiles, (second, lane))
            if profile_gains is not None:
                add_to(profile_gains, (first, lane), first_weight * low)
                add_to(profile_gains, (second, lane), second_weight * low)
        add_to(gain, lane, a + b)


@lean_kernel
def _sweep(
    reader: Reader,
    loadings: np.ndarray,
    profiles: np.ndarray,
    loading_gains: np.ndarray,
    profile_gains: np.ndarray | None,
    damping: Damping | None,
    losses: np.ndarray,
    ratios: np.ndarray,
    effects: np.ndarray,
    dispersions: np.ndarray,
) -> None:
    data, indices, indptr, columns, values = reader
    for row in range(len(losses)):
        first, last = indptr[row], indptr[row + 1]
        size = _read_row(reader, row)
        loading, gain = loadings[row], loading_gains[row]
        for lane in range(0, len(gain), WIDTH):
            store(gain, lane, 0.0)
        store(ratios, size, 1.0)
        if damping is not None:
            batch_effects = damping.effects[damping.batch[row]]
            feature_dispersions = damping.dispersions
            for entry in range(last - first):
                effects[entry] = batch_effects[columns[entry]]
                dispersions[entry] = feature_dispersions[columns[entry]]
            store(effects, last - first, 0.0)
        loss = splat(0.0)
        for start in range(0, size, _CHUNK):
            stop = min(start + _CHUNK, size)
            _row_rates(columns, start, stop, profiles, loading, ratios)
            for entry in range(start, stop, WIDTH):
                ahead = min(last + entry, len(data) - 1)  # The next row arrives during this one.
                prefetch(data, ahead)
                prefetch(indices, ahead)
                value, rate = load(values, entry), maximum(load(ratios, entry), TINY)
                ratio = inside = value / rate
                if damping is not None:
                    effect = load(effects, entry)
                    excess = load(dispersions, entry) * effect * rate
                    inside = ratio * (1.0 + excess)
                    ratio = (ratio + damping.pull * effect * excess) / (1.0 + excess)
                loss += value * log_sum(TINY, inside)
                store(ratios, entry, ratio)
            _row_products(columns, start, stop, ratios, profiles, loading, gain, profile_gains)
        losses[row] = total(loss)


@lean_kernel
def _entry_rates(
    reader: Reader, loadings: np.ndarray, profiles: np.ndarray, rates: np.ndarray
) -> None:
    indptr, columns = reader[2:4]
    for row in range(len(loadings)):
        size = _read_row(reader, row)
        _row_rates(columns, 0, size, profiles, loadings[row], rates[indptr[row] :])


@lean_kernel
def _products(
    reader: Reader,
    by_sample: np.ndarray,
    by_feature: np.ndarray,
    sample_sums: np.ndarray,
    feature_sums: np.ndarray,
) -> None:
    columns, values = reader[3:]
    for row in range(len(by_sample)):
        size = _read_row(reader, row)
        _row_products(
            columns, 0, size, values, by_feature, by_sample[row], sample_sums[row], feature_sums
        )
