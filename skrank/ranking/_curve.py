"""The agreement of two lists' tops, at every length at once.

An item joins the shared part of two tops at one length and stays there. So every sum that the
Jaccard index and Spearman's correlation need is a running sum over lengths.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skrank.ranking._lists import check_n_items, name_lists, read_lists
from skrank.ranking._ranks import Ranking, run_lengths

_MEASURES = ("jaccard", "spearman", "jaccard_chance", "spearman_chance", "surplus")
_BLOCK = 2**14  # Lengths per step, so that the formulas' temporaries stay in the cache.


def stability_curve(lists: Any, *, n_items: int | None = None) -> pd.DataFrame:
    """Compare the top k items of ranked lists for every k, in linear time per pair of lists.

    Parameters
    ----------
    lists : sequence, mapping or DataFrame
        Two or more lists, as for :func:`aggregate_ranks`, from independent experiments. Tied
        items join a top together, as soon as the first of them would.
    n_items : int, optional
        The size of the set of which the lists are the tops; chance depends on it. By default,
        the number of different items in the lists.

    Returns
    -------
    pandas.DataFrame
        A row for each ``k`` from 1 to the length of the longest list. ``jaccard`` and
        ``spearman`` are the means of :func:`jaccard_index` and :func:`top_k_spearman` over all
        pairs of lists. ``jaccard_std`` and ``spearman_std`` are their standard deviations, and
        ``jaccard_chance`` and ``spearman_chance`` their expectations for random lists.
        ``signal`` is True up to the k at which signal gives way to noise: past it, under half of
        the items that join the lists are shared, once chance is allowed for.

    Examples
    --------
    >>> from skrank.ranking import stability_curve
    >>> curve = stability_curve([list("abcdef"), list("abefcd")], n_items=100)
    >>> curve[["k", "jaccard", "spearman"]].tail(4).round(3)
       k  jaccard  spearman
    2  3    0.500     0.800
    3  4    0.333     0.500
    4  5    0.667     0.543
    5  6    1.000     0.543
    """
    rankings, items = read_lists(name_lists(lists, minimum=2))
    pairs = combinations(range(len(rankings)), 2)
    return mean_curve(
        rankings, dict.fromkeys(pairs, check_n_items(n_items, len(items))), len(items)
    )


class _Tops(NamedTuple):
    """One list's top k, for each k: how many items it has, and their ranks' sum of squares."""

    size: np.ndarray
    spread: np.ndarray  # About their mean.

    def at(self, block: slice) -> "_Tops":
        return _Tops(self.size[block], self.spread[block])


def mean_curve(
    rankings: Sequence[Ranking], pairs: Mapping[tuple[int, int], float], n_listed: int
) -> pd.DataFrame:
    """Average the curves of some pairs of rankings, whose codes are below `n_listed`.

    `pairs` maps each pair to the number of items from which chance would draw its lists.
    """
    length = max(map(len, rankings))
    sums, squares = np.zeros((len(_MEASURES), length)), np.zeros((2, length))
    for (first, second), n_items in pairs.items():
        for block, measures in _compare(
            rankings[first], rankings[second], length, n_listed, n_items
        ):
            sums[:, block] += measures
            squares[:, block] += measures[:2] ** 2
    sums /= len(pairs)
    deviations = np.sqrt(np.maximum(squares / len(pairs) - sums[:2] ** 2, 0))
    columns = {"k": np.arange(1, length + 1), **dict(zip(_MEASURES, sums, strict=True))}
    surplus = columns.pop("surplus")
    cutoff = length - surplus[::-1].argmax() if surplus.max() > 0 else 0
    return pd.DataFrame(
        columns
        | {
            "jaccard_std": deviations[0],
            "spearman_std": deviations[1],
            "signal": columns["k"] <= cutoff,
        },
        copy=False,
    )


def _compare(
    a: Ranking, b: Ranking, length: int, n_listed: int, n_items: float
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield blocks of lengths, and the `_MEASURES` at each."""
    (entry_a, tops_a), (entry_b, tops_b) = _tops(a, length), _tops(b, length)
    place_in_b = np.full(n_listed, -1)
    place_in_b[b.codes] = np.arange(len(b))
    in_b = place_in_b[a.codes]
    in_a = np.flatnonzero(in_b >= 0)
    in_b = in_b[in_a]
    entry = np.maximum(entry_a[in_a], entry_b[in_b])
    rank_a, rank_b = a.ranks[in_a], b.ranks[in_b]
    running = [
        np.cumsum(np.bincount(entry, weights, length), dtype=float)
        for weights in (None, rank_a, rank_b, rank_a * rank_b)
    ]
    for start in range(0, length, _BLOCK):
        block = slice(start, start + _BLOCK)
        top_a, top_b = tops_a.at(block), tops_b.at(block)
        shared, sum_a, sum_b, products = (values[block] for values in running)
        # Centre each list's ranks on the mean rank of its own top.
        mean_a, mean_b = (top_a.size + 1) / 2, (top_b.size + 1) / 2
        sum_b = sum_b - shared * mean_b
        products = products - mean_b * sum_a - mean_a * sum_b
        sum_ab = sum_a - shared * mean_a + sum_b
        observed = _agreement(top_a, top_b, shared, sum_ab, products)
        # Given how many items random tops share, those centred sums are 0 on average.
        chance = sum(
            weight * _agreement(top_a, top_b, count, 0.0, 0.0)
            for count, weight in _chance_overlaps(top_a.size, top_b.size, n_items)
        )
        # Shared items beyond chance, less half of the most there could be.
        expected = top_a.size * top_b.size / n_items
        surplus = shared - expected - ((top_a.size + top_b.size) / 2 - expected) / 2
        yield block, np.vstack([observed, chance, surplus])


