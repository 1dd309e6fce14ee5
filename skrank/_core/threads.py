"""Run kernels on a pool of threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from threading import Lock
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = cache(cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every available core, and -2 is all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    # joblib sets this variable in its workers to their share of the cores.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    available = min(_cores(), int(limit)) if limit.isdigit() else _cores()
    return max(1, available + 1 + (n_jobs or -1))


class Threads:
    """A pool whose threads start when first needed, and end once nothing refers to it.

    Keep one for many short passes, each of which can take less time than starting a thread.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.count = thread_count(n_jobs)
        self._pool = ThreadPoolExecutor(max(self.count - 1, 1))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield ``function(item)`` in order, holding few results at a time.

        The calling thread works too, in place of waiting, so nested calls cannot deadlock.
        """
        if min(self.count, len(items)) <= 1:
            yield from map(function, items)
            return
        futures: dict[int, Future[Result]] = {}
        own: dict[int, Result] = {}
        try:
            for index in range(len(items)):
                first_new = index + len(futures) + len(own)
                for ahead in range(first_new, min(index + 3 * self.count, len(items))):
                    futures[ahead] = self._pool.submit(function, items[ahead])
                for other in list(futures):
                    if index in own or futures[index].done():
                        break
                    if futures[other].cancel():
                        del futures[other]
                        own[other] = function(items[other])
                yield own.pop(index) if index in own else futures.pop(index).result()
        finally:
            wait([future for future in futures.values() if not future.cancel()])


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Run `Threads.map` on a pool of its own."""
    return Threads(n_jobs).map(function, items)


class _SerialBlas:
    """Counts its users, because the limit is process-wide and fits may overlap."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._controller: Any = None
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.restore_original_limits()


# ``with serial_blas():`` keeps BLAS on one thread, so `n_jobs` alone decides how many run.
serial_blas = _SerialBlas()
