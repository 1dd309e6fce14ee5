"""Find numbers that were computed from others: sums, squares, logarithms, products and ratios."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from graphlib import TopologicalSorter

import numpy as np

from skrank.fairness._ruv.scales import NumberScale

_VALUE, _SQUARE, _LOG = range(3)
_TOLERANCE = 0.02  # In deviations. It allows for a result that was rounded.
_EXACT = 1e-11  # As a share of the variance.
_ROWS = 1024
_ROWS_PER_TERM = 10
_MAX_TERMS = 32
_TRIED = 8  # The closest terms, whose columns are each tried as the only parent.


@dataclass(frozen=True, eq=False)
class Formula:
    """The `child`'s `form` is `intercept` plus `slopes` times the `forms` of its `parents`."""

    child: NumberScale
    form: int
    parents: list[NumberScale]
    forms: list[int]
    slopes: np.ndarray
    intercept: float

    def follow(self, own: np.ndarray, old: list[np.ndarray], new: list[np.ndarray]) -> np.ndarray:
        """Return the child's values once its parents have moved. Each keeps its own remainder."""
        child = self.child
        with np.errstate(all="ignore"):
            before, after = self._sum(old), self._sum(new)
            remainder = _term(child, self.form, own) - before
            total = after + np.where(np.isfinite(remainder), remainder, 0)
            values = np.exp(total) if self.form == _LOG else total * child.deviation + child.lows[0]
            is_kept = (np.abs(after - before) < 1e-5) | (np.isnan(own) & ~np.isnan(before))
        is_kept |= np.isnan(values) & ~np.isnan(new).any(axis=0)  # The logarithm of a stray.
        is_kept |= np.isnan(values) & (not child.has_missing)
        return np.where(is_kept, own, child.nearest(values))

    def _sum(self, parents: list[np.ndarray]) -> np.ndarray:
        terms = zip(self.slopes, self.parents, self.forms, parents, strict=True)
        parts = [slope * _term(scale, form, x) for slope, scale, form, x in terms]
        return np.sum(parts, axis=0) + self.intercept


def find_formulas(scales: list[NumberScale], values: list[np.ndarray]) -> list[Formula]:
    """Return formulas in an order in which each child comes after its parents.

    Those with one parent are sought first. Then a column that leads none is tried before one that
    does, and one with more values or a wider one before others. A difference comes last, so
    that a total follows its parts.
    """
    if len(scales) < 2:
        return []
    columns = _Columns(scales, values)
    below = np.eye(len(scales), dtype=bool)  # Each column, and all that follow from it.
    formulas, parents = dict[int, Formula](), dict[int, list[int]]()
    breadth = [scale.deviation for scale in scales], columns.variety
    for has_one_parent in True, False:
        queue = np.lexsort((*breadth, below.sum(axis=1) == 1))[::-1].tolist()
        for turn, child in enumerate(queue):
            if child not in formulas and (
                found := columns.fit(child, ~below[child], has_one_parent)
            ):
                is_difference = found[0].form == _VALUE and (found[0].slopes < 0).any()
                if is_difference and not has_one_parent and turn < len(scales):
                    queue.append(child)
                    continue
                formulas[child], parents[child] = found
                below[below[:, parents[child]].any(axis=1)] |= below[child]
    return [formulas[j] for j in TopologicalSorter(parents).static_order() if j in formulas]


