"""What a panel is chosen from, and how good any choice is.

Each candidate column is a run of standardised *terms*. If a panel puts two classes a Mahalanobis
distance d apart, least squares on it leaves 1 / (1 + d²/4) of their difference unexplained. A
panel's error is the mean of that over pairs of classes, so pairs that are already apart stop
counting. For continuous targets it is the mean of 1 − R².
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_PAIRS = 2**11


@dataclass(frozen=True)
class Problem:
    """Summaries of the candidates. Candidate i has the terms ``starts[i]:starts[i + 1]``."""

    candidates: np.ndarray  # Positions in X.
    starts: np.ndarray
    has_line: np.ndarray  # Whether a candidate's first term is its ranks, and the rest bend them.
    covariance: np.ndarray  # Of the terms within classes, or else `is_total`. It includes a ridge.
    means: np.ndarray  # classes × terms. For continuous targets, the correlations with them.
    members: np.ndarray  # 2 × pairs: the classes of each. A continuous target is its own pair.
    weights: np.ndarray  # Of the pairs, adding up to 1.
    class_rows: np.ndarray  # How many equally weighted rows each class's means are worth.
    is_total: bool
    scatter: np.ndarray | None = None  # classes × terms: own variance over the pooled one.

    @property
    def contrasts(self) -> np.ndarray:
        """Pairs × terms, in a new array."""
        first, second = self.members
        if np.array_equal(first, second):
            return np.array(self.means, np.float64, order="C")
        return np.ascontiguousarray(self.gaps(first, second, slice(None)), np.float64) / 2

    def gaps(self, first: Any, second: Any, terms: Any) -> np.ndarray:
        """Return differences of classes' means, each in the units of its own pair's scatter."""
        gaps = self.means[first][:, terms] - self.means[second][:, terms]
        if self.scatter is None:
            return gaps
        return gaps / np.sqrt((self.scatter[first][:, terms] + self.scatter[second][:, terms]) / 2)

    def terms_of(self, chosen: np.ndarray) -> np.ndarray:
        """Return the terms of some candidates, in their order."""
        sizes = np.diff(self.starts)[chosen]
        return np.arange(sizes.sum()) + (self.starts[chosen] - np.cumsum(sizes) + sizes).repeat(
            sizes
        )


def class_pairs(means: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all pairs or, if that is many, each class with its nearest; and their weights.

    A pair counts by the square root of its classes' shares, so rare classes count, but less.
    """
    n_classes = len(means)
    if n_classes * (n_classes - 1) // 2 <= MAX_PAIRS:
        members = np.array(np.nonzero(np.tri(n_classes, k=-1, dtype=bool)))
    else:
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=max(2, MAX_PAIRS // n_classes), algorithm="brute")
        nearest = search.fit(means).kneighbors(return_distance=False)
        pairs = np.stack(np.broadcast_arrays(np.arange(n_classes)[:, None], nearest))
        members = np.unique(np.sort(pairs.reshape(2, -1), axis=0), axis=1)
    weights = np.sqrt(shares[members].prod(axis=0))
    return members, weights / weights.sum()


def target_pairs(importance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what `class_pairs` does, for continuous targets."""
    return np.tile(np.arange(len(importance)), (2, 1)), importance / importance.sum()


def effective_rows(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return how many equally weighted rows would give each group's mean its precision."""
    return np.bincount(groups, weights) ** 2 / np.maximum(np.bincount(groups, weights**2), 1e-300)
