"""How every kernel is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first call, without the GIL, and cache it on disk.

    Use as ``@kernel`` or ``@kernel(fastmath=True)``. Division follows NumPy: it never raises.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return njit(**options)(function)


def frozen(array: Any, dtype: Any = None) -> np.ndarray:
    """Return a contiguous read-only view, so that one compilation serves writable input too."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view
