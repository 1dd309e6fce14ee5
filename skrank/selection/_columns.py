"""Visit the columns of any matrix a range at a time, in bounded memory."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from skrank._core.block import Block
from skrank._core.jit import frozen, kernel
from skrank._core.progress import progress
from skrank._core.row_blocks import RowBlocks, row_blocks
from skrank._core.threads import map_threads
from skrank.selection._midranks import Entries

Visitor = Callable[[int, Entries], None]

_CACHED_ENTRIES = 2**15  # What one sort works on.
_RANGE_ENTRIES = 2**22
_MAX_RANGES_IN_MEMORY = 16


def visit_columns(X: Any, visit: Visitor, n_jobs: int | None, verbose: bool) -> None:
    """Call ``visit(first column, entries)`` on runs of columns that cover X, from threads."""
    if isinstance(X, np.ndarray) or (sparse.issparse(X) and X.format == "csc"):
        strips = row_blocks(X.T, n_jobs=n_jobs, verbose=verbose, entries=2**20)

        def visit_strip(strip: Block, columns: range) -> None:
            visit_runs(Entries(strip.data, strip.indices, strip.indptr), columns[0], visit, 1)

        list(strips.map(visit_strip, range(X.shape[1])))
        return

    blocks = row_blocks(X, n_jobs=n_jobs)
    lengths = blocks.sum(_column_lengths)
    if blocks.is_lazy:  # Each range costs a pass, and is held twice at 12 bytes an entry.
        size = int(get_config()["working_memory"] * 2**20) // 24
    else:
        size = max(_RANGE_ENTRIES, lengths.sum() // _MAX_RANGES_IN_MEMORY)
    ranges = split_evenly(np.concatenate([[0], np.cumsum(lengths)]), size)
    for start, stop in progress(ranges, "Ranking columns", verbose):
        visit_runs(_gather(blocks, start, stop), start, visit, n_jobs)


def visit_runs(entries: Entries, first: int, visit: Visitor, n_jobs: int | None) -> None:
    """Visit `entries`, whose first column is `first`, in runs that fit the processor's cache."""
    runs = split_evenly(entries.starts + 8 * np.arange(len(entries.starts)), _CACHED_ENTRIES)

    def visit_some(index: int) -> None:
        for start, stop in runs[index : index + 4]:
            visit(first + start, entries.columns(start, stop))

    list(map_threads(visit_some, range(0, len(runs), 4), n_jobs))


def split_evenly(starts: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Cut columns that begin at `starts` into ranges of about `size` entries."""
    if starts[-1] <= size:
        return [(0, len(starts) - 1)]
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], max(size, 1)))
    return list(pairwise(np.union1d(cuts, [len(starts) - 1]).tolist()))


def _column_lengths(block: Block) -> np.ndarray:
    lengths = np.zeros(block.n_columns, np.int64)
    _count(block.indices, lengths)
    return lengths


def _gather(blocks: RowBlocks, start: int, stop: int) -> Entries:
    """Turn some columns of the row blocks into entries, with the rows in order."""
    pieces = list(blocks.map(_cut, start=start, stop=stop))
    lengths = np.array([lengths for _, lengths in pieces])
    starts = np.concatenate([[0], np.cumsum(lengths.sum(axis=0))])
    cursors = starts[:-1] + np.cumsum(lengths, axis=0) - lengths
    dtype = np.result_type(*(piece.data for piece, _ in pieces))
    entries = Entries(np.empty(starts[-1], dtype), np.empty(starts[-1], np.int32), starts)

    def scatter(index: int) -> None:
        piece, first_row = pieces[index][0], blocks.bounds[index]
        arrays = frozen(piece.data), frozen(piece.indices), frozen(piece.indptr)
        _scatter(*arrays, first_row, cursors[index], entries.values, entries.owners)

    list(map_threads(scatter, range(len(pieces)), blocks.n_jobs))
    return entries


def _cut(block: Block, start: int, stop: int) -> tuple[Block, np.ndarray]:
    """Return the columns from `start` to `stop` as a block of their own, and their lengths."""
    if stop - start < block.n_columns:
        spans, indptr = np.empty((block.n_rows, 2), np.int64), np.zeros_like(block.indptr)
        _locate(block.indices, block.indptr, block.is_sorted, start, stop, spans, indptr)
        data, indices = np.empty(indptr[-1], block.data.dtype), np.empty(indptr[-1], np.int32)
        _copy(block.data, block.indices, spans, start, stop, data, indices)
        block = Block(data, frozen(indices), indptr, stop - start, block.is_sorted)
    return block, _column_lengths(block)


@kernel
def _count(indices: np.ndarray, lengths: np.ndarray) -> None:
    for entry in range(len(indices)):
        lengths[np.uint64(indices[entry])] += 1


@kernel
def _locate(
    indices: np.ndarray,
    indptr: np.ndarray,
    is_sorted: bool,
    start: int,
    stop: int,
    spans: np.ndarray,
    new_indptr: np.ndarray,
) -> None:
    """Find a span of each row that holds all its columns in range, and count those."""
    for row in range(len(spans)):
        columns = indices[indptr[row] : indptr[row + 1]]
        n_before = n_within = np.int32(0)
        for entry in range(len(columns)):  # Vectorised counting beats a search's cache misses.
            n_before = np.int32(n_before + (columns[entry] < np.int32(start)))
            n_within = np.int32(n_within + (columns[entry] < np.int32(stop)))
        spans[row, 0] = indptr[row] + (n_before if is_sorted else 0)
        spans[row, 1] = indptr[row] + (n_within if is_sorted else len(columns))
        new_indptr[row + 1] = new_indptr[row] + n_within - n_before


@kernel
def _copy(
    data: np.ndarray,
    indices: np.ndarray,
    spans: np.ndarray,
    start: int,
    stop: int,
    new_data: np.ndarray,
    new_indices: np.ndarray,
) -> None:
    size = np.uint64(0)
    for row in range(len(spans)):
        for entry in range(np.uint64(spans[row, 0]), np.uint64(spans[row, 1])):
            if start <= indices[entry] < stop:
                new_data[size], new_indices[size] = data[entry], indices[entry] - start
                size += np.uint64(1)


@kernel
def _scatter(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    first_row: int,
    cursors: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Append each entry to its column, whose next free place is in `cursors`."""
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint64(indices[entry])
            place = np.uint64(cursors[column])
            values[place], rows[place] = data[entry], first_row + row
            cursors[column] += 1
