"""Match the components of several fits, and take their medians."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from skrank.decomposition._kernels.sparse import TINY

_OUTLIER = 0.7  # A match that is less similar than this is another component.
_ROUNDS = 3
_ROUNDING = 1e-4


class Pool:
    """The components of `fits`, of shape (n_fits, n_components, n_features), with unit sums.

    Similarity is the cosine of two components' departures from the features' `frequencies`, in
    units of their `spreads`.
    """

    def __init__(self, fits: np.ndarray, frequencies: np.ndarray, spreads: np.ndarray) -> None:
        self._fits, self._frequencies, self._units = fits, frequencies, spreads.min() / spreads
        self._points = np.concatenate([self._directions(fit) for fit in fits])

    def medians(self, n_kept: int) -> np.ndarray:
        """Return the components that recur in the first `n_kept` fits, without their outliers."""
        _, k, n_features = self._fits.shape
        points = self._points[: n_kept * k]
        medians = self._fits.reshape(-1, n_features)[_exemplars(points @ points.T, k)].astype(float)
        for _ in range(_ROUNDS):
            matches, similarities = self._match(medians)
            for index, own in enumerate(similarities[:n_kept].T):
                kept = np.flatnonzero(own >= min(_OUTLIER, own.max()))
                median = np.median(self._fits[kept, matches[kept, index]], axis=0)
                medians[index] = median / max(median.sum(), TINY)
        return medians

    def stability(self, components: np.ndarray) -> np.ndarray:
        """Return each component's mean similarity to its match in every fit."""
        return np.clip(self._match(components)[1], 0, 1).mean(axis=0, dtype=float)

    def _match(self, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pair `components` with those of each fit; return the partners and their similarities."""
        k = len(components)
        tables = (self._directions(components) @ self._points.T).reshape(k, -1, k).swapaxes(0, 1)
        matches = np.array([linear_sum_assignment(table, maximize=True)[1] for table in tables])
        return matches, np.take_along_axis(tables, matches[..., None], axis=2)[..., 0]

    def _directions(self, components: np.ndarray) -> np.ndarray:
        departures = (components - self._frequencies) * self._units
        norms = np.linalg.norm(departures, axis=1, keepdims=True)
        # A component that is the mean, as a single one is, has no direction but its own.
        is_mean = norms <= _ROUNDING * np.linalg.norm(self._frequencies * self._units)
        level = 1 / np.sqrt(components.shape[1])
        return np.where(is_mean, level, departures / np.maximum(norms, TINY)).astype(np.float32)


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
