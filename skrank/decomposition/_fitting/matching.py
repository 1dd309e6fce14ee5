"""Match the components of several fits, and take their medians."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from skrank.decomposition._kernels.sparse import TINY

_OUTLIER = 0.7  # A match that is less similar than this is another component.
_ROUNDS = 3


class Consensus(NamedTuple):
    profiles: np.ndarray  # (n_features, n_components), with unit sums.
    stability: np.ndarray  # Each one's mean similarity to its match in every fit.


def consensus(
    fits: np.ndarray, n_kept: int, frequencies: np.ndarray, spreads: np.ndarray
) -> Consensus:
    """Combine `fits`, of shape (n_fits, n_components, n_features), whose rows sum to one.

    Only the first `n_kept` enter the medians. Similarity is the cosine of two components'
    departures from the features' `frequencies`, in units of their `spreads`.
    """

    def directions(components: np.ndarray) -> np.ndarray:
        departures = ((components - frequencies) * (spreads.min() / spreads)).astype(np.float32)
        return departures / np.maximum(np.linalg.norm(departures, axis=-1, keepdims=True), TINY)

    n_fits, k, n_features = fits.shape
    points = directions(fits).reshape(-1, n_features)
    pool = points[: n_kept * k]
    medians = fits.reshape(-1, n_features)[_exemplars(pool @ pool.T, k)].astype(float)
    for round_ in range(_ROUNDS + 1):
        similarities = (directions(medians) @ points.T).reshape(k, n_fits, k).transpose(1, 0, 2)
        matches = np.array([linear_sum_assignment(each, maximize=True)[1] for each in similarities])
        matched = np.take_along_axis(similarities, matches[..., None], axis=2)[..., 0]
        for index in range(k if round_ < _ROUNDS else 0):
            own = matched[:n_kept, index]
            kept = np.flatnonzero(own >= min(_OUTLIER, own.max()))
            median = np.median(fits[kept, matches[kept, index]], axis=0)
            medians[index] = median / max(median.sum(), TINY)
    return Consensus(medians.T, np.clip(matched, 0, 1).mean(axis=0, dtype=float))


def _exemplars(similarities: np.ndarray, k: int) -> list[int]:
    """Choose k points so that as many as possible have a close one: greedily, then by swaps."""
    closeness = np.maximum(similarities, 0) ** 2
    chosen: list[int] = []
    for step in range(3 * k):
        others = chosen[1:] if step >= k else chosen
        covered = closeness[others].max(axis=0, initial=0)
        gains = np.maximum(closeness, covered).sum(axis=1)
        gains[others] = -np.inf
        chosen = [*others, int(gains.argmax())]
    return chosen
