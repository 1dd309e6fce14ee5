"""Ranks with ties and gaps, and the logarithms that aggregation averages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

METHODS = ("spearman", "rank_product")


@dataclass(frozen=True)
class Ranking:
    """The items that one list ranks, best first, as distinct codes with their midranks."""

    codes: np.ndarray
    ranks: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def from_values(cls, values: np.ndarray) -> "Ranking":
        """Rank the positions of `values`: smaller is better, and NaN is unranked."""
        codes = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        return cls(codes, ranks_of_runs(run_lengths(values[codes])))

    def over(self, n_items: int) -> np.ndarray:
        """Return every item's rank, with the unranked ones tied at the bottom."""
        ranks = np.full(n_items, bottom_rank(len(self), n_items))
        ranks[self.codes] = self.ranks
        return ranks


def bottom_rank(n_ranked: Any, n_items: Any) -> Any:
    """Return the average of the ranks that a list leaves unused."""
    return (n_ranked + 1 + n_items) / 2


def run_lengths(*keys: np.ndarray) -> np.ndarray:
    """Return the lengths of the runs over which none of the `keys` changes."""
    is_edge = np.zeros(len(keys[0]) + 1, dtype=bool)
    is_edge[[0, -1]] = True
    for key in keys:
        is_edge[1:-1] |= key[1:] != key[:-1]
    edges = np.flatnonzero(is_edge)
    return edges[1:] - edges[:-1]


def ranks_of_runs(tie_sizes: np.ndarray) -> np.ndarray:
    """Return the rank of each item of consecutive tied groups, counting from 1."""
    return np.repeat(np.cumsum(tie_sizes) - (tie_sizes - 1) / 2, tie_sizes)


def merit(ranks: Any, n_items: Any, method: str) -> Any:
    """Return log 2(1 - r) or -log 2r, for r = rank / (n_items + 1). Larger is better.

    The factor 2 makes the middle rank exactly 0, so a list that ties everything adds nothing.
    """
    middle = (n_items + 1) / 2
    return np.log((n_items + 1 - ranks) / middle if method == "spearman" else middle / ranks)


def merit_to_score(mean_merit: np.ndarray, method: str) -> np.ndarray:
    """Return the geometric mean of 1 - r, or one minus the geometric mean of r."""
    return np.exp(mean_merit) / 2 if method == "spearman" else 1 - np.exp(-mean_merit) / 2


def total_merit(
    rankings: Sequence[Ranking], n_listed: int, n_items: int, method: str
) -> np.ndarray:
    """Sum the merits of the first `n_listed` codes, in time linear in the lists' lengths."""
    totals, baseline = np.zeros(n_listed), 0.0
    for ranking in rankings:
        is_partial = len(ranking) < n_listed
        bottom = merit(bottom_rank(len(ranking), n_items), n_items, method) if is_partial else 0
        np.add.at(totals, ranking.codes, merit(ranking.ranks, n_items, method) - bottom)
        baseline += bottom
    return totals + baseline


def merge_close(totals: np.ndarray) -> np.ndarray:
    """Make totals equal that differ only by the order in which their terms were added."""
    order = np.argsort(totals)
    rising = totals[order]
    tolerance = 1e-14 * max(1, -rising[0], rising[-1])
    is_first = np.diff(rising, prepend=-np.inf) > tolerance
    merged = np.empty_like(totals)
    merged[order] = rising[is_first][np.cumsum(is_first) - 1]
    return merged
