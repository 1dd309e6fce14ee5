"""The distinct values of sparse columns in rising order, and which of them each entry has.

Any values can be sorted, by one vectorised sort of 64-bit words. Values that come as positions in
a sorted dictionary need no sort: they are marked in a bitmap, and counted off it.
"""

from typing import Any, NamedTuple

import numpy as np

from skrank._core.jit import frozen, kernel

INFINITY = "Input X contains infinity. Replace it with a number or with NaN."
UNWEIGHTED = frozen(np.empty(0))
_MISSING = np.iinfo(np.int64).max


class Entries(NamedTuple):
    """The stored values of consecutive columns; whatever is not stored is zero.

    Column j is ``starts[j]:starts[j + 1]``. An entry's owner is its row or its row's group. With
    weights, its value occurs that many times in the group.
    """

    values: np.ndarray
    owners: np.ndarray
    starts: np.ndarray
    weights: np.ndarray = UNWEIGHTED

    def columns(self, start: int, stop: int, dtype: Any = None) -> "Entries":
        """Return some columns, in the dtypes that the kernels are compiled for."""
        span = slice(self.starts[start], self.starts[stop])
        values = self.values[span]
        return Entries(
            frozen(values, dtype or (np.int64 if values.dtype == np.int64 else np.float64)),
            frozen(self.owners[span], np.int32),
            frozen(self.starts[start : stop + 1] - span.start, np.int64),
            frozen(self.weights[span], np.float64),
        )


class Levels(NamedTuple):
    """Entries whose values are numbered within each *segment*, which is a column within a batch.

    Segment s has the levels ``bounds[s]:bounds[s + 1]``, whose `values` rise, with NaN last.
    """

    of_entries: np.ndarray
    owners: np.ndarray
    starts: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    bounds: np.ndarray


def sorted_levels(entries: Entries, batch_of: np.ndarray, n_batches: int) -> Levels:
    """Number what `Entries.columns` returns. `batch_of` gives each owner's batch."""
    values, n_columns = entries.values, len(entries.starts) - 1
    keys = np.empty(len(values), np.int64)
    if not _sortable_keys(values.view(np.int64), values.dtype.kind == "f", keys):
        raise ValueError(INFINITY)

    segments = np.empty(len(values), np.uint64)
    bounds = np.zeros(n_columns * n_batches + 1, np.int64)
    _find_segments(entries.owners, entries.starts, frozen(batch_of, np.int64), segments, bounds)
    segment_bits, place_bits = (len(bounds) - 1).bit_length(), len(values).bit_length()
    words = np.empty(len(values), np.uint64)
    _pack(keys, segments, segment_bits, place_bits, words)
    words.sort()
    order, sorted_keys = np.empty_like(keys), np.empty_like(keys)
    if not _unpack(words, keys, place_bits, order, sorted_keys):
        order = np.lexsort((keys, segments))
        sorted_keys = keys[order]

    levels, is_float = np.empty(len(values), np.uint32), values.dtype.kind == "f"
    _number(order, sorted_keys, is_float, bounds, levels, keys)
    distinct = keys[: bounds[-1]].view(values.dtype).astype(np.float64, copy=False)
    return Levels(levels, *entries[1:], distinct, bounds)


def coded_levels(entries: Entries, dictionary: np.ndarray, n_batches: int) -> Levels:
    """Number entries whose values are `codes_of` their batch and their place in `dictionary`."""
    shift = len(dictionary).bit_length()
    n_lines = (n_batches << shift) // 512 + 1
    bitmap = np.zeros(n_lines, np.bool_), np.zeros(8 * n_lines, np.uint64)
    levels, codes = np.empty((2, len(entries.values)), np.uint32)
    bounds = np.zeros((len(entries.starts) - 1) * n_batches + 1, np.int64)
    scratch = np.empty(8 * n_lines, np.uint32), np.empty(n_lines + 1, np.uint32), codes
    values = np.empty(len(levels))
    found = levels, values, bounds
    _count_off(entries.values, entries.starts, dictionary, shift, *bitmap, *scratch, *found)
    np.maximum.accumulate(bounds, out=bounds)
    return Levels(levels, *entries[1:], values[: bounds[-1]], bounds)


