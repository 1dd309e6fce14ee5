"""Merge ranked lists into one."""

from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_choice
from skrank.ranking._lists import check_n_items, name_lists, read_lists
from skrank.ranking._null import null_p_values
from skrank.ranking._ranks import METHODS, merge_close, merit_to_score, total_merit


def aggregate_ranks(
    lists: Any, *, method: str = "spearman", n_items: int | None = None
) -> pd.DataFrame:
    """Merge ranked lists by the geometric mean of their normalised ranks.

    An item's normalised rank in a list is r = rank / (n_items + 1). The items that a list lacks
    are tied at its bottom.

    Parameters
    ----------
    lists : sequence, mapping or DataFrame
        The lists; a DataFrame has one per column. Each holds item names, best first, with tied
        items in a set, or maps items to ranks. They may differ in length, or be empty.
    method : {"spearman", "rank_product"}, default="spearman"
        ``"spearman"`` scores by the geometric mean of 1 - r. Its order has the highest
        :func:`multivariate_spearman` with the lists, and favours items that no list ranks low.
        ``"rank_product"`` scores by one minus the geometric mean of r, and favours items that
        some lists rank very high.
    n_items : int, optional
        The size of the set of which the lists are the tops, such as the number of genes tested.
        By default, the number of different items in the lists.

    Returns
    -------
    pandas.DataFrame
        A row for each listed item, best first, and by name among equals. The columns are
        ``item``; ``score``, from 0 to 1, larger is better; ``p_value``, the chance of so high a
        score if the lists were independent and random; ``p_adjusted``, by Benjamini and
        Hochberg's method over all `n_items`; and ``n_lists``, how many lists hold the item.

    Examples
    --------
    >>> from skrank.ranking import aggregate_ranks
    >>> lists = [["CD3E", "IL7R", "CCR7"], ["IL7R", "CD3E"], ["CD3E", {"LTB", "CCR7"}]]
    >>> merged = aggregate_ranks(lists, n_items=200)
    >>> merged["item"].tolist()
    ['CD3E', 'IL7R', 'CCR7', 'LTB']
    >>> merged.loc[merged["p_adjusted"] < 0.001, "item"].tolist()
    ['CD3E']
    """
    check_choice(method, "method", METHODS)
    rankings, items = read_lists(name_lists(lists, minimum=1), allow_empty=True)
    if len(items) == 0:
        raise ValueError("Every list is empty, so there is nothing to merge.")
    n_items = check_n_items(n_items, len(items))
    totals = merge_close(total_merit(rankings, len(items), n_items, method))
    order = _best_first(totals, items)
    totals = totals[order]
    p_values = null_p_values(totals, rankings, n_items, method)
    n_lists = np.zeros(len(items), dtype=np.int64)
    for ranking in rankings:
        np.add.at(n_lists, ranking.codes, 1)
    return pd.DataFrame(
        {
            "item": pd.Series(items[order]).infer_objects(),
            "score": merit_to_score(totals / len(rankings), method),
            "p_value": p_values,
            "p_adjusted": _benjamini_hochberg(p_values, n_items),
            "n_lists": n_lists[order],
        }
    )


def _best_first(totals: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Order by falling total, then by name, so that the order of the lists does not matter."""
    order = np.argsort(-totals)
    equals_next = np.diff(totals[order]) == 0
    is_tied = np.append(equals_next, False) | np.append(False, equals_next)
    tied = order[is_tied]
    try:
        tied = tied[np.argsort(items[tied])]
    except TypeError:  # Items of mixed types.
        tied = tied[np.argsort([repr(item) for item in items[tied]])]
    order[is_tied] = tied[np.argsort(-totals[tied], kind="stable")]
    return order


def _benjamini_hochberg(p_values: np.ndarray, n_tests: int) -> np.ndarray:
    """Adjust rising p-values. The tests that they leave out count as p = 1."""
    scaled = p_values * n_tests / np.arange(1, len(p_values) + 1)
    return np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
