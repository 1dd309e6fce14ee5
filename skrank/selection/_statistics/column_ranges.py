"""Summarise the columns of any matrix, a run at a time, from their `Levels`.

What is stored by columns is sorted as it is read. What is stored by rows is read once and turned
into strips, which wait in scratch files if the matrix is lazy; each task then collects a range of
columns from them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config

from skrank._core.jit import frozen
from skrank._core.matrix.block import Block, kernel_dtype
from skrank._core.matrix.lazy import is_by_columns, transposed
from skrank._core.matrix.normalize import log_normalize_entries, row_totals
from skrank._core.matrix.row_blocks import RowBlocks, row_blocks
from skrank._core.matrix.scratch import scratch_folder, store
from skrank._core.matrix.strips import Strip, collect_columns, turn_block
from skrank._core.runs import equal_runs, sized_runs
from skrank.selection._statistics.levels import (
    INFINITY,
    Entries,
    Levels,
    coded_levels,
    codes_of,
    sorted_levels,
)
from skrank.selection._statistics.tally import map_tally, tally_columns

Summaries = list[tuple[int, Any]]  # For each run: its first column, and its summary.

_CACHED_ENTRIES = 2**17  # What is sorted at once.
_RANGE_ENTRIES = 2**21
_MAX_CODES = 2**27
_STRIPS_PER_TASK = 32


@dataclass(frozen=True)
class Summarizer:
    """A function of `Levels`, and what is needed to make them. It travels to Dask's workers."""

    function: Callable[[Levels], Any]
    batch_of: np.ndarray  # Of each owner.
    n_batches: int
    n_groups: int  # The owners for which a summary has room, or 0 if it does not go by owner.
    by_row: bool = False  # The owners are rows, which the function itself puts in those groups.

    @property
    def may_tally(self) -> bool:
        return self.n_groups > 0 and not self.by_row

    def runs(self, entries: Entries, size: int = _CACHED_ENTRIES) -> list[slice]:
        return cached_runs(entries.starts, max(self.n_groups, self.n_batches), size)

    def of_entries(self, entries: Entries, first: int) -> Summaries:
        return [
            (first + run.start, self.of_run(entries.columns(run.start, run.stop)))
            for run in self.runs(entries)
        ]

    def of_run(self, entries: Entries) -> Any:
        return self.function(sorted_levels(entries, self.batch_of, self.n_batches))


def cached_runs(starts: np.ndarray, width: int, size: int = _CACHED_ENTRIES) -> list[slice]:
    """Cut columns, each of which has `width` sums, into runs that fit the processor's cache."""
    return sized_runs(starts + (8 + width) * np.arange(len(starts)), size)


def summarize_columns(
    X: Any,
    owners: np.ndarray,
    summarizer: Summarizer,
    keep: Callable[[int, Any], None],
    normalize: bool | np.ndarray,
    may_be_counts: bool,
    n_jobs: int | None,
    verbose: bool,
) -> None:
    """Call ``keep(first column, summary)`` for runs of columns that cover X, in order.

    `owners` has a number for each row. `normalize` asks for log(1 + counts per 10,000) in place of
    the values; for a CSC matrix, it does so by giving the rows' totals. Unless X `may_be_counts`,
    no rows are read to plan a tally.
    """
    options: dict[str, Any] = {"n_jobs": n_jobs, "verbose": verbose}
    results = None
    if is_by_columns(X) or normalize is False:
        if may_be_counts and summarizer.may_tally:
            results = map_tally(X, owners, summarizer.n_groups, summarizer.of_entries, **options)
        if results is None and (is_by_columns(X) or isinstance(X, np.ndarray)):
            results = row_blocks(transposed(X), entries=_RANGE_ENTRIES, **options).map(
                _summarize_stored,
                np.arange(X.shape[1]),
                owners=frozen(owners, np.int32),
                totals=None if normalize is False else normalize,
                summarizer=summarizer,
            )
    blocks = row_blocks(X, entries=2**21, **options) if results is None else None
    with scratch_folder() if blocks and blocks.is_lazy else nullcontext() as folder:
        if blocks is not None:
            results = _summarize_rows(blocks, owners, normalize is not False, summarizer, folder)
        for first, summary in chain.from_iterable(results or ()):
            keep(first, summary)


def _summarize_stored(
    block: Block,
    columns: np.ndarray,
    owners: np.ndarray,
    totals: np.ndarray | None,
    summarizer: Summarizer,
) -> Summaries:
    whole, summaries = Entries(*block[:3]), []
    for run in summarizer.runs(whole):
        entries = whole.columns(run.start, run.stop)
        if totals is not None:
            logs = log_normalize_entries(entries.values, totals.take(entries.owners))
            entries = entries._replace(values=frozen(logs, np.float64))
        elif summarizer.may_tally:
            entries = tally_columns(entries, owners, summarizer.n_groups)
        if not len(entries.weights):
            entries = entries._replace(owners=frozen(owners.take(entries.owners)))
        summaries.append((int(columns[run.start]), summarizer.of_run(entries)))
    return summaries


