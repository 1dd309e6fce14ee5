"""Run kernels on a pool of threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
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


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, holding few results at a time.

    The pool lives for one call, which makes it safe to fork and to nest.
    """
    n_threads = min(thread_count(n_jobs), len(items))
    if n_threads <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(n_threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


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
