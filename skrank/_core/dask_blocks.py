"""The chunks of a Dask array as row blocks, run on the active scheduler."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import dask
import numpy as np
from dask.base import get_scheduler
from scipy import sparse
from tqdm.dask import TqdmCallback

from skrank._core.block import Block, as_block, stored_block
from skrank._core.row_blocks import RowBlocks, add_summaries

_FAN_IN = 4


class DaskBlocks(RowBlocks):
    """Functions travel to the chunks, and only their results come back."""

    def __init__(self, X: Any, n_jobs: int | None, verbose: bool) -> None:
        super().__init__(X, np.cumsum([0, *X.chunks[0]]), n_jobs, verbose)
        self._chunks = X.to_delayed().ravel()

    def block(self, index: int) -> Block:
        return _chunk_block(self._chunks[index].compute())

    def map(self, function: Callable[..., Any], *by_row: Any, **shared: Any) -> Iterator[Any]:
        return iter(compute(self._tasks(function, by_row, shared), self.verbose))

    def sum(self, function: Callable[..., Any], *by_row: Any, **shared: Any) -> Any:
        total = merge_in_tree(self._tasks(function, by_row, shared), add_summaries, _FAN_IN)
        return compute([total], self.verbose)[0]

    def fold(
        self, function: Callable[..., Any], start: Callable[[], Any], *by_row: Any, **shared: Any
    ) -> Any:
        return self.sum(_fold_once, *by_row, add=function, start=start, options=shared)

    def _read_rows(self, start: int, stop: int) -> Block:
        return _chunk_block(self.matrix[start:stop].compute())

    def _tasks(
        self, function: Callable[..., Any], by_row: tuple[Any, ...], shared: dict[str, Any]
    ) -> list[Any]:
        call = dask.delayed(_Call(function, shared), traverse=False)  # One copy for all chunks.
        return [
            dask.delayed(_run)(call, chunk, *map(_Packed, self._slices(index, by_row)))
            for index, chunk in enumerate(self._chunks)
        ]


def merge_in_tree(tasks: list[Any], merge: Callable[[Any, Any], Any], fan_in: int) -> Any:
    """Return one task that merges the results of `tasks` on the workers, in a fixed order."""
    while len(tasks) > 1:
        tasks = [
            dask.delayed(_merge_all)(merge, *tasks[start : start + fan_in])
            for start in range(0, len(tasks), fan_in)
        ]
    return tasks[0]


def compute(tasks: list[Any], verbose: bool) -> list[Any]:
    """Run `tasks` on the active scheduler."""
    if not verbose:
        return list(dask.compute(*tasks))
    client: Any = getattr(get_scheduler(collections=tasks), "__self__", None)
    if not hasattr(client, "gather"):
        with TqdmCallback(desc="Reading rows"):
            return list(dask.compute(*tasks))
    from distributed import progress

    futures = client.compute(tasks)
    try:
        progress(futures, notebook=False)
        return client.gather(futures)
    finally:
        client.cancel(futures)  # Frees the cluster, after Ctrl-C too.


def _chunk_block(chunk: Any) -> Block:
    if not sparse.issparse(chunk):
        return as_block(chunk)
    rows = chunk.tocsr()
    return stored_block(rows.data, rows.indices, rows.indptr, rows.shape[1])


class _Call:
    """A function with its shared arguments, which Dask must not look into."""

    def __init__(self, function: Callable[..., Any], shared: dict[str, Any]) -> None:
        self.function = function
        self.shared = shared


class _Packed:
    """A chunk's labels, which pickle in the fewest bytes, since they travel in the task graph."""

    def __init__(self, values: Any) -> None:
        self.values = np.asarray(values)
        self.dtype = self.values.dtype
        if self.dtype.kind == "i" and self.values.min(initial=0) >= 0:
            self.values = self.values.astype(np.min_scalar_type(self.values.max(initial=0)))


def _run(call: _Call, chunk: Any, *packed: _Packed) -> Any:
    slices = (each.values.astype(each.dtype) for each in packed)
    return call.function(_chunk_block(chunk), *slices, **call.shared)


def _fold_once(
    block: Block, *slices: Any, add: Callable[..., Any], start: Callable[[], Any], options: Any
) -> Any:
    total = start()
    add(block, total, *slices, **options)
    return total


def _merge_all(merge: Callable[[Any, Any], Any], *summaries: Any) -> Any:
    return reduce(merge, summaries)
