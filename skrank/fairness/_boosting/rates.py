"""The groups' rates that a limit compares, and how far apart each pair of them may be."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skrank.fairness._attributes.groups import Groups

MAX_RATES = 200
_CAUTION = 1.5  # Standard errors by which to aim inside a limit.


class Comparison(NamedTuple):
    """Compare the groups' means of one `output`, in the rows with a `label` or in all.

    A gap is at most `limit`, or a ratio at least that. `about` names the rows, for messages.
    """

    output: int
    label: int | None
    limit: float
    is_ratio: bool
    about: str


class Reached(NamedTuple):
    """The worst gap and ratio among the groups that can be judged, with standard errors."""

    gap: float
    gap_error: float
    impact_ratio: float
    impact_ratio_error: float


class Rates:
    """Rate c is ``weights[c] @ outputs[:, output[c]]``, and rests on ``sizes[c]`` observations.

    Each is of one group, in one of the `comparisons`. A `family` is those of one protected column.
    """

    def __init__(
        self, comparisons: list[Comparison], parts: list[Groups], mass: np.ndarray, are_counts: bool
    ) -> None:
        blocks, self.names, self.comparisons, family = [], [], [], []
        for number, (comparison, part) in enumerate(product(comparisons, parts)):
            own = mass.sum(axis=1) if comparison.label is None else mass[:, comparison.label]
            shape = len(part.labels), len(mass)
            block = sparse.csr_array((own, (part.codes, np.arange(len(mass)))), shape)
            block.eliminate_zeros()
            present = np.flatnonzero(np.diff(block.indptr))
            blocks.append(block[present])
            self.names += [
                f"{part.labels.name}={part.labels[g]}{comparison.about}" for g in present
            ]
            self.comparisons += [comparison] * len(present)
            family += [number] * len(present)
        weights = sparse.vstack(blocks, format="csr")
        totals = weights.sum(axis=1)
        self.sizes = totals**2 / weights.power(2).sum(axis=1)
        self.sizes = np.maximum(self.sizes, totals) if are_counts else self.sizes
        self.weights = sparse.csr_array(weights / totals[:, None])
        self.output = np.array([each.output for each in self.comparisons])
        self.family = np.array(family)

    def of(self, outputs: np.ndarray) -> np.ndarray:
        return (self.weights @ outputs)[np.arange(len(self.output)), self.output]

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Replace each rate's value by the mean over its family's rows."""
        totals = np.bincount(self.family, self.sizes * values)
        return (totals / np.maximum(np.bincount(self.family, self.sizes), 1e-300))[self.family]

    def variances(self, outputs: np.ndarray) -> np.ndarray:
        """Pooling keeps a small group's rate of 0 or 1 from seeming exact."""
        within = self.of(np.square(outputs)) - np.square(self.of(outputs))
        return self.pooled(within.clip(0)) / self.sizes


def check_rate_count(comparisons: list[Comparison], parts: list[Groups]) -> None:
    n_rates = len(comparisons) * sum(len(part.labels) for part in parts)
    if n_rates > MAX_RATES:
        raise ValueError(
            f"The limits would compare {n_rates:,} rates (groups × classes), over the limit of "
            f"{MAX_RATES}. Merge rare groups, or cut a numeric column with bins."
        )


class Pairs:
    """Every ordered pair of one family's rates. Pair p's limit holds if its `excess` is at most 0.

    Its `aim` is negative, so as to leave room for noise. That room shrinks, and then turns into
    slack, where a pair is too noisy to be judged.
    """

    def __init__(self, rates: Rates, outputs: np.ndarray) -> None:
        self.rates = rates
        is_pair = (rates.family[:, None] == rates.family) & ~np.eye(len(rates.family), dtype=bool)
        self.high, self.low = np.nonzero(is_pair)
        limits = np.array([each.limit for each in rates.comparisons])[self.high]
        self.is_ratio = np.array([each.is_ratio for each in rates.comparisons])[self.high]
        self.factor = np.where(self.is_ratio, limits, 1.0)
        self.allowed = np.where(self.is_ratio, 0.0, limits)
        typical = rates.pooled(rates.of(outputs))[self.high]
        # How far apart equal rates may drift: the scale of everything else.
        self.room = np.maximum(np.where(self.is_ratio, (1 - limits) * typical, limits), 1e-9)
        errors = self._errors(rates.variances(outputs), self.factor)
        caution = np.maximum(-_CAUTION * errors, -0.75 * self.room)
        self.aim = np.maximum(caution, errors - _CAUTION * self.room)
        self.is_judged = self.aim <= 0

    def differences(self, values: np.ndarray) -> np.ndarray:
        """Apply each pair to the rates, or to their derivatives."""
        return (self.factor * values[self.high].T - values[self.low].T).T

    def excess(self, values: np.ndarray) -> np.ndarray:
        return self.differences(values) - self.allowed

    def reached(self, outputs: np.ndarray) -> Reached:
        values, variances = self.rates.of(outputs), self.rates.variances(outputs)
        high, low = values[self.high], values[self.low]
        gaps = np.where(self.is_judged & ~self.is_ratio, high - low, np.nan)
        ratios = np.divide(low, high, out=np.full(len(low), np.nan), where=high > 0)
        ratio_errors = self._errors(variances, ratios) / np.maximum(high, 1e-9)
        gap, gap_error = _largest(gaps, self._errors(variances, 1.0))
        ratio, error = _largest(
            np.where(self.is_judged & self.is_ratio, -ratios, np.nan), ratio_errors
        )
        return Reached(gap, gap_error, -ratio, error)

    def small_groups(self) -> list[str]:
        """Name the smaller side of each pair that cannot be judged."""
        sizes, high, low = self.rates.sizes, self.high[~self.is_judged], self.low[~self.is_judged]
        smaller = np.unique(np.where(sizes[high] <= sizes[low], high, low))
        return list(dict.fromkeys(self.rates.names[c] for c in smaller))

    def _errors(self, variances: np.ndarray, factor: np.ndarray | float) -> np.ndarray:
        return np.sqrt(factor**2 * variances[self.high] + variances[self.low])


def _largest(values: np.ndarray, errors: np.ndarray) -> tuple[float, float]:
    """Two errors reach as high as any pair's do, since a noisier one may be the true largest."""
    if np.isnan(values).all():
        return np.nan, np.nan
    return float(np.nanmax(values)), float(np.nanmax(values + 2 * errors) - np.nanmax(values)) / 2
