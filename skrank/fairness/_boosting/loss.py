"""All that boosting needs to know of its loss.

`mass` is rows × labels: how much weight each row holds of each label. A loss is linear in it, so
the adversary can move it and the trees can be fitted to wherever it arrives.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

_FEW_ROWS = 256
_SMALL_COUNT = 10


class Line(NamedTuple):
    """A calibration: one slope, and an intercept for each margin."""

    slope: float
    intercepts: np.ndarray

    def __call__(self, margins: np.ndarray) -> np.ndarray:
        return self.slope * margins + self.intercepts


def typical_weight(weights: np.ndarray) -> float | None:
    """Return the weight of one observation, or None if the positive `weights` count rows.

    Counts are whole, and in a table of any length some are small. A survey's weights are not.
    """
    are_whole = np.isclose(weights, np.rint(weights), rtol=1e-6).mean() > 0.99
    if are_whole and (len(weights) <= _FEW_ROWS or np.mean(weights <= _SMALL_COUNT) >= 0.1):
        return None
    return float(np.average(weights, weights=weights))


@dataclass(frozen=True)
class Loss(ABC):
    """`together` says that a row's labels are one target, and so never part.

    `unit` is the :func:`typical_weight`.
    """

    together: ClassVar[bool]
    unit: float | None = field(default=None, kw_only=True)

    @abstractmethod
    def booster_parameters(self) -> dict[str, Any]:
        """Return what makes XGBoost start every margin at zero."""

    @abstractmethod
    def by_label(self, margins: np.ndarray) -> np.ndarray:
        """Return what a unit of each label's mass loses at each row."""

    @abstractmethod
    def derivatives(
        self, margins: np.ndarray, by_label: np.ndarray, mass: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian in the margins."""

    @abstractmethod
    def of_constant(self, mass: np.ndarray) -> float:
        """Return the mean loss of the best constant prediction."""

    @abstractmethod
    def calibration(self, held_out: tuple[np.ndarray, np.ndarray] | None) -> Line:
        """Fit a line to held-out margins and their mass. Without them, keep the slope."""

    @abstractmethod
    def slope_information(self, margins: np.ndarray, mass: np.ndarray) -> float:
        """Return what held-out rows tell of that slope: one over its squared relative error."""

    def label_weights(self, mass: np.ndarray) -> np.ndarray:
        """Return how much each label's mass counts."""
        return np.ones(mass.shape[1])

    def shares(self, mass: np.ndarray) -> np.ndarray:
        """Scale the mass so that its product with the loss by label is a mean."""
        return mass * (self.label_weights(mass) / mass.sum())

    def excess(self, mass: np.ndarray) -> float:
        """Return how far that mean lies above the true loss, whatever the margins."""
        return 0.0

    def observations(self, mass: np.ndarray) -> np.ndarray:
        """Return the weight of each distinct observation: by row, and by label unless together."""
        return mass.sum(axis=1, keepdims=True) if self.together else mass

    def has_repeats(self, mass: np.ndarray) -> bool:
        """Tell counts from weights.

        If the population repeats its rows, new rows will often be known ones, so a row's copies
        count one by one. Otherwise a heavy row is only important, and splitting it would leak.
        """
        conflicting = np.count_nonzero(self.observations(mass), axis=1) > 1
        are_few = len(mass) <= min(_FEW_ROWS, self.in_rows(mass).sum() / 10)
        return are_few or (self.unit is None and conflicting.mean() > 0.01)

    def in_rows(self, mass: np.ndarray) -> np.ndarray:
        return mass if self.unit is None else mass / self.unit

    def count(self, mass: np.ndarray) -> float:
        """Return how many observations the mass stands for."""
        n_distinct = np.count_nonzero(self.observations(mass))
        return float(max(n_distinct, self.in_rows(mass).sum() if self.has_repeats(mass) else 0))

    def effective_size(self, mass: np.ndarray) -> float:
        """Return how many evenly labelled rows would tell as much as these distinct ones."""
        counts = np.count_nonzero(self.observations(mass), axis=0)
        counts = counts[counts > 0]
        return float(len(counts) ** 2 / (1 / counts).sum())