def missing_weights(levels: Levels) -> np.ndarray:
    """Return how many rows, or how much weight, each column lacks."""
    is_missing, n_columns = np.isnan(levels.values), len(levels.starts) - 1
    if not is_missing.any():
        return np.zeros(n_columns)
    entries = np.flatnonzero(is_missing[levels.of_entries])
    columns = np.searchsorted(levels.starts, entries, "right") - 1
    weights = levels.weights[entries] if len(levels.weights) else None
    return np.bincount(columns, weights, n_columns).astype(np.float64)


def codes_of(places: np.ndarray, batches: np.ndarray, n_distinct: int) -> np.ndarray:
    """Return numbers that rise with the batch, and within it with the place in a dictionary."""
    return (batches << n_distinct.bit_length() | places).astype(np.uint32)


@kernel(_nrt=False)
def _count_off(
    codes: np.ndarray,
    starts: np.ndarray,
    dictionary: np.ndarray,
    shift: int,
    is_used: np.ndarray,
    bitmap: np.ndarray,
    before: np.ndarray,
    used: np.ndarray,
    level_codes: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """An entry's level is the number of marks before its own. Empty segments' bounds stay 0.

    The bitmap is cut into lines of 512 bits, and only those that are used are counted and cleared.
    """
    one, n_levels = np.uint64(1), 0
    n_batches = (len(bounds) - 1) // (len(starts) - 1)
    for column in range(len(starts) - 1):
        start, stop, first = np.uint64(starts[column]), np.uint64(starts[column + 1]), n_levels
        for entry in range(start, stop):
            code = np.uint64(codes[entry])
            bitmap[code >> np.uint64(6)] |= one << (code & np.uint64(63))
            is_used[code >> np.uint64(9)] = True
        n_used = np.uint64(0)
        for line in range(len(is_used)):
            used[n_used] = line
            n_used += np.uint64(is_used[line])
        for line in used[:n_used]:
            for word in range(np.uint64(8 * line), np.uint64(8 * line + 8)):
                before[word] = n_levels
                n_levels += int(np.int32(_count_bits(bitmap[word])))
        for entry in range(start, stop):
            code = np.uint64(codes[entry])
            own = code >> np.uint64(6)
            lower = bitmap[own] & ((one << (code & np.uint64(63))) - one)
            level = before[own] + _count_bits(lower)
            levels[entry], level_codes[level] = level, code
        for line in used[:n_used]:
            is_used[line] = False
            for word in range(np.uint64(8 * line), np.uint64(8 * line + 8)):
                bitmap[word] = 0
        ends = bounds[column * n_batches + 1 :]
        for level in range(np.uint64(first), np.uint64(n_levels)):
            code = np.uint64(level_codes[level])
            values[level] = dictionary[code & ((one << np.uint64(shift)) - one)]
            ends[code >> np.uint64(shift)] = level + one


@kernel(forceinline=True)
def _count_bits(word: np.uint64) -> np.uint64:
    """LLVM knows this form, and makes it one instruction."""
    word -= word >> np.uint64(1) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + (word >> np.uint64(2) & pairs)
    word = word + (word >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return word * np.uint64(0x0101010101010101) >> np.uint64(56)


@kernel
def _sortable_keys(bits: np.ndarray, is_float: bool, keys: np.ndarray) -> bool:
    """Map values to integers in the same order, with 0 for ±0 and NaN last. False on infinity."""
    infinity = 0x7FF0000000000000
    n_infinite = 0
    for entry in range(len(bits)):
        key = min(bits[entry], _MISSING - 1)
        if is_float:
            size = bits[entry] & _MISSING
            n_infinite += size == infinity
            key = _MISSING if size > infinity else -size if bits[entry] < 0 else size
        keys[entry] = key
    return n_infinite == 0


@kernel
def _find_segments(
    owners: np.ndarray,
    starts: np.ndarray,
    batch_of: np.ndarray,
    segments: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Write each entry's segment, and where each segment starts once they are sorted."""
    n_batches = (len(bounds) - 1) // (len(starts) - 1)
    for column in range(len(starts) - 1):
        span = segments[starts[column] : starts[column + 1]]
        if n_batches == 1:
            for entry in range(len(span)):
                span[entry] = column
            bounds[column + 1] = len(span)
            continue
        for entry in range(len(span)):
            segment = column * n_batches + batch_of[owners[starts[column] + entry]]
            span[entry] = segment
            bounds[segment + 1] += 1
    for segment in range(1, len(bounds)):
        bounds[segment] += bounds[segment - 1]


@kernel
def _pack(
    keys: np.ndarray, segments: np.ndarray, segment_bits: int, place_bits: int, words: np.ndarray
) -> None:
    """Write words of segment, leading bits of the key, and place."""
    lowest, highest = _MISSING, -_MISSING
    for entry in range(len(keys)):
        key = keys[entry]
        lowest = key if key < lowest else lowest
        highest = key if (key > highest) & (key != _MISSING) else highest
    span = np.uint64(highest) - np.uint64(lowest)
    room = np.uint64((1 << (64 - segment_bits - place_bits)) - 1)
    shift = np.uint64(0)
    while span >> shift >= room and shift < 63:
        shift += np.uint64(1)
    for entry in range(len(keys)):
        leading = (np.uint64(keys[entry]) - np.uint64(lowest)) >> shift
        leading = room if keys[entry] == _MISSING else leading
        words[entry] = (
            segments[entry] << np.uint64(64 - segment_bits)
            | leading << np.uint64(place_bits)
            | np.uint64(entry)
        )


@kernel
def _unpack(
    words: np.ndarray, keys: np.ndarray, place_bits: int, order: np.ndarray, sorted_keys: np.ndarray
) -> bool:
    """Read the order off sorted words, and mend it where the keys' dropped bits matter.

    Gives up, returning False, if so many keys share their leading bits that mending is slow.
    """
    mask = np.uint64((1 << place_bits) - 1)
    for entry in range(len(words)):
        place = words[entry] & mask
        order[entry], sorted_keys[entry] = place, keys[place]
    allowance = 8 * len(words)
    for entry in range(1, len(words)):
        key, place, slot = sorted_keys[entry], order[entry], entry
        while slot > 0 and sorted_keys[slot - 1] > key and words[slot - 1] ^ words[entry] <= mask:
            order[slot], sorted_keys[slot] = order[slot - 1], sorted_keys[slot - 1]
            slot -= 1
            order[slot], sorted_keys[slot] = place, key
            allowance -= 1
            if allowance < 0:
                return False
    return True


@kernel
def _number(
    order: np.ndarray,
    sorted_keys: np.ndarray,
    is_float: bool,
    bounds: np.ndarray,
    levels: np.ndarray,
    bits: np.ndarray,
) -> None:
    """Write each entry's level and the bits of each level's value; make `bounds` count levels."""
    n_levels, start = 0, np.uint64(0)
    for segment in range(1, len(bounds)):
        stop = np.uint64(bounds[segment])
        last = ~sorted_keys[start] if start < stop else 0
        for entry in range(start, stop):
            n_levels += sorted_keys[entry] != last
            last, place = sorted_keys[entry], np.uint64(order[entry])
            levels[place] = n_levels - 1
            bits[np.uint64(n_levels - 1)] = -last | ~_MISSING if is_float and last < 0 else last
        start, bounds[segment] = stop, n_levels
