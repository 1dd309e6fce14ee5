"""The features that most rows have, stored without indices and swept by matrix products.

An entry of a panel, zero or not, costs about a third of what a stored entry costs a sparse sweep.
"""

from typing import Any, NamedTuple

import numpy as np

from skrank._core.jit import kernel
from skrank._core.matrix.block import Block, as_block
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
    total,
)
from skrank.decomposition._kernels.sparse import TINY

TILE = 64  # Features, and rows, whose ratios stay in the first-level cache.


class Panel(NamedTuple):
    """Some features of a block."""

    columns: np.ndarray  # (n_tiles, TILE)
    values: np.ndarray  # (n_tiles, n_rows, TILE), with rows of zeros up to a multiple of four.

    def sweep(
        self,
        loadings: np.ndarray,
        profiles: np.ndarray,
        loading_gains: np.ndarray,
        profile_gains: np.ndarray,
        n_live: int,
    ) -> float:
        """Do what the sparse Poisson `sweep` does, but add to both gains, and sum the losses."""
        n_rows, width = loadings.shape
        by_row = padded_zeros(2, self.values.shape[1], width)
        by_row[0, :n_rows] = loadings
        tiles = padded_zeros(n_live, TILE), padded_zeros(TILE, width), padded_zeros(TILE, TILE)
        loss = _sweep(*self, *by_row, profiles, profile_gains, *tiles)
        loading_gains += by_row[1, :n_rows]
        return loss


def split_off(block: Block, columns: np.ndarray) -> tuple[Panel, Block]:
    """Return the panel of `columns`, in whole tiles, and the transpose of the other entries.

    A sweep by features jumps among the block's few loadings, not among all the profiles.
    """
    places = np.full(block.n_columns, -1, np.int32)
    places[columns] = np.arange(len(columns))
    values = padded_zeros(len(columns) // TILE, -(-block.n_rows // 4) * 4, TILE)
    data, indices = np.empty(len(block.data), np.float32), np.empty(len(block.data), np.int32)
    indptr = np.zeros_like(block.indptr)
    _split(*block[:3], places, values, data, indices, indptr)
    rest = block._replace(data=data[: indptr[-1]], indices=indices[: indptr[-1]], indptr=indptr)
    return Panel(columns.astype(np.uint32).reshape(-1, TILE), values), as_block(rest.to_scipy().T)


@kernel
def _split(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    rest_data: np.ndarray,
    rest_indices: np.ndarray,
    rest_indptr: np.ndarray,
) -> None:
    size = 0
    for row in range(len(indptr) - 1):
        for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            place = places[np.uintp(indices[entry])]
            if place >= 0:
                values[place // TILE, row, place % TILE] = data[entry]
            else:
                rest_data[size], rest_indices[size] = data[entry], indices[entry]
                size += 1
        rest_indptr[row + 1] = size


@lean_kernel(forceinline=True)
def _four_rows(left: np.ndarray, row: int, right: np.ndarray, lane: int) -> tuple[Any, ...]:
    """Return left[row : row + 4, : len(right)] @ right[:, lane : lane + WIDTH]."""
    a = b = c = d = splat(0.0)
    for inner in range(len(right)):
        part = load(right, (inner, lane))
        a += item(left, (row, inner)) * part
        b += item(left, (row + 1, inner)) * part
        c += item(left, (row + 2, inner)) * part
        d += item(left, (row + 3, inner)) * part
    return a, b, c, d


@lean_kernel
def _sweep(
    columns: np.ndarray,
    values: np.ndarray,
    loadings: np.ndarray,
    loading_gains: np.ndarray,
    profiles: np.ndarray,
    profile_gains: np.ndarray,
    by_component: np.ndarray,
    by_feature: np.ndarray,
    ratios: np.ndarray,
) -> float:
    n_rows, width = loadings.shape
    loss = 0.0
    for tile in range(len(columns)):
        for feature in range(TILE):
            profile = profiles[columns[tile, feature]]
            for lane in range(0, width, WIDTH):
                store(by_feature, (feature, lane), load(profile, lane))
            for k in range(len(by_component)):
                by_component[k, feature] = profile[k]
        for start in range(0, n_rows, TILE):
            group = loadings[start : start + TILE]
            for row in range(0, len(group), 4):
                for lane in range(0, TILE, WIDTH):
                    a, b, c, d = _four_rows(group, row, by_component, lane)
                    for below, rate in enumerate((a, b, c, d)):
                        value = load(values, (tile, start + row + below, lane))
                        store(ratios, (row + below, lane), value / maximum(rate, TINY))
            losses = splat(0.0)
            for row in range(len(group)):
                for lane in range(0, TILE, WIDTH):
                    prefetch(values, (tile, min(start + TILE + row, n_rows - 1), lane))
                    value = load(values, (tile, start + row, lane))
                    losses += value * log_sum(TINY, load(ratios, (row, lane)))
            loss += total(losses)
            for lane in range(0, width, WIDTH):
                for row in range(0, len(group), 4):
                    a, b, c, d = _four_rows(ratios, row, by_feature, lane)
                    add_to(loading_gains, (start + row, lane), a)
                    add_to(loading_gains, (start + row + 1, lane), b)
                    add_to(loading_gains, (start + row + 2, lane), c)
                    add_to(loading_gains, (start + row + 3, lane), d)
                for feature in range(0, TILE, 4):
                    a, b, c, d = _four_rows(ratios.T, feature, group, lane)
                    add_to(profile_gains, (columns[tile, feature], lane), a)
                    add_to(profile_gains, (columns[tile, feature + 1], lane), b)
                    add_to(profile_gains, (columns[tile, feature + 2], lane), c)
                    add_to(profile_gains, (columns[tile, feature + 3], lane), d)
    return loss
