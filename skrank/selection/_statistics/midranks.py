"""Midranks of sparse columns, by one vectorised sort of 64-bit words.

Ranks are kept doubled and centred, as (values below) − (values above). That is a whole number, so
sums of them are exact in float64 up to 2^53, which takes 95 million rows, and merely rounded after.
"""

from typing import NamedTuple

import numpy as np

from skrank._core.jit import frozen, kernel

_MISSING = np.iinfo(np.int64).max
UNWEIGHTED = frozen(np.empty(0))


class Entries(NamedTuple):
    """The stored values of consecutive columns; whatever is not stored is zero.

    Column j is ``starts[j]:starts[j + 1]``. An entry's owner is its row or, if there are weights,
    the group in which its value occurs that many times.
    """

    values: np.ndarray
    owners: np.ndarray
    starts: np.ndarray
    weights: np.ndarray = UNWEIGHTED

    def columns(self, start: int, stop: int) -> "Entries":
        """Return some columns, in the dtypes that the kernels are compiled for."""
        span = slice(self.starts[start], self.starts[stop])
        values = self.values[span]
        return Entries(
            frozen(values, np.int64 if values.dtype == np.int64 else np.float64),
            frozen(self.owners[span], np.int32),
            frozen(self.starts[start : stop + 1] - span.start, np.int64),
            frozen(self.weights[span], np.float64),
        )


class Ranks(NamedTuple):
    """Centred ranks within each column and batch, among the rows that are not missing."""

    of_entries: np.ndarray  # NaN where the value is.
    of_zero: np.ndarray  # columns × batches
    squares: np.ndarray  # columns × batches: the sum of squared ranks, zeros included.


def midranks(entries: Entries, batch_of: np.ndarray, batch_sizes: np.ndarray) -> Ranks:
    """Rank what `Entries.columns` returns. `batch_of` gives each owner's batch."""
    values, n_batches = entries.values, len(batch_sizes)
    n_columns = len(entries.starts) - 1
    keys = np.empty(len(values), np.int64)
    bits = values.view(np.int64)
    if not _sortable_keys(bits, values.dtype.kind == "f", keys):
        raise ValueError("Input X contains infinity. Replace it with a number or with NaN.")

    # A segment is one column within one batch.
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

    shape = n_columns, n_batches
    ranks = Ranks(np.empty(len(values)), np.empty(shape), np.empty(shape))
    scratch = words.view(np.float64)
    _assign(order, sorted_keys, entries.weights, bounds, batch_sizes, scratch, *ranks)
    return ranks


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
def _assign(
    order: np.ndarray,
    sorted_keys: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    batch_sizes: np.ndarray,
    scratch: np.ndarray,
    ranks: np.ndarray,
    zero_ranks: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Count the values below each entry going up, and those above it going down."""
    weighted = len(weights) > 0
    for segment in range(len(bounds) - 1):
        column, batch = segment // len(batch_sizes), segment % len(batch_sizes)
        start, stop, n_rows = bounds[segment], bounds[segment + 1], batch_sizes[batch]
        while stop > start and sorted_keys[stop - 1] == _MISSING:
            stop -= 1
            ranks[order[stop]] = np.nan
            n_rows -= weights[order[stop]] if weighted else 1.0
        keys, places, below = sorted_keys[start:stop], order[start:stop], scratch[start:stop]

        seen = before_tie = negative = 0.0
        last = _MISSING
        for entry in range(len(keys)):
            key = keys[entry]
            before_tie = seen if key != last else before_tie
            below[entry], last = before_tie, key
            seen += (weights[places[entry]] if weighted else 1.0) * (key != 0)
            negative = seen if key < 0 else negative
        n_zeros = n_rows - seen
        zero_rank = 2 * negative - seen

        total = n_zeros * zero_rank**2
        seen, last = 0.0, _MISSING
        for step in range(len(keys)):
            back = np.uint64(len(keys) - 1 - step)
            key, place = keys[back], np.uint64(places[back])
            before_tie, last = seen if key != last else before_tie, key
            rank = below[back] - before_tie + n_zeros * ((key > 0) - (key < 0))
            weight = (weights[place] if weighted else 1.0) * (key != 0)
            seen += weight
            total += weight * rank * rank
            ranks[place] = rank
        zero_ranks[column, batch], squares[column, batch] = zero_rank, total
