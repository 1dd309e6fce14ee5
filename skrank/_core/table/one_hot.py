"""Find the dummy columns that together encode one category."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from skrank._core.table.typed import Table

_OVERLAP = 0.15  # Of what independent columns would share: the allowance for typos.
_EVIDENCE, _STRONG_EVIDENCE = 5, 15  # Rows that the members would share if they were independent.
_COMPLETE = 0.97
_MOST_UNRELATED = 64


def one_hot_blocks(
    table: Table, weights: np.ndarray, seeds: Iterable[int] | None = None, any_coding: bool = False
) -> list[np.ndarray]:
    """Return the positions of each block of columns of 0 and 1, or of those with a `seeds` column.

    No two columns of a block are set in one row, and that is no accident. Either they cover the
    rows, or their names or places say that they belong together, as when one level was dropped.
    Pass a sample of a long table. With `any_coding`, a column of any two values is set where it
    has the later one.
    """
    table = _as_zeros_and_ones(table) if any_coding else table
    if seeds is not None and not (seeds := [j for j in seeds if _are_dummies(table, [j]).all()]):
        return []
    search = _Search(table, weights)
    blocks = []
    for seed in search.positions[np.argsort(-search.totals)] if seeds is None else seeds:
        place = int(np.searchsorted(search.positions, seed))
        if search.is_free[place] and len(members := search.block_of(place)) > 1:
            search.is_free[members] = False
            blocks.append(np.sort(search.positions[members]))
    return blocks


def _as_zeros_and_ones(table: Table) -> Table:
    if table.is_sparse:
        return table
    first = table[:64].matrix()
    low, high = np.fmin.reduce(first), np.fmax.reduce(first)
    new = {}
    for position in np.flatnonzero(~((first > low) & (first < high)).any(axis=0)).tolist():
        values = table.column(position)
        found = np.unique(values[~np.isnan(values)])
        if len(found) == 2:
            new[position] = values == found[1]
    kinds = tuple("number" if j in new else kind for j, kind in enumerate(table.schema.kinds))
    return table.replaced(new, replace(table.schema, kinds=kinds))


def _are_dummies(table: Table, positions: list[int] | None = None) -> np.ndarray:
    is_number = np.array(table.schema.kinds) == "number"
    if table.is_sparse and positions is None:
        is_odd = (table.array.data != 1) & (np.abs(table.array.data) > 0)
        n_odd = np.bincount(table.array.indices[is_odd], minlength=table.shape[1])
    else:
        values = table.matrix(positions)
        n_odd = np.count_nonzero((values != 1) & (np.abs(values) > 0), axis=0)
    return is_number[positions or slice(None)] & (n_odd <= table.shape[0] / 500)


class _Search:
    """The dummies of a table, which are counted by their `positions`."""

    def __init__(self, table: Table, weights: np.ndarray) -> None:
        self.positions = np.flatnonzero(_are_dummies(table))
        values = table.array[:, self.positions] if table.is_sparse else table.matrix(self.positions)
        self.ones = sparse.csr_array((values == 1).T)  # Dummies by rows.
        self.weights, self.totals = weights, self.ones @ weights
        self.is_free = np.ones(len(self.positions), dtype=bool)
        names = table.schema.names  # A ColumnTransformer gives unrelated columns one prefix.
        self.names = names and [names[j].rpartition("__")[2] for j in self.positions]

    def block_of(self, seed: int) -> list[int]:
        shared = self.ones[:, self._rows(seed)] @ self.weights[self._rows(seed)]
        expected = self.totals * self.totals[seed] / self.weights.sum()
        is_apart = self.is_free & (shared <= np.maximum(_OVERLAP * expected, 1))
        is_apart[seed] = False
        apart = np.flatnonzero(is_apart)
        options = []
        for stem in self._stems(seed):
            named = [
                place
                for place in apart.tolist()
                if self.names and self.names[place].startswith(stem)
            ]
            options.append((named, 0.0))
        run = self._run(seed, is_apart)
        is_alike = not self.names or len({self.names[j][:3] for j in (seed, *run)}) == 1
        options.append((run, 0.0 if is_alike else _COMPLETE))
        common = apart[np.argsort(-self.totals[apart], kind="stable")][:_MOST_UNRELATED]
        options.append((common[self.totals[common] >= _EVIDENCE].tolist(), _COMPLETE))
        for candidates, least in options:
            # Allowing for typos could let in a near twin of a member, and so keep the member out.
            grown = [self._grow(seed, candidates, overlap) for overlap in (0, _OVERLAP)]
            members, covered, evidence = max(grown, key=lambda each: each[1])
            if len(members) > 1 and covered >= least and (evidence >= _EVIDENCE or covered == 1):
                return members
        members, _, evidence = self._grow(seed, run, 0)  # Such as "black" beside "hispanic".
        return members if evidence >= _STRONG_EVIDENCE else [seed]

    def _stems(self, seed: int) -> list[str]:
        name = self.names[seed] if self.names else ""
        return [name[: found.end()] for found in re.finditer(r"[_=:.\[ ]", name)]

    def _run(self, seed: int, is_apart: np.ndarray) -> list[int]:
        """The neighbouring columns, as far as each is a dummy that is never set with the seed."""
        run = []
        for step in (-1, 1):
            place = seed + step
            while 0 <= place < len(is_apart) and is_apart[place]:
                if self.positions[place] - self.positions[seed] != place - seed:
                    break
                run.append(place)
                place += step
        return run

    def _grow(
        self, seed: int, candidates: list[int], overlap: float
    ) -> tuple[list[int], float, float]:
        """Add candidates, commonest first; also return the share covered, and the evidence."""
        is_covered = np.zeros(len(self.weights), dtype=bool)
        members, covered, evidence, total = [], 0.0, 0.0, self.weights.sum()
        for place in [seed, *sorted(candidates, key=lambda place: -self.totals[place])]:
            rows = self._rows(place)
            shared, expected = self.weights[rows] @ is_covered[rows], self.totals[place] * covered
            if shared <= overlap * expected:
                members.append(place)
                is_covered[rows] = True
                covered += (self.totals[place] - shared) / total
                evidence += expected
        return members, 1.0 if is_covered.all() else covered, evidence

    def _rows(self, place: int) -> np.ndarray:
        return self.ones.indices[self.ones.indptr[place] : self.ones.indptr[place + 1]]
