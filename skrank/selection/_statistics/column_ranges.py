"""Visit the columns of any matrix a range at a time, in bounded memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from skrank._core.jit import kernel
from skrank._core.matrix.block import Block, as_block, kernel_dtype
from skrank._core.matrix.row_blocks import RowBlocks, is_by_columns, row_blocks
from skrank._core.progress import progress
from skrank._core.runs import sized_runs
from skrank._core.threads import map_threads
from skrank.selection._statistics.midranks import Entries

Visitor = Callable[[int, Entries], None]

_CACHED_ENTRIES = 2**17  # What one sort works on.
_RANGE_ENTRIES = 2**22
_MAX_RANGES_IN_MEMORY = 16


def visit_columns(X: Any, visit: Visitor, n_jobs: int | None, verbose: bool) -> None:
    """Call ``visit(first column, entries)`` on runs of columns that cover X, from threads."""
    if isinstance(X, np.ndarray) or is_by_columns(X):
        strips = row_blocks(X.T, n_jobs=n_jobs, verbose=verbose, entries=2**20)

        def visit_strip(strip: Block, columns: range) -> None:
            visit_runs(Entries(strip.data, strip.indices, strip.indptr), columns[0], visit, 1)

        list(strips.map(visit_strip, range(X.shape[1])))
        return

    blocks = row_blocks(X, n_jobs=n_jobs)
    lengths = np.array(list(blocks.map(_column_lengths)))
    starts = np.concatenate([[0], np.cumsum(lengths.sum(axis=0))])
    if blocks.is_lazy:  # Each range costs a pass, and is held twice at up to 12 bytes an entry.
        size = int(get_config()["working_memory"] * 2**20) // 24
    else:
        size = max(_RANGE_ENTRIES, starts[-1] // _MAX_RANGES_IN_MEMORY)
    n_read = np.zeros(X.shape[0], np.int64)
    for run in progress(sized_runs(starts, size), "Ranking columns", verbose):
        visit_runs(_gather(blocks, run.start, lengths[:, run], n_read), run.start, visit, n_jobs)


def visit_runs(entries: Entries, first: int, visit: Visitor, n_jobs: int | None) -> None:
    """Visit `entries`, whose first column is `first`, in runs that fit the processor's cache."""
    runs = sized_runs(entries.starts + 8 * np.arange(len(entries.starts)), _CACHED_ENTRIES)

    def visit_some(index: int) -> None:
        for run in runs[index : index + 4]:
            visit(first + run.start, entries.columns(run.start, run.stop))

    list(map_threads(visit_some, range(0, len(runs), 4), n_jobs))


def _column_lengths(block: Block) -> np.ndarray:
    lengths = np.zeros(block.n_columns, np.int32)
    _count(block.indices, lengths)
    return lengths


def _gather(blocks: RowBlocks, start: int, lengths: np.ndarray, n_read: np.ndarray) -> Entries:
    """Turn the columns from `start`, whose `lengths` by block are known, into entries.

    `n_read` says how many entries of each sorted row the earlier columns took, and is updated.
    """
    starts = np.concatenate([[0], np.cumsum(lengths.sum(axis=0))])
    cursors = starts[:-1] + np.cumsum(lengths, axis=0) - lengths
    dtype = kernel_dtype(blocks.matrix.dtype)
    entries = Entries(np.empty(starts[-1], dtype), np.empty(starts[-1], np.int32), starts)
    read: Callable[[int], Block] = blocks.block
    if blocks.is_lazy:  # Only the range travels.
        pieces = list(blocks.map(_cut, columns=slice(start, start + lengths.shape[1])))
        read, start, n_read = lambda index: as_block(pieces[index]), 0, np.zeros_like(n_read)

    def scatter(index: int) -> None:
        block = read(index)
        place = blocks.runs[index].start, start, n_read, cursors[index]
        _scatter(*block[:3], block.is_sorted, *place, entries.values, entries.owners)

    list(blocks.threads.map(scatter, range(len(blocks))))
    return entries


def _cut(block: Block, columns: slice) -> sparse.csr_array:
    return block.to_scipy()[:, columns]


@kernel
def _count(indices: np.ndarray, lengths: np.ndarray) -> None:
    for entry in range(len(indices)):
        lengths[np.uint64(indices[entry])] += 1


@kernel
def _scatter(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    is_sorted: bool,
    first_row: int,
    first_column: int,
    n_read: np.ndarray,
    cursors: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Append each entry in range to its column, whose next free place is in `cursors`."""
    for row in range(len(indptr) - 1):
        entry, stop = np.uint64(indptr[row] + n_read[first_row + row]), np.uint64(indptr[row + 1])
        while entry < stop:
            column = np.uint64(indices[entry] - first_column)  # Wraps round if it is too low.
            if column < np.uint64(len(cursors)):
                place = np.uint64(cursors[column])
                values[place], rows[place] = data[entry], first_row + row
                cursors[column] += 1
            elif is_sorted:
                break
            entry += np.uint64(1)
        if is_sorted:
            n_read[first_row + row] = np.int64(entry) - indptr[row]
