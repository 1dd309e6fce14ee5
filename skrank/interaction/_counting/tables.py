"""The tables of one column against the TILE columns of a tile.

The rows in each of the column's slots are listed, and the tile's planes are counted down each list.
Tables are int32 arrays of (channels, slots of the column, slots of the others, TILE).
"""

from typing import NamedTuple

import numpy as np

from skrank._core.jit import kernel
from skrank.interaction._counting.bits import (
    BATCH,
    DIGITS,
    MOST_ROWS,
    TILE,
    WORDS,
    add_rows,
    aligned,
    empty_into,
    lean_kernel,
)
from skrank.interaction._counting.planes import Planes, unpack
from skrank.interaction._counting.row_sets import RowSets


class Lists(NamedTuple):
    """Rows to count, for some columns. Column c has ``pieces[starts[c]:starts[c + 1]]``.

    A piece is (start, stop, channel, slot, weight). Its rows are ``offsets[start:stop]``, as places
    in a tile's bits, and fill whole batches.
    """

    offsets: np.ndarray
    pieces: np.ndarray
    starts: np.ndarray


def list_rows(planes: Planes, sets: RowSets, columns: range) -> Lists:
    """List the rows of each set in each slot but the first, for each of the `columns`."""
    n_planes = planes.bits.shape[2]
    lists = _empty_lists(sets, len(columns), n_planes)
    slots, scratch = np.empty(planes.n_rows, np.uint8), np.empty(MOST_ROWS, np.uint8)
    _list_columns(planes.bits, columns.start, sets, slots, scratch, lists)
    return lists


def column_totals(planes: Planes, sets: RowSets, n_channels: int) -> np.ndarray:
    """Return each column's own table, as (tiles, channels, slots, TILE)."""
    n_tiles, _, n_planes, _ = planes.bits.shape
    lists = _empty_lists(sets, 1, 1)  # Of a column that has every row in slot 1.
    _list_column(
        np.ones(planes.n_rows, np.uint8), sets, n_planes, np.empty(MOST_ROWS, np.uint8), lists, 0
    )
    in_all = np.bincount(sets.channels, sets.weights * np.diff(sets.starts), n_channels)
    totals = aligned((n_tiles, n_channels, n_planes + 1, TILE), np.int32)
    counters = new_counters(n_planes)
    for tile, bits in enumerate(planes.bits):
        table = np.zeros((n_channels, 2, n_planes + 1, TILE), np.int32)
        _count(bits, lists, 0, counters, table)
        totals[tile] = table[:, 1]
    totals[:, :, 0] = in_all.astype(np.int64)[:, None] - totals.sum(axis=2)
    return totals


def new_counters(n_planes: int) -> np.ndarray:
    return aligned((n_planes, DIGITS, WORDS), np.uint16)


def _empty_lists(sets: RowSets, n_columns: int, n_planes: int) -> Lists:
    n_pieces = n_planes * int((-(-np.diff(sets.starts) // MOST_ROWS)).sum())
    return Lists(
        np.empty(n_columns * (len(sets.rows) + n_pieces * BATCH), np.uint32),
        np.empty((n_columns * n_pieces, 5), np.int64),
        np.zeros(n_columns + 1, np.int64),
    )


@kernel
def _list_columns(
    bits: np.ndarray,
    first: int,
    sets: RowSets,
    slots: np.ndarray,
    scratch: np.ndarray,
    lists: Lists,
) -> None:
    for place in range(len(lists.starts) - 1):
        unpack(bits[(first + place) // TILE], (first + place) % TILE, slots)
        _list_column(slots, sets, bits.shape[2], scratch, lists, place)


@lean_kernel
def _list_column(
    slots: np.ndarray, sets: RowSets, n_planes: int, scratch: np.ndarray, lists: Lists, place: int
) -> None:
    """Append one column's pieces. Every row is written, and kept only if it is in the slot."""
    n_pieces, stride = lists.starts[place], n_planes * WORDS
    stop = lists.pieces[n_pieces - 1, 1] if n_pieces else 0
    for index in range(len(sets.channels)):
        members = sets.rows[sets.starts[index] : sets.starts[index + 1]]
        for first in range(0, len(members), MOST_ROWS):
            rows, is_used = members[first : first + MOST_ROWS], 0
            for at in range(len(rows)):
                scratch[at] = slots[rows[at]]
                is_used |= 1 << scratch[at]
            for slot in range(1, n_planes + 1):
                if not is_used >> slot & 1:
                    continue
                offsets, length = lists.offsets[stop:], np.uint64(0)
                for at in range(len(rows)):
                    offsets[length] = rows[at] * stride
                    length += np.uint64(scratch[at] == slot)
                start, stop = stop, stop + (np.int64(length) + BATCH - 1) // BATCH * BATCH
                for at in range(np.int64(length), stop - start):
                    offsets[at] = len(slots) * stride
                piece = lists.pieces[n_pieces]
                piece[0], piece[1], piece[2] = start, stop, sets.channels[index]
                piece[3], piece[4] = slot, sets.weights[index]
                n_pieces += 1
    lists.starts[place + 1] = n_pieces


@lean_kernel
def _count(
    tile: np.ndarray, lists: Lists, place: int, counters: np.ndarray, table: np.ndarray
) -> None:
    """Add to the cells in which neither column is in slot 0."""
    for index in range(lists.starts[place], lists.starts[place + 1]):
        piece = lists.pieces[index]
        for start in range(piece[0], piece[1], BATCH):
            offsets = lists.offsets[start:]
            for plane in range(len(counters)):
                add_rows(counters[plane], tile[0, plane], offsets)
        for plane in range(len(counters)):
            empty_into(table[piece[2], piece[3], plane + 1], counters[plane], np.int32(piece[4]))


@lean_kernel
def tabulate(
    tile: np.ndarray,
    tile_totals: np.ndarray,
    lists: Lists,
    place: int,
    own_totals: np.ndarray,
    counters: np.ndarray,
    table: np.ndarray,
) -> None:
    """Fill `table` for the column at `place` in `lists`, whose own table is (channels, slots)."""
    n_channels, n_slots = own_totals.shape
    for channel in range(n_channels):
        for a in range(1, n_slots):
            for b in range(1, n_slots):
                for lane in range(TILE):
                    table[channel, a, b, lane] = 0
    _count(tile, lists, place, counters, table)
    for channel in range(n_channels):
        cells = table[channel]
        for b in range(1, n_slots):
            _subtract(cells[0, b], tile_totals[channel, b], cells[1, b])
            for a in range(2, n_slots):
                _reduce(cells[0, b], cells[a, b])
        for a in range(n_slots):
            rest, total = cells[a, 0], own_totals[channel, a]
            second = cells[a, 1]
            for lane in range(TILE):
                rest[lane] = total - second[lane]
            for b in range(2, n_slots):
                _reduce(rest, cells[a, b])


@lean_kernel(inline="always")
def _subtract(rest: np.ndarray, whole: np.ndarray, part: np.ndarray) -> None:
    for lane in range(TILE):
        rest[lane] = whole[lane] - part[lane]


@lean_kernel(inline="always")
def _reduce(rest: np.ndarray, part: np.ndarray) -> None:
    for lane in range(TILE):
        rest[lane] -= part[lane]
