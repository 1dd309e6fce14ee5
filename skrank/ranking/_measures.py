"""How much ranked lists agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from skrank._core.checks import check_choice
from skrank.ranking._lists import distinct_strings, name_lists, read_lists
from skrank.ranking._ranks import Ranking, bottom_rank, merit, total_merit

IMPUTATIONS = ("average", "optimistic", "pessimistic")
MAX_IMPUTED_RANKS = 50_000_000
MAX_SWEEPS = 50


def jaccard_index(a: Any, b: Any) -> float:
    """Return the share of the items in either list that are in both.

    Parameters
    ----------
    a, b : sequence or set
        Item names. Their order and ties play no part.

    Returns
    -------
    float
        From 0, for nothing in common, to 1, for the same items. Two empty lists give 1.

    Examples
    --------
    >>> from skrank.ranking import jaccard_index
    >>> jaccard_index(["a", "b", "c"], ["a", "b", "e"])
    0.5
    """
    if (names := distinct_strings(a)) and (others := distinct_strings(b)):
        n_shared = len(names & others)
        return n_shared / (len(names) + len(others) - n_shared)
    a, b = (list(items) if isinstance(items, set | frozenset) else items for items in (a, b))
    (first, second), items = read_lists({"list a": a, "list b": b}, allow_empty=True)
    return (len(first) + len(second) - len(items)) / len(items) if len(items) else 1.0


def top_k_spearman(a: Any, b: Any, *, impute: str = "average") -> float:
    """Return Spearman's correlation of two lists that need not hold the same items.

    Each list is extended with the items that only the other holds, which take its unused ranks.

    Parameters
    ----------
    a, b : sequence or mapping
        Item names, best first. A set or a list inside holds tied items. A mapping gives each
        item's rank: smaller is better, and NaN is unranked.
    impute : {"average", "optimistic", "pessimistic"}, default="average"
        Whether the added items share the average of the unused ranks, or take one each in the
        order that makes the correlation highest or lowest.

    Returns
    -------
    float
        From -1 to 1. Identical lists give 1; otherwise a list that ties every item gives 0.

    Examples
    --------
    >>> from skrank.ranking import top_k_spearman
    >>> top_k_spearman(["a", "b", "c"], ["a", "b", "e"])
    0.8
    >>> round(top_k_spearman(["a", {"b", "c"}], ["c", "a", "d", "b"], impute="optimistic"), 3)
    0.316
    """
    return _correlation({"list a": a, "list b": b}, impute)


def multivariate_spearman(lists: Any, *, impute: str = "average") -> float:
    """Return one rank correlation for any number of lists, after Bedő and Ong (2016).

    It is the mean product of the items' normalised ranks, scaled so that independent lists
    give 0 on average and identical lists give 1. Two lists give :func:`top_k_spearman`.

    Parameters
    ----------
    lists : sequence, mapping or DataFrame
        Two or more lists, each as for :func:`top_k_spearman`. A DataFrame has one per column.
    impute : {"average", "optimistic", "pessimistic"}, default="average"
        How each list ranks the items that it lacks. With three or more lists, the last two
        improve one list at a time. Some completion of the lists attains the result, but the
        true extreme may lie further out.

    Returns
    -------
    float
        At most 1. The lowest possible value is -1 for two lists, and nears 0 for many.

    Examples
    --------
    >>> from skrank.ranking import multivariate_spearman
    >>> lists = [["a", "b", "c", "d"], ["a", "c", "b", "d"], ["b", "a", "c", "d"]]
    >>> round(multivariate_spearman(lists), 3)
    0.6
    """
    return _correlation(name_lists(lists, minimum=2), impute)


def _correlation(named: dict[str, Any], impute: str) -> float:
    check_choice(impute, "impute", IMPUTATIONS)
    rankings, items = read_lists(named)
    n_items = len(items)
    if impute != "average":
        rankings = complete(rankings, n_items, optimistic=impute == "optimistic")
    first = rankings[0].over(n_items)
    if all(np.array_equal(first, ranking.over(n_items)) for ranking in rankings[1:]):
        return 1.0
    if len(rankings) == 2:
        return _pearson(first, rankings[1].over(n_items))
    return _copula_correlation(rankings, n_items)


def _pearson(first: np.ndarray, second: np.ndarray) -> float:
    middle = (len(first) + 1) / 2
    first, second = first - middle, second - middle
    scale = np.sqrt((first @ first) * (second @ second))
    return float(np.clip(first @ second / scale, -1, 1)) if scale else 0.0


def _copula_correlation(rankings: Sequence[Ranking], n_items: int) -> float:
    """Return (S - 1) / (M - 1), from logarithms, where S is the mean product of 2(1 - r).

    M is the geometric mean of the S that each list would give with copies of itself. By
    Hölder's inequality S <= M, ties or not, with equality for identical lists alone.
    """
    log_mean = logsumexp(total_merit(rankings, n_items, n_items, "spearman"), b=1 / n_items)
    log_most = np.mean([_log_moment(ranking, n_items, len(rankings)) for ranking in rankings])
    return float(min((np.exp(log_mean - log_most) - np.exp(-log_most)) / -np.expm1(-log_most), 1))


def _log_moment(ranking: Ranking, n_items: int, power: int) -> float:
    ranks = np.append(ranking.ranks, bottom_rank(len(ranking), n_items))
    logs = power * merit(ranks, n_items, "spearman")
    terms = np.exp(logs - logs[0])
    return logs[0] + np.log((terms[:-1].sum() + terms[-1] * (n_items - len(ranking))) / n_items)


def complete(rankings: Sequence[Ranking], n_items: int, optimistic: bool) -> list[Ranking]:
    """Hand out each list's unused ranks, to raise or lower the sum of the items' products.

    With the other lists fixed, a sort gives one list's best order (the rearrangement
    inequality). Of two lists, neither's choice affects the other's, so one sweep is exact.
    """
    partial = [index for index, ranking in enumerate(rankings) if len(ranking) < n_items]
    if len(partial) * n_items > MAX_IMPUTED_RANKS and len(rankings) > 2:
        raise ValueError(
            f"Completing {len(partial):,} lists to {n_items:,} items each is past the limit of "
            f'{MAX_IMPUTED_RANKS:,} ranks. Use impute="average", or shorter lists.'
        )
    completed = list(rankings)
    totals = total_merit(rankings, n_items, n_items, "spearman")
    reached = np.inf
    for _ in range(MAX_SWEEPS if len(rankings) > 2 else 1):
        for index in partial:
            given = rankings[index]
            totals -= merit(completed[index].over(n_items), n_items, "spearman")
            missing = np.delete(np.arange(n_items), given.codes)
            order = np.argsort(-totals[missing] if optimistic else totals[missing], kind="stable")
            completed[index] = Ranking(
                np.append(given.codes, missing[order]),
                np.append(given.ranks, np.arange(len(given), n_items) + 1),
            )
            totals += merit(completed[index].over(n_items), n_items, "spearman")
        before, reached = reached, logsumexp(totals)
        if abs(reached - before) < 1e-12:
            break
    return completed
