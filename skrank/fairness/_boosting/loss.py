"""All that boosting needs to know of its loss.

`mass` is rows × labels: how much weight each row holds of each label. A loss is linear in it, so
the adversary can move it and the trees can be fitted to wherever it arrives.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

_FEW_ROWS = 256


class Line(NamedTuple):
    """A calibration: one slope, and an intercept for each margin."""

    slope: float
    intercepts: np.ndarray

    def __call__(self, margins: np.ndarray) -> np.ndarray:
        return self.slope * margins + self.intercepts


class Loss(ABC):
    """`together` says that a row's labels are one target, and so never part."""

    together: bool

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
        return conflicting.mean() > 0.01 or len(mass) <= min(_FEW_ROWS, mass.sum() / 10)

    def count(self, mass: np.ndarray) -> float:
        """Return how many observations the mass stands for."""
        n_distinct = np.count_nonzero(self.observations(mass))
        return float(max(n_distinct, mass.sum() if self.has_repeats(mass) else 0))

    def effective_size(self, mass: np.ndarray) -> float:
        """Return how many evenly labelled rows would tell as much as these distinct ones."""
        counts = np.count_nonzero(self.observations(mass), axis=0)
        counts = counts[counts > 0]
        return float(len(counts) ** 2 / (1 / counts).sum())
