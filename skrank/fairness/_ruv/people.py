"""Distinct rows, and how many people each stands for.

Evidence and rarity are counted in people. A weight must act as repeating a row, yet a survey
weight of 1,000 is no more evidence than one of 1. Both hold if equal rows are merged first, and
the table itself says whether different people can be expected to share a row.
"""

from dataclasses import dataclass

import numpy as np

MIN_PEOPLE = 5  # Nothing is stored about fewer.


@dataclass(frozen=True, eq=False)
class People:
    """Each row's group, subgroup, weight, and how many people share that weight equally."""

    groups: np.ndarray
    subgroups: np.ndarray
    weights: np.ndarray
    counts: np.ndarray

    @property
    def squares(self) -> np.ndarray:
        """The sum of each row's people's squared weights, which gives the variance of a total."""
        return self.weights**2 / self.counts

    def tables(
        self, levels: np.ndarray, n_levels: int, partitions: list[np.ndarray], squares: bool = False
    ) -> list[np.ndarray]:
        """For each partition of the groups, the weights or their squares by part and level."""
        terms = self.squares if squares else self.weights
        cells = (parts[self.groups] * n_levels + levels for parts in partitions)
        return [
            np.bincount(each, terms, (parts.max() + 1) * n_levels).reshape(-1, n_levels)
            for each, parts in zip(cells, partitions, strict=True)
        ]

    def __getitem__(self, rows: np.ndarray | slice) -> "People":
        return People(
            self.groups[rows], self.subgroups[rows], self.weights[rows], self.counts[rows]
        )


def count_people(patterns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the people behind each distinct row, given a hash of its features alone.

    Where the features take few values, most patterns recur in several groups and subgroups, and
    weights are counts. Where most occur in just one, each of those is one person.
    """
    _, inverse, sizes = np.unique(patterns, return_inverse=True, return_counts=True)
    is_alone = sizes[inverse] == 1
    lightest = min(1.0, weights.min())
    sparsity = np.clip(2 * (is_alone.sum() - 20) / len(weights), 0, 1)
    if not sparsity:
        return weights / lightest
    unit = lightest * (weights[is_alone].mean() / lightest) ** sparsity
    counts = np.maximum(weights / unit, 1)
    return np.where(is_alone, counts ** (1 - sparsity), counts)


def subgroup_weights(groups: np.ndarray, subgroups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Reweigh the rows so that every group keeps its share, and has the same mix of subgroups.

    A subgroup fades out as it comes to hold just one group, since it then says nothing of how
    groups differ. The weights add up to 1.
    """
    n_groups = groups.max() + 1
    cells, cell = np.unique(subgroups.astype(np.int64) * n_groups + groups, return_inverse=True)
    owner, totals = cells // n_groups, np.bincount(groups, weights) / weights.sum()
    share = np.bincount(cell, weights) / np.bincount(subgroups, weights)[owner]
    mixedness = (1 - np.bincount(owner, share**2)[owner]) / max(1 - totals @ totals, 1e-12)
    balanced = weights * ((4 * mixedness).clip(1e-9, 1) / share)[cell]
    return balanced * totals[groups] / np.bincount(groups, balanced)[groups]
