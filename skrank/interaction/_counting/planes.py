"""Columns of level codes, packed as bit planes.

A column's levels take *slots* in order of frequency. Slot 0 has no plane, since subtraction gives
its counts. If any value is missing, one more slot after all the levels' marks that.
"""

from dataclasses import dataclass

import numpy as np

from skrank._core.jit import frozen
from skrank.interaction._counting.bits import TILE, WORDS, aligned, lean_kernel, mark_equal

MISSING = 129  # The byte of int8's -127, so that genotypes are codes as they stand.
NO_LEVEL = 255


@dataclass(frozen=True)
class Planes:
    """Packed columns.

    `bits` is (tiles, rows + 1, slots - 1, WORDS), and its last row is zero, for padding lists.
    `codes` is (tiles × TILE, most levels): the code in each slot of each column, or NO_LEVEL.
    """

    bits: np.ndarray
    codes: np.ndarray

    @property
    def n_rows(self) -> int:
        return self.bits.shape[1] - 1

    @property
    def n_levels(self) -> np.ndarray:
        return np.count_nonzero(self.codes != NO_LEVEL, axis=1).astype(np.int32)

    def slots(self, column: int) -> np.ndarray:
        """Return each row's slot. A missing value's is the most levels of any column."""
        slots = np.empty(self.n_rows, np.uint8)
        unpack(self.bits[column // TILE], column % TILE, slots)
        return slots


def count_codes(codes: np.ndarray, n_codes: int) -> np.ndarray:
    """Count each of ``range(n_codes)``, and then MISSING, in each column of (rows, TILE) codes."""
    counts = np.zeros((n_codes + 1, TILE), np.int32)
    _count_equal(frozen(codes), np.array([*range(n_codes), MISSING], np.uint8), counts)
    return counts


def pack_tile(codes: np.ndarray, counts: np.ndarray) -> Planes:
    """Pack (rows, TILE) codes, given their `count_codes`."""
    order = np.argsort(-counts[:-1], axis=0, kind="stable")
    by_slot = np.where(np.take_along_axis(counts, order, 0), order, NO_LEVEL).astype(np.uint8)
    by_slot = by_slot[: max(np.count_nonzero(counts[:-1], axis=0).max(), 1)]
    wanted = np.vstack([by_slot[1:], np.full((int(counts[-1].any()), TILE), MISSING, np.uint8)])
    bits = np.zeros((1, len(codes) + 1, len(wanted), WORDS), np.uint16)
    _pack(frozen(codes), frozen(wanted), bits[0])
    return Planes(bits, by_slot.T)


def join_tiles(tiles: list[Planes]) -> Planes:
    """Give all tiles the same slots. The list is emptied on the way, to save memory."""
    n_levels = max(tile.codes.shape[1] for tile in tiles)
    has_missing = any(tile.bits.shape[2] == tile.codes.shape[1] for tile in tiles)
    bits = aligned((len(tiles), tiles[0].n_rows + 1, n_levels - 1 + has_missing, WORDS), np.uint16)
    codes = np.full((len(tiles), TILE, n_levels), NO_LEVEL, np.uint8)
    while tiles:
        tile = tiles.pop()
        own = tile.codes.shape[1]
        codes[len(tiles), :, :own] = tile.codes
        if tile.bits.shape[2] == own < n_levels:  # Its missing values move to the last slot.
            bits[len(tiles), :, : own - 1] = tile.bits[0, :, :-1]
            bits[len(tiles), :, -1] = tile.bits[0, :, -1]
        else:
            bits[len(tiles), :, : tile.bits.shape[2]] = tile.bits[0]
    return Planes(bits, codes.reshape(-1, n_levels))


@lean_kernel
def _count_equal(codes: np.ndarray, wanted: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(codes)):
        for place in range(len(wanted)):
            code = wanted[place]
            for column in range(codes.shape[1]):
                counts[place, column] += codes[row, column] == code


@lean_kernel
def _pack(codes: np.ndarray, wanted: np.ndarray, bits: np.ndarray) -> None:
    for row in range(len(codes)):
        for plane in range(len(wanted)):
            mark_equal(bits[row, plane], codes[row], wanted[plane])


@lean_kernel
def unpack(tile: np.ndarray, column: int, slots: np.ndarray) -> None:
    """Write the slot of each row of one column of a tile's bits."""
    word, mask = np.uint64(column % WORDS), 1 << column // WORDS
    for row in range(len(slots)):
        slot = 0
        for plane in range(tile.shape[1]):
            slot += (plane + 1) * (tile[row, plane, word] & mask)
        slots[row] = slot >> column // WORDS
