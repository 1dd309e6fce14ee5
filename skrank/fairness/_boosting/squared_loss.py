"""The squared error of a standardised target, whose two labels are its lowest and highest value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank.fairness._boosting.loss import Line, Loss


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """A row's mass is its weight, shared between the `ends` so that their mean is its target."""

    ends: np.ndarray
    together = True

    def targets(self, mass: np.ndarray) -> np.ndarray:
        return mass @ self.ends / mass.sum(axis=1)

    def booster_parameters(self) -> dict[str, Any]:
        return {"objective": "reg:squarederror", "base_score": 0.0, "max_delta_step": 0}

    def by_label(self, margins: np.ndarray) -> np.ndarray:
        return np.square(margins[:, None] - self.ends)

    def derivatives(
        self, margins: np.ndarray, by_label: np.ndarray, mass: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = mass[:, 0] + mass[:, 1]
        return weights * margins - mass @ self.ends, weights

    def excess(self, mass: np.ndarray) -> float:
        shares = mass[:, 0] * mass[:, 1] / mass.sum(axis=1)
        return float(np.ptp(self.ends) ** 2 * shares.sum() / mass.sum())

    def of_constant(self, mass: np.ndarray) -> float:
        return float(np.cov(self.targets(mass), aweights=mass.sum(axis=1), ddof=0))

    def calibration(self, held_out: tuple[np.ndarray, np.ndarray] | None) -> Line:
        """Least squares, with one more row's worth of evidence for a slope of 1."""
        if held_out is None:
            return Line(1.0, np.zeros(1))
        margins, mass = held_out
        (spread, shared), _ = self._covariance(margins, mass)
        prior = 1 / self.count(mass)
        slope = max((shared + prior) / (spread + prior), 0.02)
        residuals = self.targets(mass) - slope * margins
        return Line(slope, np.average(residuals, weights=mass.sum(axis=1), keepdims=True))

    def slope_information(self, margins: np.ndarray, mass: np.ndarray) -> float:
        (spread, shared), (_, total) = self._covariance(margins, mass)
        return self.count(mass) * shared**2 / max(spread * total - shared**2, 1e-12)

    def _covariance(self, margins: np.ndarray, mass: np.ndarray) -> np.ndarray:
        return np.cov(margins, self.targets(mass), aweights=mass.sum(axis=1), ddof=0)
