"""The differences that the subgroups explain, where weights cannot take them out.

A group that lacks some subgroups cannot be reweighed to the common mix. What that does to its
shares is found by regression within subgroups, as in `effects`, and is then left in place.
"""

import numpy as np
from scipy import sparse

from skrank.fairness._ruv.people import People


class Confounding:
    """A regression on the parts of every partition, prepared once for all variables."""

    def __init__(self, people: People, partitions: list[np.ndarray]) -> None:
        self._starts = np.cumsum([0, *(parts.max() + 1 for parts in partitions)])
        terms = np.column_stack(partitions) + self._starts[:-1]
        self._terms = sparse.csr_array(
            (np.ones(terms.size), terms.ravel(), np.arange(len(terms) + 1) * len(partitions)),
            (len(terms), self._starts[-1]),
        ).T
        self._n_subgroups = people.subgroups.max() + 1
        cells = _table(people.groups, len(terms), people.subgroups, self._n_subgroups, people)
        by_subgroup, sizes = self._terms @ cells, cells.sum(axis=1)
        self._mixes = by_subgroup @ sparse.diags_array(1 / (cells.sum(axis=0) + 1e-300))
        gram = (self._terms @ sparse.diags_array(sizes) @ self._terms.T).toarray()
        overall = gram - np.outer(gram.diagonal(), gram.diagonal()) / sizes.sum()
        within = gram - (self._mixes @ by_subgroup.T).toarray()
        self._direct = None
        if not np.allclose(within, overall, 0, 1e-9):
            self._direct = overall @ np.linalg.pinv(within, 1e-9, hermitian=True)

    def explained(self, levels: np.ndarray, n_levels: int, people: People) -> list[np.ndarray]:
        """For each partition, the weights by part and level, were there no effect of the group."""
        if self._direct is None:
            pooled = np.bincount(levels, people.weights, n_levels) / people.weights.sum()
            sizes = self._terms @ np.bincount(people.groups, people.weights, self._terms.shape[1])
            return np.split(np.outer(sizes, pooled), self._starts[1:-1])
        seen = self._terms @ _table(people.groups, self._terms.shape[1], levels, n_levels, people)
        expected = self._mixes @ _table(
            people.subgroups, self._n_subgroups, levels, n_levels, people
        )
        return np.split(seen.toarray() - self._direct @ (seen - expected), self._starts[1:-1])


def _table(
    rows: np.ndarray, n_rows: int, columns: np.ndarray, n_columns: int, people: People
) -> sparse.csr_array:
    return sparse.csr_array((people.weights, (rows, columns)), (n_rows, n_columns))
