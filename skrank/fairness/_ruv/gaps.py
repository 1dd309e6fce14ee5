"""Check that a variable's clear gaps do close, on the rows themselves, and correct its target.

A gap is a difference between a part of the rows and all of them: in a category's share, in a
number's mean, or in how often that is missing. Shrinkage and the luck of the hash leave some.
"""

from collections.abc import Sequence

import numpy as np

from skrank.fairness._ruv.people import People
from skrank.fairness._ruv.scales import NumberScale, Scale
from skrank.fairness._ruv.tilts import standard_scores, tilt_by

_GAP_LEFT = 0.05


class Gaps:
    """A variable's gaps before it moves, and where they should end: at the `explained` ones.

    `scores` are further quantities whose means must agree, each given level by level. A miss of
    `tolerance` standard errors is always allowed.
    """

    def __init__(
        self,
        scale: Scale,
        levels: np.ndarray,
        people: People,
        partitions: list[np.ndarray],
        explained: list[np.ndarray],
        strength: float,
        scores: Sequence[np.ndarray] = (),
        tolerance: float = 0.1,
    ) -> None:
        self._scale, self._people, self._partitions = scale, people, partitions
        self._scores = scores
        self._values = None
        if isinstance(scale, NumberScale) and len(scale.lows) > 2:
            self._values = standard_scores(scale, np.bincount(levels, people.weights))[1]
        self._goals = []
        both = (people.tables(levels, scale.n_levels, partitions, flag) for flag in (False, True))
        for table, squares, fair in zip(*both, explained, strict=True):
            (gaps, variances), kept = self._measure(table), self._measure(fair)[0]
            gaps -= kept
            weights, squares = (each.sum(axis=1, keepdims=True) for each in (table, squares))
            noise = np.sqrt(variances * squares * (1 - weights / weights.sum()).clip(0))
            noise = np.where(weights > 0, noise / (weights + 1e-300), 1) + 1e-12
            bar = max(3.1, np.sqrt(2 * np.log(gaps.size)) + 0.7)
            doubt = ((bar + 0.7 - np.abs(gaps) / noise) / 0.7).clip(0, 1)
            slack = _GAP_LEFT * np.abs(gaps) + doubt * np.maximum(np.abs(gaps), 2 * noise)
            self._goals.append((kept + (1 - strength) * gaps, slack + tolerance * noise))

    def errors(self, levels: np.ndarray) -> tuple[float, list[np.ndarray]]:
        """Return the worst miss in units of its slack, and the misses that need correcting."""
        worst, errors = 0.0, []
        tables = self._people.tables(levels, self._scale.n_levels, self._partitions)
        for table, (goal, slack) in zip(tables, self._goals, strict=True):
            misses = self._measure(table)[0] - goal
            worst = max(worst, (np.abs(misses) / slack).max())
            errors.append(misses - misses.clip(-slack / 2, slack / 2))
        return worst, errors

    def correct(self, target: np.ndarray, sizes: np.ndarray, errors: list[np.ndarray]) -> None:
        """Change `target`, in place, by minus the `errors`. `sizes` is leaves by groups."""
        for parts, both in zip(self._partitions, errors, strict=True):
            others, error = np.hsplit(both, [len(self._scores)])
            for score, miss in zip(self._scores, others.T, strict=True):
                if miss.any():  # Scores are alike, so each mends only a share.
                    tilt_by(target, sizes, parts, score, -miss / others.any(axis=0).sum() ** 0.5)
            if self._values is not None:
                tilt_by(target, sizes, parts, self._values, -error[:, 0])
                if not self._scale.has_missing:
                    continue
            first = 0 if self._values is None else -1
            wanted = _shares(target, sizes, parts)[:, first:] - error[:, first:]
            for _ in range(4):
                ratios = wanted / (_shares(target, sizes, parts)[:, first:] + 1e-12)
                target[..., first:] *= ratios.clip(0.5, 2)[parts]
                target /= target.sum(axis=2, keepdims=True)

    def _measure(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gaps, parts by quantities, and each quantity's variance."""
        table = np.vstack([table, table.sum(axis=0)]).clip(0)
        means = table / (table.sum(axis=1, keepdims=True) + 1e-300)
        variances = means[-1] * (1 - means[-1])
        if self._values is not None:
            present = table[:, : len(self._values)]
            missing = means[:, -1] * self._scale.has_missing
            means = np.column_stack([present @ self._values / (present.sum(1) + 1e-300), missing])
            variances = np.array([1 / (1 - missing[-1]), missing[-1] * (1 - missing[-1])])
        if self._scores:
            present = table[:, : len(self._scores[0])]
            others = present @ np.transpose(self._scores) / (present.sum(1, keepdims=True) + 1e-300)
            means, variances = np.hstack([others, means]), np.append([1] * len(others.T), variances)
        return (means[:-1] - means[-1]) * (table[:-1].sum(axis=1, keepdims=True) > 1e-12), variances


def _shares(target: np.ndarray, sizes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Return each part's shares of the levels, over all leaves."""
    totals = np.zeros((parts.max() + 1, target.shape[2]))
    np.add.at(totals, parts, np.einsum("lg,lgk->gk", sizes + 1e-12, target))
    return totals / totals.sum(axis=1, keepdims=True)
