"""A matrix as a sequence of row blocks, wherever it lives.

A method is a function of one block that returns a small summary. `RowBlocks` supplies the blocks,
runs the function and adds the summaries, in an order that does not depend on the threads.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from threading import get_ident
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.matrix.block import Block, as_block, compressed_block, stored_block
from skrank._core.matrix.lazy import check_by_rows, is_by_columns, is_dask, is_lazy, transposed
from skrank._core.progress import progress
from skrank._core.runs import sized_runs
from skrank._core.threads import Threads

BLOCK_ENTRIES = 2**22


def row_blocks(
    X: Any, *, n_jobs: int | None = None, verbose: bool = False, entries: int = BLOCK_ENTRIES
) -> "RowBlocks":
    """Cut a validated matrix into blocks of about `entries` stored values.

    A Dask array keeps its own chunks. CSC is converted to CSR, so a method that can work on
    columns should use `stored_blocks` instead.
    """
    check_by_rows(X)
    if is_dask(X):
        from skrank._core.matrix.dask_blocks import DaskBlocks

        return DaskBlocks(X, n_jobs, verbose)
    if is_by_columns(X):
        check_indices(X, n_jobs)
        X = X.tocsr()
    return RowBlocks(X, row_runs(X, entries), n_jobs, verbose)


def stored_blocks(X: Any, **options: Any) -> "RowBlocks":
    """Cut X as it is stored: into blocks of columns if it is CSC, and otherwise of rows."""
    return row_blocks(transposed(X) if is_by_columns(X) else X, **options)


def row_runs(X: Any, entries: int) -> list[slice]:
    """Return runs of about `entries` stored values. An even number keeps two threads busy."""
    if sparse.issparse(X) or hasattr(X, "group"):
        starts = X.indptr if sparse.issparse(X) else X.group["indptr"][:]
    else:
        starts = np.arange(X.shape[0] + 1) * X.shape[1]
    return sized_runs(starts, entries, multiple=2)


def check_indices(X: Any, n_jobs: int | None) -> None:
    """Check a CSR or CSC matrix before scipy, which trusts its indices, gets to work on it."""
    list(stored_blocks(X, n_jobs=n_jobs).map(len))


class RowBlocks:
    """The blocks of an array, a CSR matrix or a file-backed matrix, run on threads.

    Block i is what `read` makes of the rows ``runs[i]``. `is_lazy` says that each pass reads from
    disk or runs on a cluster: passes are dear, and a function may run twice or in another process,
    so it must return its results and not write to its arguments.
    """

    def __init__(
        self, X: Any, runs: list[slice], n_jobs: int | None, verbose: bool, read: Any = as_block
    ) -> None:
        self.matrix = X
        self.shape: tuple[int, int] = X.shape
        self.runs = runs
        self.read = read
        self.threads = Threads(n_jobs)
        self.verbose = verbose
        self.is_lazy = is_lazy(X)
        self._views: dict[int, Block] = {}

    def __len__(self) -> int:
        return len(self.runs)

    def block(self, index: int) -> Block:
        """Read one block into this process."""
        if index in self._views:
            return self._views[index]
        X, start, stop = self.matrix, self.runs[index].start, self.runs[index].stop
        if not sparse.issparse(X):
            return self._read_rows(start, stop)
        block = compressed_block(X.data, X.indices, X.indptr[start : stop + 1], X.shape[1])
        if np.may_share_memory(block.data, X.data) and np.may_share_memory(
            block.indices, X.indices
        ):
            self._views[index] = block  # Checked once; keeping a view costs nothing.
        return block

    def map(self, function: Callable[..., Any], *by_row: Any, **shared: Any) -> Iterator[Any]:
        """Yield ``function(block, *slices, **shared)`` in order, with `by_row` cut like X."""

        def run(index: int) -> Any:
            return function(self.block(index), *self._slices(index, by_row), **shared)

        results = self.threads.map(run, range(len(self)))
        return iter(progress(results, "Reading rows", self.verbose, len(self)))

    def sum(
        self, function: Callable[..., Any], *by_row: Any, merge: Any = None, **shared: Any
    ) -> Any:
        """Add up what `map` yields, with `add_summaries` or with ``merge(first, second)``."""
        return reduce(merge or add_summaries, self.map(function, *by_row, **shared))

    def accumulate(
        self, function: Callable[..., Any], start: Callable[[], Any], *by_row: Any, **shared: Any
    ) -> Any:
        """Like `sum`, for a summary that is large beside a block and exact in any order.

        Each thread gets a total from ``start()``, which ``function(block, total, *slices,
        **shared)`` adds to in place.
        """
        totals: dict[int, Any] = defaultdict(start)

        def add(block: Block, *slices: Any) -> None:
            function(block, totals[get_ident()], *slices, **shared)

        list(self.map(add, *by_row))
        return reduce(add_summaries, totals.values())

    def run(
        self, function: Callable[..., Any], items: Sequence[Any], label: str, **shared: Any
    ) -> Iterator[Any]:
        """Yield ``function(item, **shared)`` in order, from wherever the blocks are worked on."""
        results = self.threads.map(partial(function, **shared), items)
        return iter(progress(results, label, self.verbose, len(items)))

    def take(self, rows: np.ndarray, columns: np.ndarray | None = None) -> sparse.csr_array:
        """Bring the given rows, in rising order, into memory. This costs up to one pass."""
        chosen = np.zeros(self.shape[0], dtype=bool)
        chosen[rows] = True
        return sparse.vstack(list(self.map(_chosen_rows, chosen, columns=columns)), format="csr")

    def peek(self) -> list[Block]:
        """Read about a thousand rows from places spread over the matrix, without a pass."""
        n_places = 4 if self.is_lazy else 16
        length = max(1, min(1024, self.shape[0] // 16) // n_places)
        starts = np.linspace(0, self.shape[0] - length, n_places).astype(int).tolist()
        return [self._read_rows(start, start + length) for start in starts]

    @cached_property
    def _stored(self) -> tuple[Any, Any, np.ndarray]:
        """The arrays of a sparse matrix in a file, opened once."""
        group = self.matrix.group
        return group["data"], group["indices"], group["indptr"][:]

    def _read_rows(self, start: int, stop: int) -> Block:
        X = self.matrix
        if not hasattr(X, "group"):
            return self.read(X[start:stop])
        *stored, indptr = self._stored
        indptr = indptr[start : stop + 1]
        data, indices = (array[indptr[0] : indptr[-1]] for array in stored)
        return stored_block(data, indices, indptr - indptr[0], self.shape[1])

    def _slices(self, index: int, by_row: tuple[Any, ...]) -> list[Any]:
        return [values[self.runs[index]] for values in by_row]


def add_summaries(first: Any, second: Any) -> Any:
    """Add two summaries: anything with ``+``, or tuples of those, field by field."""
    if not isinstance(first, tuple):
        return first + second
    fields = map(add_summaries, first, second)
    return getattr(first, "_make", tuple)(fields)


def _chosen_rows(block: Block, chosen: np.ndarray, columns: np.ndarray | None) -> sparse.csr_array:
    rows = block.to_scipy()[np.flatnonzero(chosen)]
    return rows if columns is None else rows[:, columns]
