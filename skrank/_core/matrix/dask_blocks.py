"""The chunks of a Dask array as row blocks, run on the active scheduler."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask.base import get_scheduler
from scipy import sparse
from tqdm.dask import TqdmCallback

from skrank._core.matrix.block import Block, as_block, stored_block
from skrank._core.matrix.row_blocks import RowBlocks, add_summaries
from skrank._core.runs import equal_runs

_FAN_IN = 4


class DaskBlocks(RowBlocks):
    """Functions travel to the chunks, and only their results come back."""

    def __init__(self, X: Any, n_jobs: int | None, verbose: bool, read: Any = None) -> None:
        runs = [slice(*ends) for ends in pairwise(np.cumsum([0, *X.chunks[0]]).tolist())]
        super().__init__(X, runs, n_jobs, verbose, read or _chunk_block)
        self._chunks = X.to_delayed().ravel()

    def block(self, index: int) -> Block:
        return self.read(self._chunks[index].compute())

    def map(self, function: Callable[..., Any], *by_row: Any, **shared: Any) -> Iterator[Any]:
        return iter(_compute(self._tasks(function, by_row, shared), self.verbose))

    def sum(
        self, function: Callable[..., Any], *by_row: Any, merge: Any = None, **shared: Any
    ) -> Any:
        tasks = self._tasks(function, by_row, shared)
        while len(tasks) > 1:  # Merge on the workers, in a fixed order.
            tasks = [
                dask.delayed(_merge_all)(merge or add_summaries, *tasks[run])
                for run in equal_runs(len(tasks), _FAN_IN)
            ]
        return _compute(tasks, self.verbose)[0]

    def accumulate(
        self, function: Callable[..., Any], start: Callable[[], Any], *by_row: Any, **shared: Any
    ) -> Any:
        return self.sum(_accumulate_once, *by_row, add=function, start=start, options=shared)

    def run(
        self, function: Callable[..., Any], items: Sequence[Any], label: str, **shared: Any
    ) -> Iterator[Any]:
        call = dask.delayed(
            partial(_call_on_item, partial(function, **shared), items), traverse=False
        )
        tasks = [dask.delayed(_run)(call, index) for index in range(len(items))]
        return iter(_compute(tasks, self.verbose, label))

    def _read_rows(self, start: int, stop: int) -> Block:
        return self.read(self.matrix[start:stop].compute())

    def _tasks(
        self, function: Callable[..., Any], by_row: tuple[Any, ...], shared: dict[str, Any]
    ) -> list[Any]:
        # A partial is one task that all chunks share, and that Dask does not look into.
        call = dask.delayed(partial(_call, function, self.read, shared), traverse=False)
        return [
            dask.delayed(_run)(call, chunk, *map(_Packed, self._slices(index, by_row)))
            for index, chunk in enumerate(self._chunks)
        ]


def _compute(tasks: list[Any], verbose: bool, label: str = "Reading rows") -> list[Any]:
    """Run `tasks` on the active scheduler."""
    if not verbose:
        return list(dask.compute(*tasks))
    client: Any = getattr(get_scheduler(collections=tasks), "__self__", None)
    if not hasattr(client, "gather"):
        with TqdmCallback(desc=label):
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


class _Packed:
    """A chunk's labels, which pickle in the fewest bytes, since they travel in the task graph."""

    def __init__(self, values: Any) -> None:
        self.values = np.asarray(values)
        self.dtype = self.values.dtype
        if self.dtype.kind == "i" and self.values.min(initial=0) >= 0:
            self.values = self.values.astype(np.min_scalar_type(self.values.max(initial=0)))


def _run(call: Callable[..., Any], *arguments: Any) -> Any:
    return call(*arguments)


def _call(function: Any, read: Any, shared: dict[str, Any], chunk: Any, *packed: _Packed) -> Any:
    return function(read(chunk), *(each.values.astype(each.dtype) for each in packed), **shared)


def _call_on_item(function: Callable[[Any], Any], items: Sequence[Any], index: int) -> Any:
    return function(items[index])


def _accumulate_once(
    block: Block, *slices: Any, add: Callable[..., Any], start: Callable[[], Any], options: Any
) -> Any:
    total = start()
    add(block, total, *slices, **options)
    return total


def _merge_all(merge: Callable[[Any, Any], Any], *summaries: Any) -> Any:
    return reduce(merge, summaries)