def _tops(ranking: Ranking, length: int) -> tuple[np.ndarray, _Tops]:
    """Return the k - 1 at which each item joins the top, and the tops up to `length`."""
    ties = run_lengths(ranking.ranks)
    starts = np.cumsum(ties) - ties
    size = np.cumsum(np.bincount(starts, ties, length))
    tied = np.cumsum(np.bincount(starts, ties * (ties**2 - 1.0), length))
    return np.repeat(starts, ties), _Tops(size, (size * (size**2 - 1) - tied) / 12)


def _agreement(a: _Tops, b: _Tops, shared: np.ndarray, sums: Any, products: Any) -> np.ndarray:
    """Return Jaccard's index and Spearman's correlation, from the shared items' centred ranks.

    `sums` adds both lists' ranks, and `products` their products. On that scale, the items that a
    top lacks all have the rank union / 2.
    """
    union = a.size + b.size - shared
    lacks_a, lacks_b = union - a.size, union - b.size
    covariance = products - union * (sums / 2 + lacks_a * lacks_b / 4)
    variance_a = a.spread + union * a.size * lacks_a / 4
    variance_b = b.spread + union * b.size * lacks_b / 4
    scale = np.sqrt(np.maximum(variance_a * variance_b, 0))
    jaccard = shared / np.maximum(union, 1)
    # Tops that tie everything agree fully with each other, and not at all with any other.
    spearman = np.where(variance_a + variance_b < 1e-6, jaccard, 0.0)
    np.divide(covariance, scale, out=spearman, where=np.minimum(variance_a, variance_b) > 1e-6)
    return np.array([jaccard, np.clip(spearman, -1, 1)])


def _chance_overlaps(
    size_a: np.ndarray, size_b: np.ndarray, n_items: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return two overlaps and weights with the hypergeometric law's first three moments.

    That is Gauss quadrature, which is exact where the overlap can take two values only.
    """
    n = float(n_items)
    mean = size_a * size_b / n
    variance = mean * (n - size_a) * (n - size_b) / (n * max(n - 1, 1))
    skew = (n - 2 * size_a) * (n - 2 * size_b) / (n * max(n - 2, 1))  # Third moment / variance.
    gap = np.sqrt(skew**2 + 4 * variance)
    weight = np.divide(gap - skew, 2 * gap, out=np.ones(len(gap)), where=gap > 0)
    return [(mean + (1 - weight) * gap, weight), (mean - weight * gap, 1 - weight)]
