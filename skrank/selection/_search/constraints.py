"""The first features of a panel that must hold each class's markers, or stay within a budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank.selection._search.forward import Search, best_of
from skrank.selection._search.problem import Problem
from skrank.selection._statistics.rank_tests import RankTests

MARKER_AUC, MARKER_Z = 0.6, 3.5  # The least that makes a marker.
GOOD_AUC = 0.9  # Among markers this good, the search is free to choose.
# What a place in the panel is taken to cost, in shares of the budget per place.
_PLACE_PRICES = (np.inf, 8, 4, 2, 1, 0.5, 0.25, 0.1, 0.03)


@dataclass(frozen=True)
class Demands:
    """What a panel must meet. Each array that is not by class has a place for every feature."""

    forced: np.ndarray
    owners: np.ndarray  # The class of which each feature is one of the best markers, or −1.
    needed: np.ndarray  # How many of those each class still lacks, after the `forced`.
    loads: Any = None  # classes × features. It and the rest serve only a budget.
    budget: Any = None
    spares: Any = None  # The dimmest features that would complete the panel: markers, then others.

    def among(self, candidates: np.ndarray) -> "Demands":
        """Return the same demands in terms of some features, which hold all that they name."""
        places = np.zeros(len(self.owners), np.intp)
        places[candidates] = np.arange(len(candidates))
        found = places[self.forced], self.owners[candidates], self.needed
        if self.budget is None:
            return Demands(*found)
        return Demands(*found, self.loads[:, candidates], self.budget, places[self.spares])


def own_markers(tests: RankTests) -> tuple[np.ndarray, np.ndarray]:
    """Return the class that each feature marks best, or −1 if it marks none, and its AUC there."""
    aucs = np.where((tests.auc >= MARKER_AUC) & (tests.calibrated_z >= MARKER_Z), tests.auc, 0)
    return np.where(aucs.any(axis=0), aucs.argmax(axis=0), -1), aucs.max(axis=0)


def best_markers(owners: np.ndarray, aucs: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Keep in `owners` the good markers of each class in need or, if too few, its best."""
    best = np.full(len(owners), -1)
    for label in np.flatnonzero(needed):
        own = np.flatnonzero(owners == label)
        own = own[np.argsort(-aucs[own], kind="stable")]
        n_good = np.count_nonzero(aucs[own] > GOOD_AUC)
        best[own[: max(needed[label], min(n_good, needed[label] + 10))]] = label
    return best


def dimmest_completion(
    peaks: np.ndarray, is_open: np.ndarray, owners: np.ndarray, needed: np.ndarray, size: int
) -> np.ndarray:
    """Return `size` open features: the dimmest markers that are `needed`, then the dimmest rest."""
    rising = np.argsort(peaks, kind="stable")
    rising = rising[is_open[rising]]
    markers = [rising[owners[rising] == label][: needed[label]] for label in np.flatnonzero(needed)]
    first = np.concatenate([rising[:0], *markers])
    return np.r_[first, rising[~np.isin(rising, first)][: size - len(first)]]


def choose_lead(problem: Problem, demands: Demands) -> list[int]:
    """Return the candidates that start the panel: with a budget, all of it."""
    if demands.budget is not None:
        per_place = demands.budget / max(len(demands.spares), 1)
        searches = (_within_budget(problem, demands, x * per_place) for x in _PLACE_PRICES)
        return min(searches, key=lambda search: search.error).chosen
    if not demands.needed.any():
        return demands.forced.tolist()
    search, needed = _started(problem, demands), np.r_[demands.needed, 0]
    while needed.any():
        search.add(best_of(search.gains(), search.is_free & (needed[demands.owners] > 0)))
        needed[demands.owners[search.chosen[-1]]] -= 1
    return search.chosen


def _started(problem: Problem, demands: Demands) -> Search:
    search = Search(problem)
    for candidate in demands.forced.tolist():
        search.add(candidate)
    return search


def _within_budget(problem: Problem, demands: Demands, place_price: float) -> Search:
    """Add by gain for cost. Each choice replaces a spare, and the rest of those must still fit."""
    search, loads, owners = _started(problem, demands), demands.loads, demands.owners
    spares, n_markers = demands.spares.tolist(), int(demands.needed.sum())
    while spares:
        load = loads[:, search.chosen].sum(axis=1)
        # A marker stands in for a spare of its class, and anything else for the brightest spare.
        replaced = np.full(len(owners), -1 if n_markers else spares[-1])
        for spare in spares[:n_markers]:
            replaced[owners == owners[spare]] = spare
        replaced[spares[n_markers:] if n_markers else []] = -1
        replaced[spares[:n_markers] or spares] = spares[:n_markers] or spares
        room = demands.budget * (1 - 1e-12) - load - loads[:, spares].sum(axis=1)
        fits = (loads - loads[:, replaced] <= np.maximum(room, 0)[:, None]).all(axis=0)
        # Counts are dear in the classes that are closest to the limit.
        prices = np.exp(4 * (load - load.max()) / (load.max() + demands.budget / 10))
        costs = 1 + prices @ loads / prices.sum() / place_price
        best = best_of(search.gains() / costs, search.is_free & fits & (replaced >= 0))
        search.add(best)
        spares.remove(replaced[best])
        n_markers = max(n_markers - 1, 0)
    return search
