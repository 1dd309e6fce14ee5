"""Whether a column of numbers is a measurement, and the bins into which one is cut."""

import numpy as np

FEW_VALUES = 20


def has_many_values(counts: np.ndarray) -> bool:
    """Tell whether numbers that occur so often each are continuous, rather than levels.

    They are if the 20 commonest leave out over a hundredth of the rows, and more than one, so a
    stray value decides nothing. In a small table, so are over 10 values that mostly occur once.
    """
    left_out = np.sort(counts)[:-FEW_VALUES].sum()
    if left_out > max(counts.sum() / 100, 1):
        return True
    return bool(np.count_nonzero(counts == 1) > max(FEW_VALUES, counts.sum()) / 2)


def quantile_cuts(values: np.ndarray, n_bins: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the values at which to start about equal bins. No bin is empty, and NaN is left out.

    A value that fills several bins gets one to itself.
    """
    present = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    levels, codes = np.unique(values[present], return_inverse=True)
    below = np.cumsum(np.bincount(codes, None if weights is None else weights[present]))
    # The margin keeps rounding from deciding at an exact share.
    shares = np.arange(1, n_bins) / n_bins + 1e-9
    places, n_cuts = np.unique(np.searchsorted(below, shares * below[-1]), return_counts=True)
    places = np.union1d(places, places[(n_cuts > 1) | (places == 0)] + 1)
    return levels[places[(places > 0) & (places < len(levels))]]
