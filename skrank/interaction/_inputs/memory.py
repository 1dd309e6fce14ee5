"""Refuse a request that this machine's memory could not hold."""

import os
from contextlib import suppress
from pathlib import Path

_WHERE_UNKNOWN = 64 * 2**30


def check_fits(n_bytes: float, what: str, remedy: str) -> None:
    """Raise if `what` needs more memory than the machine or its container has."""
    if n_bytes > (limit := _memory()):
        raise ValueError(
            f"{what} would not fit in memory: it needs about {n_bytes / 2**30:,.1f} GiB, and there "
            f"are {limit / 2**30:,.1f}. {remedy}"
        )


def _memory() -> int:
    limits = []
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits, default=_WHERE_UNKNOWN)
