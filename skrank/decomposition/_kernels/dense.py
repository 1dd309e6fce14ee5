"""The part of the negative-binomial loss that every entry has, stored or not."""

from typing import Any, NamedTuple

import numpy as np

from skrank.decomposition._kernels.lanes import (
    WIDTH,
    add_to,
    lean_kernel,
    load,
    log_sum,
    padded,
    padded_zeros,
    splat,
    store,
    total,
)

_STRIDE = 4 * WIDTH  # Features in registers at once.
_TILE = 4 * _STRIDE  # Features whose profiles stay in the first-level cache while all rows pass.


class DenseTerm(NamedTuple):
    """Sums over all entries. With weight = 1 / (1 + dispersion mean), they are as follows."""

    loading_costs: np.ndarray  # (effect weight) @ profiles
    profile_costs: np.ndarray  # (effect weight).T @ loadings
    loss: float  # The sum of -log(weight) / dispersion, which is the loss if every count is zero.
    information: np.ndarray  # Each feature's sum of (weight mean)².


def dense_term(
    loadings: np.ndarray,
    batch: np.ndarray,
    profiles: np.ndarray,
    effects: np.ndarray,
    dispersions: np.ndarray,
    *,
    only_loadings: bool = False,
) -> DenseTerm:
    """Visit every entry without storing any. `only_loadings` leaves the other sums at zero."""
    n_features, width = profiles.shape
    n_live = 1 + int(np.flatnonzero(profiles.any(axis=0)).max(initial=0))
    components = _tiled(profiles[:, :n_live].T)
    component_costs = padded_zeros(*components.shape)
    loading_costs = padded_zeros(len(loadings), width)
    by_feature = np.zeros((2, len(components) * _TILE))
    _visit(
        *(loadings, batch, components, _tiled(effects), padded(dispersions, _TILE)),
        *(loading_costs, component_costs, by_feature, not only_loadings),
        padded_zeros(n_live, WIDTH),
    )
    profile_costs = padded_zeros(n_features, width)
    profile_costs[:, :n_live] = component_costs.transpose(0, 2, 1).reshape(-1, n_live)[:n_features]
    logs, information = by_feature[:, :n_features]
    return DenseTerm(loading_costs, profile_costs, float((logs / dispersions).sum()), information)


def _tiled(values: np.ndarray) -> np.ndarray:
    """Rearrange (rows, features) as (tiles, rows, features of a tile)."""
    return padded(padded(values, _TILE).reshape(len(values), -1, _TILE).transpose(1, 0, 2))


@lean_kernel
def _visit(
    loadings: np.ndarray,
    batch: np.ndarray,
    components: np.ndarray,
    effects: np.ndarray,
    dispersions: np.ndarray,
    loading_costs: np.ndarray,
    component_costs: np.ndarray,
    by_feature: np.ndarray,
    all_sums: bool,
    partial: np.ndarray,
) -> None:
    """Lanes run along features here, so no lane is wasted on padding components."""
    n_live = components.shape[1]
    for tile in range(len(components)):
        part, costs = components[tile], component_costs[tile]
        for row in range(len(loadings)):
            loading, effect = loadings[row], effects[tile, batch[row]]
            for first in range(0, _TILE, _STRIDE):
                second, third, fourth = first + WIDTH, first + 2 * WIDTH, first + 3 * WIDTH
                a = b = c = d = splat(0.0)
                for k in range(n_live):
                    a += loading[k] * load(part, (k, first))
                    b += loading[k] * load(part, (k, second))
                    c += loading[k] * load(part, (k, third))
                    d += loading[k] * load(part, (k, fourth))
                start = tile * _TILE
                a = _weigh(a, load(effect, first), dispersions, start + first, by_feature, all_sums)
                b = _weigh(
                    b, load(effect, second), dispersions, start + second, by_feature, all_sums
                )
                c = _weigh(c, load(effect, third), dispersions, start + third, by_feature, all_sums)
                d = _weigh(
                    d, load(effect, fourth), dispersions, start + fourth, by_feature, all_sums
                )
                for k in range(n_live):
                    cost = a * load(part, (k, first)) + b * load(part, (k, second))
                    cost += c * load(part, (k, third)) + d * load(part, (k, fourth))
                    add_to(partial, (k, 0), cost)
                    if all_sums:
                        weight = loading[k]
                        add_to(costs, (k, first), weight * a)
                        add_to(costs, (k, second), weight * b)
                        add_to(costs, (k, third), weight * c)
                        add_to(costs, (k, fourth), weight * d)
            for k in range(n_live):
                loading_costs[row, k] += total(load(partial, (k, 0)))
                store(partial, (k, 0), 0.0)


@lean_kernel(forceinline=True)
def _weigh(
    rate: Any,
    effect: Any,
    dispersions: np.ndarray,
    feature: int,
    by_feature: np.ndarray,
    all_sums: bool,
) -> Any:
    """Return effect weight for sixteen features, and add their other terms to `by_feature`."""
    excess = load(dispersions, feature) * effect * rate
    weight = effect / (1.0 + excess)
    if all_sums:
        add_to(by_feature, (0, feature), log_sum(1.0, excess))
        add_to(by_feature, (1, feature), (weight * rate) * (weight * rate))
    return weight
