"""Read users' ranked lists into integer codes and midranks."""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, count
from numbers import Integral, Number, Real
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skrank._core.checks import check_count
from skrank.ranking._ranks import Ranking, ranks_of_runs

_TIE_TYPES = (set, frozenset, list)


def name_lists(lists: Any, minimum: int) -> dict[str, Any]:
    """Return the lists of a collection, under the names that error messages use."""
    if isinstance(lists, pd.DataFrame):
        if lists.size and all(x.kind == "f" for x in lists.dtypes) and lists.notna().all(axis=None):
            raise _scores_error(f"list {lists.columns[0]!r}", lists.iloc[0, 0])
        # A DataFrame pads its shorter columns with missing values.
        pairs: Iterable = ((key, _unpadded(column)) for key, column in lists.items())
    elif isinstance(lists, Mapping):
        pairs = lists.items()
    elif hasattr(lists, "to_pandas") and hasattr(lists, "columns"):
        return name_lists(lists.to_pandas(), minimum)
    elif isinstance(lists, np.ndarray) and lists.dtype.names:
        pairs = ((key, lists[key]) for key in lists.dtype.names)
    elif isinstance(lists, Iterable):
        pairs = enumerate(lists)
    else:
        raise TypeError(f"lists must be a collection of ranked lists; got {lists!r}.")
    named: dict[str, Any] = {}
    for key, items in pairs:
        if named.setdefault(f"list {key!r}", items) is not items:
            raise ValueError(f"Two lists are named {key!r}. Give each its own name.")
    if len(named) < minimum:
        raise ValueError(f"lists must hold at least {minimum} list(s); got {len(named)}.")
    return named


def read_lists(
    named: dict[str, Any], *, allow_empty: bool = False
) -> tuple[list[Ranking], np.ndarray]:
    """Return a ranking for each list, and the items that their codes stand for."""
    parsed = [_parse(items, name) for name, items in named.items()]
    _check_comparable(parsed)
    all_codes, items = _encode([each.items for each in parsed])
    _refuse_scores(parsed, all_codes)
    places = np.empty(len(items), dtype=np.intp)
    positions = np.arange(max(map(len, all_codes)))
    untied = positions + 1.0
    rankings = []
    for (name, _, ranks, _), codes in zip(parsed, all_codes, strict=True):
        size = len(codes)
        if size == 0 and not allow_empty:
            raise ValueError(f"{name} is empty, so it has no order to compare. Leave it out.")
        places[codes] = positions[:size]
        overwritten = places[codes] != positions[:size]
        if overwritten.any():
            repeated = items[codes[overwritten][:1]].tolist()[0]
            raise ValueError(
                f"{name} holds {repeated!r} more than once. Keep each item's best place only, "
                "as list(dict.fromkeys(items)) does."
            )
        rankings.append(Ranking(codes, untied[:size] if ranks is None else ranks))
    return rankings, items


def distinct_strings(items: Any) -> set[str] | None:
    """Return the items as a set if they are the usual kind, which needs no other check."""
    if isinstance(items, list | set | frozenset) and _types(items) == {str}:
        distinct = set(items)
        return distinct if len(distinct) == len(items) else None
    return None


def check_n_items(n_items: int | None, n_listed: int) -> int:
    """Return the size of the set from which the lists were drawn."""
    if n_items is None:
        return n_listed
    check_count(n_items, "n_items")
    if not n_listed <= n_items <= 10**12:  # Beyond that, ranks are too close for float64.
        raise ValueError(
            f"n_items={n_items} must be between the {n_listed} different items in the lists and "
            "10**12. Give the size of the whole set that was ranked."
        )
    return int(n_items)


def _unpadded(column: pd.Series) -> pd.Series:
    present = np.flatnonzero(column.notna())
    return column.iloc[: present[-1] + 1 if len(present) else 0]


class _Parsed(NamedTuple):
    name: str
    items: list | np.ndarray  # Flat; an array only if it holds integers.
    ranks: np.ndarray | None  # None if there are no ties.
    types: set[type]


def _parse(items: Any, name: str) -> _Parsed:
    ranks = None
    if isinstance(items, Mapping):
        items, ranks = _by_value(items, name)
    _check_is_sequence(items, name)
    if hasattr(items, "__array__"):
        items = np.asarray(items)
        if items.dtype.kind in "iu" and np.can_cast(items.dtype, np.int64):
            return _Parsed(name, items, None, {int} if len(items) else set())
        items = list(items) if items.dtype.kind in "mM" else items.tolist()
    elif not isinstance(items, list):
        items = list(items)
    types = _types(items)
    if ranks is None and any(issubclass(kind, _TIE_TYPES) for kind in types):
        ties = [item if isinstance(item, _TIE_TYPES) else (item,) for item in items]
        ranks = ranks_of_runs(np.fromiter(map(len, ties), np.intp))
        items = list(chain.from_iterable(ties))
        types = _types(items)
    if not all(issubclass(kind, str | int | np.integer) for kind in types):
        _check_names(items, name)
    return _Parsed(name, items, ranks, types)


