"""Row blocks turned on their side, so that any range of columns can be collected without a pass.

A row of normalised counts has few distinct values. So a *strip* lists each (row, value) once, as a
*token*, and an entry is the two-byte id of its token.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank._core.matrix.block import Block

_MAX_TOKENS = 2**16
_MAX_ENTRIES = 2**22  # Turning more would leave the cache.
_ENTRIES_PER_TOKEN = 8  # With fewer, tokens do not pay.
_CACHE_BITS = 11


class Strip(NamedTuple):
    """Some rows, by column and then by row. Each field is an array or a `StoredArray`.

    Column j is ``starts[j]:starts[j + 1]``, of `ids` or, if there are none, of the tokens.
    """

    starts: Any
    ids: Any
    values: Any  # Of each token.
    owners: Any  # Of each token: its row in the block, or what the caller puts in its place.

    @property
    def has_ids(self) -> bool:
        return len(self.ids) > 0


def turn_block(block: Block) -> Iterator[Strip]:
    """Yield strips that hold the block's entries."""
    bits = block.data.view(f"u{block.data.itemsize}")
    ids = np.empty(len(bits), np.uint16)
    first = 0
    while block.indptr[first] < len(bits):
        tokens, rows = np.empty(_MAX_TOKENS, bits.dtype), np.empty(_MAX_TOKENS, np.int32)
        cache = np.full(2**_CACHE_BITS, -1, np.int32)
        starts = np.zeros(block.n_columns + 1, np.uint32)
        found = ids, tokens, rows, starts[1:]
        stop, n_tokens = _find_tokens(bits, *block[1:3], first, cache, *found)
        n_entries = block.indptr[stop] - block.indptr[first]
        if stop < block.n_rows and n_entries < _ENTRIES_PER_TOKEN * _MAX_TOKENS:
            span = slice(block.indptr[first], None)
            rows = np.arange(first, block.n_rows, dtype=np.int32)
            rows = rows.repeat(np.diff(block.indptr[first:]))
            _count(block.indices[block.indptr[stop] :], starts[1:])
            turned, rows = _turn(block.indices[span], starts, bits[span], rows)
            yield Strip(starts, ids[:0].copy(), turned.view(block.data.dtype), rows)
            return
        span = slice(block.indptr[first], block.indptr[stop])
        values = tokens[:n_tokens].view(block.data.dtype).copy()
        (turned,) = _turn(block.indices[span], starts, ids[span])
        yield Strip(starts, turned, values, rows[:n_tokens].copy())
        first = stop


def collect_columns(
    strips: Sequence[Strip], first: int, starts: np.ndarray, dtype: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and owners of the columns from `first`, which `starts` delimits from 0."""
    values, owners = np.empty(starts[-1], dtype), np.empty(starts[-1], np.int32)
    cursors = starts[:-1].astype(np.int64)
    for strip in strips:
        own = strip.starts[first : first + len(starts)]
        span = slice(own[0], own[-1])
        ids, tokens = (span, slice(None)) if strip.has_ids else (slice(0), span)
        pieces = own, strip.ids[ids], strip.values[tokens], strip.owners[tokens]
        _append(*map(frozen, pieces), cursors, values, owners)
    return values, owners


def _turn(columns: np.ndarray, starts: np.ndarray, *vectors: np.ndarray) -> list[np.ndarray]:
    """Return `vectors` in the order of their `columns`, whose lengths become their `starts`."""
    np.cumsum(starts, out=starts)
    turned = [np.empty_like(vector) for vector in vectors]
    for vector, out in zip(vectors, turned, strict=True):
        _scatter(columns, frozen(vector), starts.copy(), out)
    return turned


@kernel
def _find_tokens(
    bits: np.ndarray,
    columns: np.ndarray,
    indptr: np.ndarray,
    first: int,
    cache: np.ndarray,
    ids: np.ndarray,
    tokens: np.ndarray,
    rows: np.ndarray,
    lengths: np.ndarray,
) -> tuple[int, int]:
    """Give ids to the rows from `first` until a strip is full; return the next row and the tokens.

    The columns' `lengths` are counted too. Two values that meet in the `cache` only make
    spare tokens.
    """
    n_tokens = 0
    for row in range(first, len(indptr) - 1):
        may_overflow = n_tokens + indptr[row + 1] - indptr[row] > _MAX_TOKENS
        if may_overflow or indptr[row] - indptr[first] >= _MAX_ENTRIES:
            return row, n_tokens
        n_earlier = n_tokens
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            value = bits[entry]
            slot = np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _CACHE_BITS)
            token = np.int64(cache[slot])
            if token < n_earlier or tokens[np.uint64(token)] != value:
                token = cache[slot] = np.int64(n_tokens)
                tokens[token], rows[token] = value, row
                n_tokens += 1
            ids[entry] = token
            lengths[np.uint64(columns[entry])] += 1
    return len(indptr) - 1, n_tokens


@kernel
def _count(columns: np.ndarray, lengths: np.ndarray) -> None:
    for entry in range(len(columns)):
        lengths[np.uint64(columns[entry])] += 1


@kernel
def _scatter(columns: np.ndarray, vector: np.ndarray, cursors: np.ndarray, out: np.ndarray) -> None:
    for entry in range(len(columns)):
        column = np.uint64(columns[entry])
        place = cursors[column]
        cursors[column], out[place] = place + 1, vector[entry]


@kernel(_nrt=False)
def _append(
    starts: np.ndarray,
    ids: np.ndarray,
    token_values: np.ndarray,
    token_owners: np.ndarray,
    cursors: np.ndarray,
    values: np.ndarray,
    owners: np.ndarray,
) -> None:
    """Append a piece of a strip to its columns, whose next free places are in `cursors`."""
    for column in range(len(cursors)):
        span = slice(starts[column] - starts[0], starts[column + 1] - starts[0])
        place = slice(cursors[column], cursors[column] + span.stop - span.start)
        own_values, own_owners, cursors[column] = values[place], owners[place], place.stop
        if len(ids):
            tokens = ids[span]
            for entry in range(len(tokens)):
                token = tokens[entry]
                own_values[entry], own_owners[entry] = token_values[token], token_owners[token]
        else:
            for entry in range(len(own_values)):
                token = np.uint64(span.start + entry)
                own_values[entry], own_owners[entry] = token_values[token], token_owners[token]