@dataclass(frozen=True)
class _Turned:
    """The strips of some rows, their columns' lengths, and their values if all have tokens."""

    strips: list[Strip]
    lengths: np.ndarray
    values: list[np.ndarray] | None

    def __add__(self, other: "_Turned") -> "_Turned":
        values = None if self.values is None or other.values is None else self.values + other.values
        if values and sum(map(len, values)) > max(4 * len(values[0]), 2**21):
            values = [pd.unique(np.concatenate(values))]
        return _Turned(self.strips + other.strips, self.lengths + other.lengths, values)


def _summarize_rows(
    blocks: RowBlocks,
    owners: np.ndarray,
    normalize: bool,
    summarizer: Summarizer,
    folder: Path | None,
) -> Iterator[Summaries]:
    turned = blocks.sum(_turn, owners, normalize=normalize, folder=folder)
    strips, starts = turned.strips, np.concatenate([[0], np.cumsum(turned.lengths)])
    dtype: Any = np.float32 if normalize else kernel_dtype(blocks.matrix.dtype)
    dictionary = _dictionary(turned, summarizer.n_batches)
    if dictionary is not None:
        parts = [strips[run] for run in equal_runs(len(strips), _STRIPS_PER_TASK)]
        coding = {"dictionary": dictionary, "batch_of": summarizer.batch_of, "folder": folder}
        strips = list(chain.from_iterable(blocks.run(_encode, parts, "Coding values", **coding)))
        dictionary, dtype = frozen(dictionary, np.float64), np.uint32
    if blocks.is_lazy:  # Each range reads the tokens again. An entry takes up to 12 bytes.
        size = int(get_config()["working_memory"] * 2**20) // 24 // blocks.threads.count
    else:
        size = max(_RANGE_ENTRIES, 4 * blocks.shape[0])
    work = starts + (summarizer.n_groups + 8) * np.arange(len(starts))
    return blocks.run(
        _summarize_range,
        sized_runs(work, size, multiple=2),
        "Ranking columns",
        strips=strips,
        starts=starts,
        dtype=dtype,
        dictionary=dictionary,
        summarizer=summarizer,
    )


def _turn(block: Block, owners: np.ndarray, normalize: bool, folder: Path | None) -> _Turned:
    totals = row_totals(block) if normalize else None
    turned = _Turned([], np.zeros(block.n_columns, np.int64), [])
    for strip in turn_block(block):
        values = strip.values
        if totals is not None:
            values = log_normalize_entries(values, totals.take(strip.owners))
        arrays = strip.starts, strip.ids, values, owners.take(strip.owners).astype(np.int32)
        distinct = [pd.unique(values)] if strip.has_ids else None
        turned += _Turned([Strip(*store(folder, *arrays))], np.diff(strip.starts), distinct)
    return turned


def _dictionary(turned: _Turned, n_batches: int) -> np.ndarray | None:
    """Return the sorted values of the matrix, if they are so few that they can replace a sort."""
    if not turned.values:
        return None
    dictionary = np.sort(pd.unique(np.concatenate(turned.values)))
    if np.isinf(dictionary).any():
        raise ValueError(INFINITY)
    n_codes = n_batches << len(dictionary).bit_length()
    pays = n_codes <= _MAX_CODES and n_codes / 512 < 16 * turned.lengths.mean() + 64
    return dictionary if pays else None


def _encode(
    strips: list[Strip], dictionary: np.ndarray, batch_of: np.ndarray, folder: Path | None
) -> list[Strip]:
    """Replace the values of the strips' tokens with their codes."""
    values = np.concatenate([dictionary, *(strip.values[:] for strip in strips)])
    places = pd.factorize(values, use_na_sentinel=False)[0]
    ends = np.cumsum([len(dictionary), *(len(strip.values) for strip in strips)])
    codes = [
        codes_of(own, batch_of.take(strip.owners[:]), len(dictionary))
        for strip, own in zip(strips, np.split(places, ends[:-1])[1:], strict=True)
    ]
    stored = store(folder, *codes)
    return [strip._replace(values=own) for strip, own in zip(strips, stored, strict=True)]


def _summarize_range(
    columns: slice,
    strips: Sequence[Strip],
    starts: np.ndarray,
    dtype: Any,
    dictionary: np.ndarray | None,
    summarizer: Summarizer,
) -> Summaries:
    starts = starts[columns.start : columns.stop + 1] - starts[columns.start]
    whole = Entries(*collect_columns(strips, columns.start, starts, dtype), starts)
    if dictionary is None:
        return summarizer.of_entries(whole, columns.start)
    summaries = []
    for run in summarizer.runs(whole, 2 * _CACHED_ENTRIES):
        entries = whole.columns(run.start, run.stop, np.uint32)
        levels = coded_levels(entries, frozen(dictionary), summarizer.n_batches)
        summaries.append((columns.start + run.start, summarizer.function(levels)))
    return summaries