def _types(items: Collection) -> set[type]:
    try:
        "".join(items)  # The quickest proof of the usual case.
    except TypeError:
        return set(map(type, items))
    return {str} if items else set()


def _by_value(values: Mapping, name: str) -> tuple[list, np.ndarray]:
    if not all(issubclass(kind, Real) for kind in set(map(type, values.values()))):
        raise ValueError(f"{name} is a mapping, so its values must be numbers: the items' ranks.")
    ranking = Ranking.from_values(np.fromiter(values.values(), float))
    return np.fromiter(values, object)[ranking.codes].tolist(), ranking.ranks


def _check_is_sequence(items: Any, name: str) -> None:
    if isinstance(items, set | frozenset):
        raise TypeError(f"{name} is a set, which has no order. Give a sequence, best first.")
    if (
        isinstance(items, str | bytes)
        or not isinstance(items, Iterable)
        or getattr(items, "ndim", 1) != 1
    ):
        raise TypeError(
            f"{name} must be a one-dimensional sequence of items, best first; got {items!r:.60}."
        )
    if (
        isinstance(items, pd.Series)
        and items.dtype.kind in "iuf"
        and items.index.dtype.kind not in "iu"
    ):
        raise ValueError(
            f"{name} is a Series of numbers labelled by item, and it is not clear which end is "
            "best. Pass series.sort_values(...).index, or series.to_dict() if smaller is better."
        )
    if not isinstance(items, pd.Series) or items.dtype.kind not in "iu" or items.hasnans:
        return
    if len(items) > 2 and (items.min(), items.max()) == (1, len(items)):
        raise ValueError(
            f"{name} is a column of the numbers 1 to {len(items)}, which may be its rows' ranks or "
            "items in order. For ranks pass its to_dict(), and for items pass "
            'series.tolist() or frame.to_dict("list").'
        )


def _check_names(items: list, name: str) -> None:
    if pd.isna(np.fromiter(items, object)).any():
        raise ValueError(f"{name} holds a missing value in place of an item. Remove it.")
    try:
        hash(tuple(items))
    except TypeError as error:
        raise TypeError(f"{name} holds an item that cannot serve as a name: {error}.") from None


def _check_comparable(parsed: list[_Parsed]) -> None:
    """Refuse, say, a list of positions beside a list of names, which could never overlap."""
    examples = {
        kind: each.name
        for each in reversed(parsed)
        for kind, base in (("strings", str), ("bytes", bytes), ("numbers", Number))
        if each.types and all(issubclass(found, base) for found in each.types)
    }
    if len(examples) > 1:
        found = " and ".join(f"{name} holds {kind}" for kind, name in examples.items())
        raise ValueError(f"The items' types differ: {found}. Name items alike in every list.")


def _refuse_scores(parsed: list[_Parsed], all_codes: list[np.ndarray]) -> None:
    """Fractions are names, as masses are, only where the lists hold them once and share them."""
    for each, codes in zip(parsed, all_codes, strict=True):
        if all(issubclass(kind, Integral) or not issubclass(kind, Number) for kind in each.types):
            continue
        numbers: list[Any] = [item for item in each.items if isinstance(item, Number)]
        fractions = [number for number in numbers if number % 1]
        others = np.concatenate([codes[:0], *(other for other in all_codes if other is not codes)])
        is_shared = np.isin(codes, others).mean() >= 0.5 and len(np.unique(codes)) == len(codes)
        if fractions and (not is_shared or all(0 <= item <= 1 for item in fractions)):
            raise _scores_error(each.name, fractions[0])


def _scores_error(name: str, example: Any) -> ValueError:
    return ValueError(
        f"{name} holds numbers such as {float(example):.4g}, which look like scores or ranks, but "
        "a list holds the items' names, best first. To merge columns of scores, use "
        "RankAggregator(larger_is_better=True).fit_predict(X), or for ranks RankAggregator(). If "
        "the numbers are names, convert them to strings."
    )


def _encode(lists: list[Any]) -> tuple[list[np.ndarray], np.ndarray]:
    if all(isinstance(items, np.ndarray) for items in lists):
        codes, uniques = pd.factorize(np.concatenate(lists, dtype=np.int64))
        return np.split(codes, np.cumsum([len(items) for items in lists[:-1]], dtype=int)), uniques
    code_of: dict[Any, int] = defaultdict(count().__next__)
    all_codes = []
    for items in lists:
        # itemgetter looks up fastest, but returns a tuple only for two keys or more.
        found = itemgetter(*items)(code_of) if len(items) > 1 else [code_of[x] for x in items]
        all_codes.append(np.frombuffer(struct.pack(f"{len(items)}n", *found), np.intp))
    return all_codes, np.fromiter(code_of, object, len(code_of))
