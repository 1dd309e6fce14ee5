"""All that boosting knows of its loss.

`mass` is rows × labels: how much weight each row holds of each label. Two classes have one margin
per row, for the second against the first, and more classes have one each.
"""

from typing import Any

import numpy as np


class LogLoss:
    """The log loss, with every class given the same weight."""

    def booster_parameters(self, n_classes: int) -> dict[str, Any]:
        """Return what makes XGBoost start every margin at zero."""
        if n_classes == 2:
            return {"objective": "binary:logistic", "base_score": 0.5}
        return {"objective": "multi:softprob", "base_score": 0.0, "num_class": n_classes}

    def first_margins(self, mass: np.ndarray) -> np.ndarray:
        return np.zeros(len(mass) if mass.shape[1] == 2 else mass.shape)

    def logits(self, margins: np.ndarray) -> np.ndarray:
        """Return a column for every class, also where there are two."""
        return np.column_stack([np.zeros(len(margins)), margins]) if margins.ndim == 1 else margins

    def by_label(self, margins: np.ndarray) -> np.ndarray:
        """Return what a unit of each label's mass loses at each row."""
        if margins.ndim == 1:
            loss = np.empty((len(margins), 2))
            shared = np.log1p(np.exp(-np.abs(margins)))
            loss[:, 0] = shared + np.maximum(margins, 0)
            loss[:, 1] = shared - np.minimum(margins, 0)
            return loss
        loss = margins.max(axis=1, keepdims=True) - margins
        return loss + np.log(np.exp(-loss).sum(axis=1, keepdims=True))

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        return np.exp(-self.by_label(margins))

    def likeliest(self, margins: np.ndarray) -> np.ndarray:
        return (margins > 0).astype(int) if margins.ndim == 1 else margins.argmax(axis=1)

    def derivatives(self, loss: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian in the margins that have this `loss` by label."""
        probability = np.exp(-loss)
        if mass.shape[1] == 2:
            (p0, p1), (mass0, mass1) = probability.T, mass.T
            return mass0 * p1 - mass1 * p0, (mass0 + mass1) * np.maximum(p0 * p1, 1e-9)
        total = mass.sum(axis=1, keepdims=True)
        curvature = np.maximum(2 * probability * (1 - probability), 1e-9)  # As in XGBoost 3.0.
        return total * probability - mass, total * curvature

    def label_weights(self, mass: np.ndarray) -> np.ndarray:
        """Return the weights that give every class with any mass the same, and keep the total."""
        totals = mass.sum(axis=0)
        even = totals.sum() / np.count_nonzero(totals)
        return np.divide(even, totals, out=np.zeros(len(totals)), where=totals > 0)

    def shares(self, mass: np.ndarray) -> np.ndarray:
        """Scale the mass so that its product with the loss by label is the mean loss."""
        return mass * (self.label_weights(mass) / mass.sum())

    def of_constant(self, mass: np.ndarray) -> float:
        """Return the mean loss of the best constant prediction."""
        return np.log(np.count_nonzero(mass.any(axis=0)))

    def accuracy(self, margins: np.ndarray, mass: np.ndarray) -> float:
        """Return the balanced accuracy."""
        return self.shares(mass)[np.arange(len(mass)), self.likeliest(margins)].sum()


LOG_LOSS = LogLoss()
