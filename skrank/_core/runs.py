"""Cut a range of rows or columns into runs."""

from itertools import pairwise

import numpy as np


def equal_runs(n_items: int, largest: int | None) -> list[slice]:
    """Cut ``range(n_items)`` into the fewest equal runs of at most `largest` items."""
    n_runs = 1 if largest is None else max(1, -(-n_items // max(largest, 1)))
    return [slice(*ends) for ends in pairwise(n_items * i // n_runs for i in range(n_runs + 1))]


def sized_runs(starts: np.ndarray, size: int, multiple: int = 1) -> list[slice]:
    """Cut items, of which item i spans ``starts[i]:starts[i + 1]``, into runs of about `size`.

    Unless one run holds all, their number aims at a `multiple`.
    """
    n_items, total = len(starts) - 1, int(starts[-1])
    if total <= size:
        return [slice(0, n_items)]
    n_runs = multiple * -(-total // (multiple * max(size, 1)))
    cuts = np.searchsorted(starts, np.arange(1, n_runs) / n_runs * total)
    return [slice(*ends) for ends in pairwise(np.union1d(cuts, [0, n_items]).tolist())]
