"""Sort rows within their groups."""

import numpy as np


def sort_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the order of the rows by their group's code, then by rising value."""
    order = np.argsort(values)
    # NumPy sorts narrow integers by radix, several times faster than lexsort.
    narrow = groups.astype(np.min_scalar_type(groups.max(initial=0)))
    return order[np.argsort(narrow[order], kind="stable")]
