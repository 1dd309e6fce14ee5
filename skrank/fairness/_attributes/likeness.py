"""Whether one column says what another says, but for a few rows.

Each test takes weighted rows, and returns the share of the weight that agrees, or None.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from skrank._core.table.bins import FEW_VALUES, has_many_values

_TYPOS = 0.075  # The share of rows that may disagree outright.
_NOISE = 0.12  # How far the others may be off, as a share of the spread.
_RANK_NOISE = 0.015  # Or of the rows, in rank. Bands of a tenth of the rows each are off by 0.025.
_SPELLINGS = 6


class Rows(NamedTuple):
    """The rows' weights, and which are the first of their kind: a repeat is no new evidence."""

    weights: np.ndarray
    is_first: np.ndarray

    def where(self, mask: np.ndarray) -> "Rows":
        return Rows(self.weights[mask], self.is_first[mask])


class _Prediction(NamedTuple):
    """Predicting one column's level from another's, by the commonest."""

    errors: float  # As shares of the weight,
    baseline: float  # beside those of always predicting the commonest level of all.
    gained: float  # In weight.
    predicted: np.ndarray  # For each given level; -1 if too few rows say.

    @property
    def is_close(self) -> bool:
        """A rare group is allowed more, since typos in the other rows soon outnumber it."""
        allowed = max(2 * _TYPOS * self.baseline, min(0.03, self.baseline / 3))
        return self.gained >= 2 and self.errors <= allowed


def same_levels(source: np.ndarray, values: np.ndarray, rows: Rows) -> tuple[str, float] | None:
    """Find a relabelling of `source`, a dummy for one of its levels, or finer spellings of it."""
    known = ~np.isnan(source)
    present = known & ~np.isnan(values)
    # Missing values may be gaps, or how one level is written. And a code such as 9 may be a gap.
    masks = [present] if (present == known).all() else [present, known]
    for mask in (*masks, present & (values != _vaguest(source[present], values[present]))):
        own, other = (pd.factorize(x[mask], use_na_sentinel=False)[0] for x in (source, values))
        if min(own.max(initial=0), other.max(initial=0)) == 0:
            continue
        forward, back = (_predict(*pair, rows.where(mask)) for pair in ((own, other), (other, own)))
        if forward.is_close and back.is_close:
            return "relabelled", 1 - forward.errors
        n_marked = np.unique(forward.predicted[forward.predicted >= 0], return_counts=True)[1]
        if forward.is_close and forward.gained >= 3 and len(n_marked) == 2 and min(n_marked) == 1:
            return "dummy", 1 - forward.errors
        is_finer = np.count_nonzero(back.predicted >= 0) <= _SPELLINGS * (own.max() + 1)
        is_sure = back.errors <= 2 * _TYPOS * back.baseline and back.gained >= 10
        if is_finer and is_sure:
            return "finer", 1 - back.errors
    return None


def _vaguest(source: np.ndarray, values: np.ndarray) -> float:
    """Return the value, of up to half the rows, that says least about the source; or NaN."""
    (own, _), (other, found) = pd.factorize(source), pd.factorize(values)
    if not 2 < len(found) <= FEW_VALUES:
        return np.nan
    counts = np.bincount(own * len(found) + other, minlength=(own.max() + 1) * len(found))
    counts = counts.reshape(-1, len(found))
    vaguest = (counts.sum(axis=0) - counts.max(axis=0)).argmax()
    return found[vaguest] if counts[:, vaguest].sum() <= len(values) / 2 else np.nan


def _predict(given: np.ndarray, wanted: np.ndarray, rows: Rows) -> _Prediction:
    n_given, n_wanted, total = given.max() + 1, wanted.max() + 1, rows.weights.sum()
    codes, cells = pd.factorize(given * n_wanted + wanted)
    weights = np.bincount(codes, rows.weights)
    # A level in one row predicts anything. A heavy row counts only where levels are known to recur.
    is_supported = (np.bincount(codes, rows.is_first) >= 2) | (n_given == 2)
    if not has_many_values(np.bincount(given, rows.is_first)) and rows.is_first.sum() > n_given:
        is_supported |= weights >= 5
    order = np.argsort(weights * is_supported, kind="stable")
    best = np.empty(n_given, dtype=np.intp)
    best[cells[order] // n_wanted] = order
    predicted = np.where(is_supported[best], cells[best] % n_wanted, -1)
    by_level = np.bincount(wanted, rows.weights)
    is_right = np.where(predicted < 0, by_level.argmax(), predicted)[given] == wanted
    errors, baseline = rows.weights @ ~is_right, total - by_level.max()
    return _Prediction(errors / total, baseline / total, baseline - errors, predicted)


def same_order(source: np.ndarray, values: np.ndarray, rows: Rows) -> float | None:
    """Find a rising or falling function of a measurement, such as its logarithm."""
    usable = rows.is_first & ~np.isnan(source + values)
    source, values = source[usable], values[usable]
    if not (_is_measurement(source) and _is_measurement(values)):
        return None
    # Rows that share the commonest value of both, often zero, agree whatever the others do.
    varied = (source != _commonest(source)) | (values != _commonest(values))
    source, values = source[varied], values[varied]
    for signed in (values, -values) if len(source) >= 20 else ():
        misses = np.abs(rankdata(source) - rankdata(signed))
        best = np.argsort(misses, kind="stable")[: int((1 - _TYPOS) * len(misses))]
        left = np.abs(rankdata(source[best]) - rankdata(signed[best]))
        if left.mean() <= _RANK_NOISE * len(best):
            return float(np.mean(misses <= 0.1 * len(misses)))
    return None


def same_but_for_units(sources: np.ndarray, values: np.ndarray, rows: Rows) -> float | None:
    """Find an affine function of the columns of `sources`, such as a complement or a birth year."""
    usable = rows.is_first & ~np.isnan(sources.sum(axis=1) + values)
    sources, values = sources[usable], values[usable]
    if len(values) < sources.shape[1] + 2:
        return None
    sources, values = (each - np.median(each, axis=0) for each in (sources, values))
    if rows.weights[usable] @ (values != 0) < 2:
        return None
    design = np.column_stack([np.ones(len(values)), sources / _typical(sources, 1.0)])
    is_noisy = len(values) >= 20 and _is_measurement(values)
    share = 1 - _TYPOS if is_noisy else 0.98 if sources.shape[1] > 1 and len(values) > 200 else 1
    # Stray values on either side must not steer the fit.
    fitted = (np.abs(values) <= _typical(values, share)) & (
        np.abs(design) <= _typical(design, (1 + share) / 2)
    ).all(axis=1)
    for _ in range(3):
        misses = np.abs(values - design @ np.linalg.lstsq(design[fitted], values[fitted])[0])
        fitted = misses <= _typical(misses, share)
    allowed = (_NOISE if is_noisy else 1e-5) * np.quantile(np.abs(values), share)
    return float(np.mean(misses < allowed)) if np.quantile(misses, share) < allowed else None


def _typical(values: np.ndarray, share: float) -> np.ndarray:
    """The size within which that `share` of each column lies or, if that is zero, all of it."""
    within, largest = np.quantile(np.abs(values), [share, 1], axis=0, method="higher")
    return np.where(within > 0, within, np.where(largest > 0, largest, 1))


def _is_measurement(values: np.ndarray) -> bool:
    return has_many_values(np.bincount(pd.factorize(values)[0]))


def _commonest(values: np.ndarray) -> float:
    codes, found = pd.factorize(values)
    return found[np.bincount(codes).argmax()]
