"""Counts in one pass: how often each gene takes each value in each group.

A gene gets slots for the counts 1, 2, ... up to a cap guessed from a few rows. Any other value is
listed by itself, so the guess changes the speed and never the result.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.jit import frozen, kernel
from skrank._core.matrix.block import Block
from skrank._core.matrix.lazy import is_by_columns, is_lazy
from skrank._core.matrix.row_blocks import row_blocks
from skrank._core.runs import sized_runs
from skrank._core.threads import map_threads
from skrank.selection._statistics.levels import Entries

_MIN_ENTRIES = 2**18  # Below this, sorting is quicker than planning.
_BLOCK_ENTRIES = 2**21  # Small enough to be still in the cache when it is tallied.
_MAX_COUNT = 2**12
_MAX_SLOTS = 2**25
_LISTED_SHARE = 1 / 32


class Tally:
    """Frequencies as groups × slots. The lowest byte is kept apart, so that it fits the cache."""

    def __init__(self, n_groups: int, n_slots: int) -> None:
        self.low = np.zeros((n_groups, n_slots), np.uint8)
        self.carried = np.zeros((n_groups, n_slots), np.int32)
        self.listed: list[np.ndarray] = []  # Rows of gene, value and group.
        self.failed = False  # Whether some block was not counts after all.

    def __add__(self, other: "Tally") -> "Tally":
        total = copy(self)
        total.carried = self.carried + other.carried
        total.carried += other.low
        total.listed, total.failed = self.listed + other.listed, self.failed or other.failed
        return total


def map_tally(
    X: Any,
    groups: np.ndarray,
    n_groups: int,
    function: Callable[[Entries, int], Any],
    n_jobs: int | None,
    verbose: bool,
) -> Iterator[Any] | None:
    """Yield ``function(entries weighted by frequency, their first column)``, if a tally pays."""
    if is_by_columns(X) or (sparse.issparse(X) and X.nnz < _MIN_ENTRIES):
        return None
    if not is_lazy(X) and X.shape[0] * X.shape[1] < _MIN_ENTRIES:
        return None
    offsets = _plan_slots(X, n_groups)
    if offsets is None:
        return None
    blocks = row_blocks(X, n_jobs=n_jobs, verbose=verbose, entries=_BLOCK_ENTRIES)
    tally = blocks.accumulate(
        _tally_block, partial(Tally, n_groups, offsets[-1]), groups, offsets=offsets
    )
    if tally.failed:
        return None

    counts, listed = tally.carried, np.concatenate(tally.listed)
    counts += tally.low
    listed = listed[np.lexsort(listed.T[::-1])]
    listed_starts = np.searchsorted(listed[:, 0], np.arange(len(offsets)))

    def visit_genes(genes: slice) -> Any:
        span = slice(genes.start, genes.stop + 1)
        entries = _as_entries(counts, offsets[span], listed, listed_starts[span])
        return function(entries, genes.start)

    work = n_groups * offsets.astype(np.int64) + listed_starts
    return map_threads(visit_genes, sized_runs(work, 2**17), n_jobs)


def tally_columns(entries: Entries, groups: np.ndarray, n_groups: int) -> Entries:
    """Return a run of columns as entries weighted by frequency, if that pays, or as it is."""
    n_columns, values = len(entries.starts) - 1, entries.values
    room = min(2 * len(values) // (n_groups * n_columns), _MAX_COUNT)
    if room < 2 or len(values) < 2**13 or not float(values[0]).is_integer():
        return entries
    largest = values.max()
    if not 1 <= largest <= room:
        return entries
    counts = np.zeros((n_groups, n_columns * int(largest)), np.int32)
    if not _count_columns(*entries[:3], groups, counts):
        return entries
    offsets = np.arange(n_columns + 1, dtype=np.uint32) * int(largest)
    tallied = _as_entries(counts, offsets, np.empty((0, 3)), np.zeros(n_columns + 1, np.int64))
    return tallied.columns(0, n_columns)


def _as_entries(
    counts: np.ndarray, offsets: np.ndarray, listed: np.ndarray, listed_starts: np.ndarray
) -> Entries:
    size = len(counts) * int(offsets[-1] - offsets[0]) + listed_starts[-1] - listed_starts[0]
    starts = np.zeros(len(offsets), np.int64)
    entries = Entries(np.empty(size), np.empty(size, np.int32), starts, np.empty(size))
    _list_entries(counts, offsets, listed, listed_starts, *entries)
    return entries


def _plan_slots(X: Any, n_groups: int) -> np.ndarray | None:
    """Return where each gene's slots start, if X looks like counts and the tally is small."""
    sample = row_blocks(X).peek()
    largest = np.zeros(X.shape[1], np.int64)
    n_unfit = sum(_find_largest(block.data, block.indices, largest) for block in sample)
    n_seen = sum(len(block.data) for block in sample)
    offsets = np.concatenate([[0], np.cumsum(2 * largest + 2)])
    n_entries = n_seen * X.shape[0] / sum(block.n_rows for block in sample)
    limit = _MAX_SLOTS if is_lazy(X) else min(_MAX_SLOTS, n_entries)
    if n_unfit > n_seen * _LISTED_SHARE / 2 or n_groups * offsets[-1] > limit:
        return None
    return offsets.astype(np.uint32)


