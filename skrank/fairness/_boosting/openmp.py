"""XGBoost's threads. In a forked process, GNU OpenMP hangs on more than one."""

import os
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

from skrank._core.threads import thread_count

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_THREADED_VALUES = 20_000  # Below this, threads cost more than they save.
_importing_process = os.getpid()


def xgboost_threads(n_jobs: int | None, n_values: int = _THREADED_VALUES) -> int:
    """Resolve `n_jobs` for a booster that works on so many values."""
    n_threads = thread_count(n_jobs)
    return n_threads if n_values >= _THREADED_VALUES and os.getpid() == _importing_process else 1


def fork_safe(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """After a fork, hold OpenMP to one thread during each call, and only then.

    Parts of XGBoost ignore the count that they are given. The limit binds the calling thread alone.
    """

    @wraps(function)
    def limited(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        if os.getpid() == _importing_process:
            return function(*arguments, **options)
        with _openmp().limit(limits=1):
            return function(*arguments, **options)

    return limited


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
