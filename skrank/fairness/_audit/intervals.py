"""Intervals for the groups' rates and means, and for the gaps and ratios between them.

A rate has Jeffreys' interval. A mean has Student's, lengthened on the side of a long tail. A pair's
interval is put together from its two groups' by Newcombe's method, so nothing is drawn at random.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from skrank.fairness._measures.gaps import share


@dataclass(frozen=True)
class Estimates:
    """One value per group, and how many equally weighted rows would make it as precise.

    A mean also has the standard `deviation` of its rows, and their `skew`. A rate has neither.
    """

    value: np.ndarray
    size: np.ndarray
    deviation: np.ndarray | None = None
    skew: float = 0.0

    def bounds(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends beyond each of which the truth lies with probability `tail`."""
        if self.deviation is not None:
            reach, error = -stdtrit(self.size, tail), self.deviation / np.sqrt(self.size)
            # Cornish and Fisher's first term, for a studentised mean.
            lean = self.skew * (2 * ndtri(tail) ** 2 + 1) / (6 * np.sqrt(self.size))
            below, above = reach - lean.clip(max=0), reach + lean.clip(min=0)
            return self.value - below * error, self.value + above * error
        hits, misses = self.size * self.value + 0.5, self.size * (1 - self.value) + 0.5
        low, high = betaincinv(hits, misses, tail), 1 - betaincinv(misses, hits, tail)
        return np.minimum(low, self.value), np.maximum(high, self.value)

    def where(self, is_kept: np.ndarray) -> "Estimates":
        """Make the other groups' values undefined."""
        return replace(self, value=np.where(is_kept, self.value, np.nan))

    def complement(self) -> "Estimates":
        return replace(self, value=1 - self.value)


class Interval(NamedTuple):
    value: float
    low: float
    high: float


UNDEFINED = Interval(np.nan, np.nan, np.nan)


def group_rates(codes: np.ndarray, is_hit: np.ndarray, weights: np.ndarray) -> Estimates:
    """Return each group's weighted share of hits. It is undefined for a group with no weight."""
    total, squares = np.bincount(codes, weights), np.bincount(codes, weights**2)
    rate = share(np.bincount(codes, weights * is_hit), total).clip(0, 1)
    # Kish's size is too large where the heavy rows are the ones that stand out.
    variance = share(np.bincount(codes, (weights * (is_hit - rate[codes])) ** 2), total**2)
    return Estimates(rate, np.fmin(share(total**2, squares), share(rate * (1 - rate), variance)))


def group_means(
    codes: np.ndarray, values: np.ndarray, weights: np.ndarray, usual: float | None = None
) -> Estimates:
    """Return each group's weighted mean. Every group must have some weight.

    One row's worth of the `usual` variance, by default everybody's, gives a width to a group of
    one row or of equal values. The skew is everybody's too, since a small group has seldom drawn
    the tail that it needs to allow for.
    """
    total, squares = np.bincount(codes, weights), np.bincount(codes, weights**2)
    mean, size = np.bincount(codes, weights * values) / total, total**2 / squares
    residuals = values - mean[codes]
    variance = np.bincount(codes, (weights * residuals) ** 2) / squares
    residuals = residuals / (np.sqrt(np.average(residuals**2, weights=weights)) or 1.0)
    skew = float(np.average(residuals * residuals**2, weights=weights))
    if usual is None:
        usual = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    return Estimates(mean, size, np.sqrt(variance + usual / size), skew)


def auc_size(auc: np.ndarray, n_positive: np.ndarray, n_negative: np.ndarray) -> np.ndarray:
    """Return the rows behind a rate that is as precise as this AUC, by Hanley and McNeil."""
    per_row = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return n_positive * n_negative / (1 + ((n_positive + n_negative) / 2 - 1) * per_row)


def gap_intervals(rates: list[Estimates], confidence: float) -> list[Interval]:
    """Return each rate's highest value minus its lowest, with ends that hold for all together.

    Noise only ever widens a range, so the lower end shares its chance of error among all the
    pairs. The upper end need not: it is wrong only if the truly widest pair's is.
    """
    strict, plain = _tails(rates, confidence)
    found = []
    for rate in rates:
        if not _n_pairs(rate):
            found.append(UNDEFINED)
            continue
        gap = np.nanmax(rate.value) - np.nanmin(rate.value)
        low, high = _least_differences(rate, strict), -_least_differences(rate, plain)
        found.append(Interval(gap, max(np.nanmax(low), 0.0), np.nanmax(high)))
    return found


def ratio_interval(rates: list[Estimates], confidence: float) -> Interval:
    """Return the least ratio of two groups' values of any rate, with ends as for a gap."""
    strict, plain = _tails(rates, confidence)
    found = [
        (
            np.nanmin(rate.value) / np.nanmax(rate.value),
            np.nanmin(_least_ratios(rate, plain)),
            1 / max(np.nanmax(_least_ratios(rate, strict)), 1.0),
        )
        for rate in rates
        if _n_pairs(rate) and np.nanmax(rate.value) > 0
    ]
    return Interval(*np.min(found, axis=0)) if found else UNDEFINED


def _n_pairs(rate: Estimates) -> int:
    n_groups = int(np.isfinite(rate.value).sum())
    return n_groups * (n_groups - 1)


def _tails(rates: list[Estimates], confidence: float) -> tuple[float, float]:
    return (1 - confidence) / max(sum(map(_n_pairs, rates)), 2), (1 - confidence) / 2


def _least_differences(rate: Estimates, tail: float) -> np.ndarray:
    """The lower end for row's value minus column's, for each pair of groups."""
    value, (low, high) = rate.value, rate.bounds(tail)
    ends = value[:, None] - value - np.hypot((value - low)[:, None], high - value)
    np.fill_diagonal(ends, np.nan)
    return ends


def _least_ratios(rate: Estimates, tail: float) -> np.ndarray:
    """The lower end for row's value over column's: a quadratic's root, in its stable form."""
    value, (low, high) = rate.value, rate.bounds(tail)
    product, above = np.outer(value, value), (low * (2 * value - low))[:, None]
    root = np.sqrt(np.maximum(product**2 - above * high * (2 * value - high), 0))
    ends = above / np.maximum(product + root, np.finfo(float).tiny)
    np.fill_diagonal(ends, np.nan)
    return ends
