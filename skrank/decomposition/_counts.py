"""Counts held in memory, cut into blocks for the many short passes of a fit."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.block import Block, as_block
from skrank._core.jit import kernel
from skrank._core.normalize import check_counts
from skrank._core.row_blocks import add_summaries, row_blocks
from skrank._core.threads import map_threads, thread_count

# Kernels work in float32, and multiply values by factors as small as 1e-13.
LARGEST_VALUE = 1e18
SMALLEST_PEAK = 1e-15

_MOST_BLOCKS = 32


class Crew:
    """Threads that stay for a whole fit, because a pass can be as short as starting one."""

    def __init__(self, pool: ThreadPoolExecutor, n_threads: int) -> None:
        self._pool = pool
        self.n_threads = n_threads

    def run(self, task: Callable[[int], Any], n_tasks: int) -> list[Any]:
        """Return ``[task(0), task(1), ...]``. The calling thread works too."""
        results: list[Any] = [None] * n_tasks
        waiting = iter(list(range(n_tasks)))

        def work() -> None:
            for index in waiting:
                results[index] = task(index)

        others = [self._pool.submit(work) for _ in range(min(self.n_threads, n_tasks) - 1)]
        work()
        for other in others:
            other.result()
        return results


@contextmanager
def crew_of(n_jobs: int | None) -> Iterator[Crew]:
    """Provide a crew whose threads end with the block."""
    n_threads = thread_count(n_jobs)
    with ThreadPoolExecutor(n_threads) as pool:
        yield Crew(pool, n_threads)


class Counts:
    """Checked blocks, with their margins. Equal matrices give equal blocks, however stored.

    Canonical CSR is viewed; anything else is converted once. `batch` holds a code per row.
    """

    def __init__(self, X: Any, crew: Crew, batch: np.ndarray | None = None) -> None:
        X = _canonical_csr(X)
        entries = max(block_entries(X.shape[1]), X.nnz // _MOST_BLOCKS + 1)
        source = row_blocks(X, entries=entries)
        self.matrix = X
        self.shape = source.shape
        self.crew = crew
        self.batch = np.zeros(X.shape[0], np.intp) if batch is None else batch
        self.blocks: list[Block] = crew.run(source.block, len(source))
        self.rows = [slice(*source.bounds[index : index + 2]) for index in range(len(source))]
        self.map(check_values)
        by_row, by_feature = zip(*self.map(margins), strict=True)
        self.row_totals = np.concatenate(by_row)
        self.feature_totals = np.sum(by_feature, axis=0)

    def map(self, function: Callable[..., Any], *by_row: Any, **shared: Any) -> list[Any]:
        """List ``function(block, *slices, **shared)``, with `by_row` cut like the blocks."""
        return self.crew.run(partial(self._call, function, by_row, shared), len(self.blocks))

    def sum(self, function: Callable[..., Any], *by_row: Any, **shared: Any) -> Any:
        """Add up what `map` would list, holding few results at a time."""
        task = partial(self._call, function, by_row, shared)
        results = map_threads(task, range(len(self.blocks)), self.crew.n_threads)
        return reduce(add_summaries, results)

    def _call(
        self, function: Callable[..., Any], by_row: Any, shared: dict[str, Any], index: int
    ) -> Any:
        slices = [values[self.rows[index]] for values in by_row]
        return function(self.blocks[index], *slices, **shared)


def block_entries(n_features: int) -> int:
    """Return a block size far above that of the profiles, of which each block has its own sums."""
    return max(2**18, 64 * n_features)


def check_values(block: Block) -> None:
    """Require values that the kernels can take."""
    check_counts(block.data)
    if block.data.dtype.kind == "f" and block.data.max(initial=0) > LARGEST_VALUE:
        raise ValueError(
            f"X holds {block.data.max():.3g}, above the limit of {LARGEST_VALUE:.0e}. "
            "Divide X by a constant."
        )


def canonical(block: Block) -> Block:
    """Sort a block's rows and drop stored zeros, so that sums run in one order."""
    if block.is_sorted and block.data.all():
        return block
    return as_block(_tidied(block.to_scipy()))


def margins(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's row totals and its feature totals."""
    by_row, by_feature = np.zeros(block.n_rows), np.zeros(block.n_columns)
    _margins(*block[:3], by_row, by_feature)
    return by_row, by_feature


def entry_rows(block: Block) -> np.ndarray:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(block.n_rows), np.diff(block.indptr))


def sum_by_batch(values: np.ndarray, batch: np.ndarray, n_batches: int) -> np.ndarray:
    """Add up the rows of `values` within each batch, in float64."""
    n_rows = len(batch)
    members = sparse.csc_array((np.ones(n_rows), batch, np.arange(n_rows + 1)), (n_batches, n_rows))
    return members @ values


def _canonical_csr(X: Any) -> Any:
    source = row_blocks(X, n_jobs=1)
    if not sparse.issparse(X):
        return sparse.vstack(list(source.map(Block.to_scipy)), format="csr")
    X = source.matrix
    is_tidy = all(source.map(lambda block: block.is_sorted and block.data.all()))
    return X if is_tidy and X.has_canonical_format else _tidied(X)


def _tidied(X: Any) -> Any:
    X = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


@kernel
def _margins(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    by_row: np.ndarray,
    by_feature: np.ndarray,
) -> None:
    for row in range(len(by_row)):
        row_total = 0.0
        for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            row_total += data[entry]
            by_feature[np.uintp(indices[entry])] += data[entry]
        by_row[row] = row_total