class _Columns:
    """The forms of each number, as terms, on the first rows."""

    def __init__(self, scales: list[NumberScale], values: list[np.ndarray]) -> None:
        columns = np.array([each[:_ROWS] for each in values])
        pairs = [(j, form) for j, each in enumerate(values) for form in _forms(each)]
        self._terms = terms = np.array([_term(scales[j], form, columns[j]) for j, form in pairs])
        self._scales, self._holes = scales, np.isnan(columns)
        self._owners, self._forms = np.array(pairs).T
        self._search = lru_cache(2)(lambda key: _Search(terms[:, np.frombuffer(key, bool)]))
        self.variety = [len(np.unique(each)) for each in columns]

    def fit(
        self, child: int, is_allowed: np.ndarray, has_one_parent: bool
    ) -> tuple[Formula, list[int]] | None:
        """Return the child's shortest formula with its parents' numbers, if it has one."""
        holes, owners, forms, rows = self._holes, self._owners, self._forms, ~self._holes[child]
        # Being missing must follow from the parents too, or nothing would repair it.
        is_allowed = is_allowed & ~(holes & rows).any(axis=1)
        if not is_allowed.any() or (holes[is_allowed].any(axis=0) == rows).any():
            return None
        search, found = self._search(rows.tobytes()), []
        for own in np.flatnonzero((owners == child) & (forms != _SQUARE)).tolist():
            choices = [is_allowed[owners]]
            if has_one_parent:
                nearest = np.argsort(-np.abs(search.correlations(own)) * choices[0], kind="stable")
                choices = [choices[0] & (owners == j) for j in np.unique(owners[nearest[:_TRIED]])]
            for used in filter(None, (search.explain(own, each) for each in choices)):
                target = self._terms[own, rows]
                slopes, intercept, error = _regress(self._terms[used][:, rows], target)
                is_missing_alike = (holes[owners[used]].any(axis=0) != rows).all()
                if is_missing_alike and error < allowed_error(target, 1):
                    found.append((len(used), own, used, slopes, intercept))
        if not found:
            return None
        _, own, used, slopes, intercept = min(found, key=lambda each: each[0])
        parents = [self._scales[j] for j in owners[used]]
        shape = self._scales[child], int(forms[own]), parents, forms[used].tolist()
        return Formula(*shape, slopes, intercept), owners[used].tolist()


def allowed_error(values: np.ndarray, deviation: float) -> float:
    """It goes by the middle half where it can, since a code such as 9999 inflates a deviation."""
    values = values[:_ROWS][values[:_ROWS] == values[:_ROWS]]
    if not len(values):
        return 0.0
    middle = np.ptp(np.quantile(values, [0.25, 0.75]))
    return _TOLERANCE * float(min(deviation, values.std(), middle or np.inf))


def _forms(values: np.ndarray) -> list[int]:
    low, high = np.nanmin(values), np.nanmax(values)
    if not ((values > low) & (values < high)).any():
        return [_VALUE]
    return [_VALUE, _SQUARE, _LOG] if low > 0 else [_VALUE, _SQUARE]


def _term(scale: NumberScale, form: int, values: np.ndarray) -> np.ndarray:
    if form == _LOG:
        return np.log(values)
    scaled = ((values - scale.lows[0]) / scale.deviation).clip(-1e30, 1e30)
    return scaled**2 if form == _SQUARE else scaled


def _regress(terms: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the slopes, the intercept, and the deviation of the remainder."""
    means = terms.mean(axis=1)
    slopes = np.linalg.lstsq(terms.T - means, target - target.mean())[0]
    remainder = target - slopes @ terms
    return slopes, float(remainder.mean()), float(remainder.std())


class _Search:
    """Stepwise regression of one term on the others, from their correlations."""

    def __init__(self, terms: np.ndarray) -> None:
        terms = np.nan_to_num(terms)
        terms -= terms.sum(axis=1, keepdims=True) / max(terms.shape[1], 1)
        terms /= np.linalg.norm(terms, axis=1, keepdims=True) + 1e-300
        self.correlations: Callable[[int], np.ndarray] = cache(lambda k: terms @ terms[k])
        self._max_terms = min(_MAX_TERMS, terms.shape[1] // _ROWS_PER_TERM)
        self._least_gain = max(0.02, 15 / max(terms.shape[1], 30))

    def explain(self, target: int, is_allowed: np.ndarray) -> list[int]:
        """Return few terms that leave next to nothing of the `target`, or none."""
        shared, room = self.correlations(target).copy(), is_allowed.astype(np.float64)
        directions, used, left = np.empty((self._max_terms, len(room))), list[int](), 1.0
        while len(used) < self._max_terms and left > _EXACT:
            gains = np.where(room > 1e-9, shared**2 / np.maximum(room, 1e-9), 0)
            best = int(gains.round(13).argmax())
            if gains[best] < self._least_gain * left:
                break
            earlier = directions[: len(used)]
            direction = (self.correlations(best) - earlier[:, best] @ earlier) / room[best] ** 0.5
            directions[len(used)] = direction
            shared -= direction * direction[target]
            room -= direction**2
            left -= gains[best]
            used.append(best)
        return self._pruned(target, used, max(left, _EXACT)) if left < _TOLERANCE**2 else []

    def _pruned(self, target: int, used: list[int], left: float) -> list[int]:
        """Drop the terms that only stood in for later ones."""
        while len(used) > 1:
            inverse = np.linalg.inv([self.correlations(k)[used] for k in used])
            losses = (inverse @ self.correlations(target)[used]) ** 2 / inverse.diagonal()
            if losses.min() > left:
                break
            del used[losses.argmin()]
        return used
