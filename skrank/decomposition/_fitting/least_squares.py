"""Random starts that have already found what least squares on standardised features can see.

A few rows that differ greatly count for more in squares than in a likelihood, so least squares
finds rare programs that the likelihood can keep but seldom finds. It is cheap, since it runs on a
low-rank sketch of the counts that all starts share.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skrank._core.jit import kernel
from skrank.decomposition._fitting.start import count_products, principal_axes, unit_sums
from skrank.decomposition._kernels.lanes import WIDTH, padded, padded_zeros
from skrank.decomposition._kernels.sparse import TINY
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.likelihood import Factors

_POWER_STEPS = 10
_STEPS = 60
_MOMENTUM = 0.7
_LEAST = 1e-9
_BACKGROUND = 0.05  # Mixed into both factors, whose zeros multiplicative updates could not leave.


@dataclass(frozen=True)
class Sketch:
    """``by_row.T @ by_feature`` is close to the counts, over `spreads` and the roots of depths."""

    by_row: np.ndarray
    by_feature: np.ndarray
    spreads: np.ndarray
    counts: Counts

    @classmethod
    def of(
        cls, counts: Counts, spreads: np.ndarray, k: int, n_batches: int, rng: np.random.Generator
    ) -> Self:
        """Keep the mean and the leading axes within batches."""
        per_feature = np.square(spreads.min() / spreads) / max(counts.feature_totals.max(), TINY)
        basis = padded(
            principal_axes(counts, per_feature, k + WIDTH, n_batches, _POWER_STEPS, rng)[0]
        )
        sums = count_products(counts, basis, padded_zeros(len(spreads), basis.shape[1]))[1]
        depths = counts.row_totals / max(counts.row_totals.mean(), TINY)
        by_row = np.vstack([np.ones(len(basis)), basis.T]) * np.sqrt(depths)
        by_feature = np.vstack([counts.feature_totals, sums.T]) / (len(basis) * spreads)
        return cls(by_row.astype(np.float32), by_feature.astype(np.float32), spreads, counts)

    def start(self, k: int, rng: np.random.Generator) -> Factors:
        """Fit k components from random ones, by coordinate descent with momentum."""
        sides = self.by_row, self.by_feature
        size = float(np.sqrt(self.by_feature[0].mean() / k))
        points = [size * abs(rng.standard_normal((k, side.shape[1]), np.float32)) for side in sides]
        last = list(points)
        for step in range(_STEPS):
            momentum = _MOMENTUM if 3 < step < _STEPS - 2 else 0.0
            for own, other in ((0, 1), (1, 0)):
                targets = points[other] @ sides[other].T @ sides[own]
                new = points[own].copy()
                _descend(new, targets, points[other] @ points[other].T, np.empty_like(new[0]))
                points[own], last[own] = np.maximum(new + momentum * (new - last[own]), _LEAST), new
        profiles = points[1].T * (self.spreads / self.spreads.max())[:, None]
        shares = unit_sums(points[0] * profiles.sum(axis=0)[:, None]).T
        frequencies = unit_sums(self.counts.feature_totals)[:, None]
        return Factors.of(
            ((1 - _BACKGROUND) * shares + _BACKGROUND / k) * self.counts.row_totals[:, None],
            (1 - _BACKGROUND) * unit_sums(profiles) + _BACKGROUND * frequencies,
        )


@kernel
def _descend(factor: np.ndarray, targets: np.ndarray, gram: np.ndarray, slope: np.ndarray) -> None:
    """Give each row of `factor` in turn its best positive values, twice over."""
    for turn in range(2 * len(factor)):
        k = turn % len(factor)
        for entry in range(len(slope)):
            slope[entry] = targets[k, entry]
        for other in range(len(factor)):
            weight = gram[k, other]
            for entry in range(len(slope)):
                slope[entry] -= weight * factor[other, entry]
        step = np.float32(1 / max(gram[k, k], _LEAST))
        for entry in range(len(slope)):
            factor[k, entry] = max(factor[k, entry] + step * slope[entry], np.float32(_LEAST))
