"""How every kernel is compiled."""

import re
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numba import config, njit

_TILE = 128
_ROOT = Path(__file__).parents[2]
_IMPORTS = re.compile(rb"^from (skrank[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first call, without the GIL, and cache it on disk.

    Use as ``@kernel`` or ``@kernel(fastmath=True)``. Division follows NumPy: it never raises.
    """
    if function is None:
        return partial(kernel, **options)
    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _refuse_to_interpret
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    try:
        compiled = njit(cache=True, **options)(function)
        # numba has no public way to say what else a cache depends on. If its private one goes,
        # kernels are compiled in every process, which is slow but never stale.
        index = compiled._cache._cache_file
        index._source_stamp = index._source_stamp, _fingerprint(function.__module__)
    except (RuntimeError, AttributeError):  # RuntimeError: no folder is writable.
        return njit(**options)(function)
    return compiled


def frozen(array: Any, dtype: Any = None) -> np.ndarray:
    """Return a contiguous read-only view, so that one compilation serves writable input too."""
    if isinstance(array, np.ndarray) and array.ndim == 2 and array.strides[0] < array.strides[1]:
        array = _by_rows(array, dtype)
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


def _by_rows(array: np.ndarray, dtype: Any) -> np.ndarray:
    """Copy a few columns at a time. NumPy goes row by row, and misses the cache at each value."""
    if array.flags.c_contiguous:
        return array
    rows = np.empty(array.shape, array.dtype if dtype is None else dtype)
    for start in range(0, array.shape[1], _TILE):
        rows[:, start : start + _TILE] = array[:, start : start + _TILE]
    return rows


@cache
def _fingerprint(module: str) -> bytes:
    """Hash a module and all of skrank that it imports, however indirectly.

    Machine code holds the kernels and constants of other files, while numba watches only the
    kernel's own, and pip leaves the cache behind on an upgrade.
    """
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    digest = sha256(source)
    for parent, names in _IMPORTS.findall(source):
        is_package = _ROOT.joinpath(*parent.decode().split(".")).is_dir()
        members = [parent + b"." + name for name in re.findall(rb"\w+", names)]
        for imported in members if is_package else [parent]:
            digest.update(_fingerprint(imported.decode()))
    return digest.digest()


def _refuse_to_interpret(*arguments: Any) -> None:
    raise RuntimeError(
        "NUMBA_DISABLE_JIT is set, but skrank's kernels rely on machine arithmetic and vector "
        "instructions that Python lacks. Unset it and start Python again."
    )
