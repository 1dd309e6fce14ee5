"""Cut all pairs into blocks, and scan those on threads or on Dask's workers.

A block is told the floor of the list at the time. That only spares it work, so the order in which
blocks finish changes nothing.
"""

import sys
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from typing import Any

from skrank._core.extras import import_extra
from skrank._core.progress import progress
from skrank._core.runs import equal_runs
from skrank._core.threads import map_threads
from skrank.interaction._counting.bits import TILE
from skrank.interaction._search.scan import Block, Problem, scan_block
from skrank.interaction._search.top import Hits, TopList

_LISTED_ROWS = 2**22  # In a block's lists. With the next, this keeps Ctrl-C within about a second.
_TILES_PER_BLOCK = 96
_WORTH_SENDING = 16  # Blocks.


def best_pairs(problem: Problem, n_jobs: int | None, backend: str, verbose: bool) -> Hits:
    """Return the best pairs of all, in order."""
    blocks, top = _blocks(problem), TopList(problem.n_kept)
    client = _client(backend, len(blocks))
    results: Any
    if client is None:
        results = map_threads(lambda block: scan_block(problem, block, top.floor), blocks, n_jobs)
    else:
        results = _on_workers(client, problem, blocks, top)
    with closing(results):
        for hits in progress(results, "Blocks of pairs", verbose, len(blocks)):
            top.add(hits)
    hits = top.pooled()
    return hits.take(hits.best(problem.n_kept, hits.surprise))


def _blocks(problem: Problem) -> list[Block]:
    n_tiles, n_anchors = len(problem.planes.bits), problem.allowed.n_anchors
    blocks = []
    for tile, start in enumerate(range(0, n_anchors, TILE)):
        own, later = range(start, min(start + TILE, n_anchors)), range(tile, n_tiles)
        for columns in equal_runs(len(own), _LISTED_ROWS // len(problem.sets.rows)):
            runs = equal_runs(len(later), _TILES_PER_BLOCK)
            blocks += [Block(own[columns], later[tiles]) for tiles in runs]
    return blocks


def _client(backend: str, n_blocks: int) -> Any:
    if backend == "dask":
        try:
            return import_extra("distributed", "dask").default_client()
        except ValueError:
            raise ValueError(
                'backend="dask" needs a running client. Start one with distributed.Client().'
            ) from None
    distributed = sys.modules.get("distributed")
    if backend == "threads" or distributed is None or n_blocks < _WORTH_SENDING:
        return None
    if hasattr(distributed.worker.thread_state, "execution_state"):
        return None  # A task that waits for tasks could wait for ever.
    try:
        client = distributed.default_client()
    except ValueError:
        return None
    return client if not client.asynchronous and client.nthreads() else None


def _on_workers(
    client: Any, problem: Problem, blocks: list[Block], top: TopList
) -> Generator[Hits, None, None]:
    shared = client.scatter([_Parcel(problem)], broadcast=True, hash=False)[0]
    waiting, running = iter(blocks), set()
    done = import_extra("distributed", "dask").as_completed()

    def submit(n_blocks: int) -> None:
        for block in islice(waiting, n_blocks):
            future = client.submit(_Parcel.scan, shared, *block, top.floor, pure=False)
            running.add(future)
            done.add(future)

    try:
        submit(3 * max(sum(client.nthreads().values()), 1))
        for future in done:
            running.remove(future)
            yield future.result()
            submit(1)
    finally:
        client.cancel([*running, shared])  # Frees the cluster, after Ctrl-C too.


class _Parcel:
    """Holds the problem, which as a tuple Dask would take apart."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def scan(self, columns: range, tiles: range, floor: float) -> Hits:
        return scan_block(self.problem, Block(columns, tiles), floor)
