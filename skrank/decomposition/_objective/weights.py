"""How much each feature counts in the loss."""

from typing import Any

import numpy as np

from skrank.decomposition._kernels.entries import feature_moments
from skrank.decomposition._kernels.sparse import TINY
from skrank.decomposition._objective.counts import Counts

SCHEMES = ("balanced", "std")
_LEAST_VARIANCE = 0.002  # Times that of a Poisson feature of the average mean.


def feature_spreads(counts: Counts) -> np.ndarray:
    """Return standard deviations, raised a little so that a few counts cannot make one tiny."""
    means, squares = (
        sums / counts.shape[0] for sums in (counts.feature_totals, counts.sum(feature_moments)[1])
    )
    floor = _LEAST_VARIANCE * means.mean() * counts.feature_totals.sum() / max(counts.matrix.nnz, 1)
    return np.sqrt(np.maximum(squares - means**2, 0) + (floor or 1.0))


def feature_weights(counts: Counts, choice: Any) -> np.ndarray | None:
    """Resolve None, an array, or one of `SCHEMES`, whose weights keep the total count."""
    if not isinstance(choice, str):
        return choice
    totals = counts.feature_totals
    if not totals.any():
        return np.ones(len(totals))
    weights = 1 / (feature_spreads(counts) if choice == "std" else np.sqrt(totals + totals.mean()))
    return weights * (totals.sum() / max(weights @ totals, TINY))
