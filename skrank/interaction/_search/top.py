"""The best pairs so far, in memory that does not grow with the pairs tried."""

from typing import Any, NamedTuple

import numpy as np


class Hits(NamedTuple):
    """Pairs of packed columns. `surprise` is -ln p, and `tables` is (pairs, classes, slots²)."""

    first: np.ndarray
    second: np.ndarray
    df: np.ndarray
    statistic: np.ndarray
    surprise: np.ndarray
    tables: np.ndarray

    def take(self, which: Any) -> "Hits":
        return Hits(*(field[which] for field in self))

    def best(self, n_pairs: int, merit: np.ndarray) -> np.ndarray:
        """Return the places of the pairs with most `merit`, in order. Earlier columns win ties."""
        return np.lexsort((self.second, self.first, -merit))[:n_pairs]


def empty_hits(size: int, table_shape: tuple[int, ...]) -> Hits:
    whole = [np.empty(size, np.int32) for _ in range(3)]
    tables = np.empty((size, *table_shape), np.int32)
    return Hits(whole[0], whole[1], whole[2], np.empty(size), np.empty(size), tables)


class TopList:
    """Collects hits. No pair whose surprise is below `floor` can be among the best `size`."""

    def __init__(self, size: int, floor: float = 0.0) -> None:
        self.size, self.floor = size, floor
        self._parts: list[Hits] = []
        self._count = 0

    def add(self, hits: Hits) -> None:
        self._parts.append(hits)
        self._count += len(hits.first)
        if self._count > 1.5 * self.size:
            self.pooled()

    def pooled(self) -> Hits:
        """Drop all but the best hits, and return those in no order."""
        hits = Hits(*map(np.concatenate, zip(*self._parts, strict=True)))
        self._parts.clear()
        if len(hits.first) > self.size:
            self.floor = float(np.partition(hits.surprise, -self.size)[-self.size])
            is_kept = hits.surprise > self.floor
            tied = np.flatnonzero(hits.surprise == self.floor)
            winners = hits.take(tied).best(self.size - is_kept.sum(), hits.surprise[tied])
            is_kept[tied[winners]] = True
            hits = hits.take(is_kept)
        self._parts, self._count = [hits], len(hits.first)
        return hits