def _tally_block(block: Block, tally: Tally, groups: np.ndarray, offsets: np.ndarray) -> None:
    unfit = np.empty((2, int(len(block.data) * _LISTED_SHARE) + 2**12), np.int64)
    plan = frozen(groups), frozen(offsets)
    n_unfit = _count_values(*block[:3], *plan, tally.low, tally.carried, unfit)
    places, owners = unfit[:, : max(n_unfit, 0)]
    values = block.data[places]
    would_round = values.dtype == np.int64 and bool((np.abs(values) > 2**53).any())
    tally.listed.append(np.column_stack([block.indices[places], values.astype(float), owners]))
    tally.failed |= n_unfit < 0 or would_round


@kernel
def _find_largest(data: np.ndarray, indices: np.ndarray, largest: np.ndarray) -> int:
    """Raise `largest` to each gene's largest count; return how many values are not counts."""
    n_unfit = 0
    for entry in range(len(data)):
        value, gene = data[entry], np.uint64(indices[entry])
        if 0 <= value <= _MAX_COUNT and value == int(value):
            largest[gene] = max(largest[gene], int(value))
        else:
            n_unfit += 1
    return n_unfit


@kernel
def _count_values(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    groups: np.ndarray,
    offsets: np.ndarray,
    low: np.ndarray,
    carried: np.ndarray,
    unfit: np.ndarray,
) -> int:
    """Tally the rows by their `groups`, and note the place and group of entries with no slot.

    Returns how many those are, or -1 if `unfit` cannot hold them.
    """
    n_unfit = 0
    for row in range(len(groups)):
        tally = low[groups[row]]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            value, gene = data[entry], np.uint64(indices[entry])
            count = np.int32(value)
            slot = offsets[gene] + np.uint64(np.uint32(count - 1))  # Huge if the count is below 1.
            if count == value and slot < offsets[gene + np.uint64(1)]:
                tally[slot] += 1
                if tally[slot] == 0:
                    carried[groups[row], slot] += 256
            elif value != 0:
                if n_unfit == unfit.shape[1]:
                    return -1
                unfit[0, n_unfit], unfit[1, n_unfit] = entry, groups[row]
                n_unfit += 1
    return n_unfit


@kernel
def _count_columns(
    values: np.ndarray, rows: np.ndarray, starts: np.ndarray, groups: np.ndarray, counts: np.ndarray
) -> bool:
    """Tally columns that have equally many slots, enough for all. False if they are not counts."""
    n_slots = counts.shape[1] // (len(starts) - 1)
    for column in range(len(starts) - 1):
        for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            value = values[entry]
            if value >= 1 and np.int32(value) == value:
                slot = np.uint64(column * n_slots + np.int32(value) - 1)
                counts[np.uint64(groups[np.uint64(rows[entry])]), slot] += 1
            elif value != 0:
                return False
    return True


@kernel
def _list_entries(
    counts: np.ndarray,
    offsets: np.ndarray,
    listed: np.ndarray,
    listed_starts: np.ndarray,
    values: np.ndarray,
    owners: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write the slots in use and the listed values of some genes as `Entries`."""
    size = 0
    for gene in range(len(starts) - 1):
        first = np.int64(offsets[gene])
        for slot in range(first, np.int64(offsets[gene + 1])):
            for group in range(len(counts)):
                values[size], owners[size] = slot - first + 1, group
                weights[size] = counts[group, slot]
                size += counts[group, slot] > 0
        for item in range(listed_starts[gene], listed_starts[gene + 1]):
            values[size], owners[size], weights[size] = listed[item, 1], listed[item, 2], 1
            size += 1
        starts[gene + 1] = size
