"""From the caller's y and weights to the mass that is trained on, with its loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skrank._core.checks import check_vector
from skrank._core.table.bins import quantile_cuts
from skrank._core.table.containers import as_column
from skrank._core.table.labels import positions_in, read_classes
from skrank._core.table.values import as_numbers, column_kind
from skrank.fairness._boosting.log_loss import LogLoss
from skrank.fairness._boosting.loss import typical_weight
from skrank.fairness._boosting.squared_loss import SquaredLoss
from skrank.fairness._transport.problem import as_mix


class Classes:
    """The classes of the `kept` rows.

    Rows merge whatever their class, so there is no `key`. Once they have, `gather` sets the rest.
    """

    key, scale, shift = None, 1.0, 0.0

    def __init__(self, y: Any, n_rows: int, kept: np.ndarray, class_weight: Any) -> None:
        classes, labels = read_classes(y, "y", n_rows)
        present, self.labels = np.unique(labels[kept], return_inverse=True)
        self.classes, self._class_weight = classes[present], class_weight
        self.values, self.n_labels = self.classes[self.labels], len(present)
        if self.n_labels < 2:
            raise ValueError(
                f"y has only one class, {self.classes.tolist()[0]!r}, among the rows with any "
                "weight. A classifier needs at least two."
            )

    def gather(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Add up the weights by distinct row and label. Column k is of the class ``order[k]``.

        The columns are ordered by their content, so that the labels' names cannot change the fit.
        """
        shape = rows.max() + 1, self.n_labels
        mass = np.bincount(rows * shape[1] + self.labels, weights, np.prod(shape)).reshape(shape)
        self.order = np.argsort(
            -(np.sqrt(np.arange(1.0, shape[0] + 1))[:, None] * mass).sum(axis=0)
        )
        self.labels, mass = np.argsort(self.order)[self.labels], mass[:, self.order]
        self.loss = LogLoss(
            _class_prior(self._class_weight, self.classes[self.order], mass.sum(0)),
            unit=typical_weight(weights),
        )
        return np.ascontiguousarray(mass)

    def strata(self, mass: np.ndarray) -> np.ndarray:
        """Return what reweighing makes independent of the group, for each observation."""
        return np.broadcast_to(np.arange(self.n_labels), mass.shape)

    def validation_mass(self, y: Any, n_rows: int) -> np.ndarray:
        found, labels = read_classes(y, "y_val", n_rows)
        places = positions_in(self.classes[self.order], found)
        if places.min() < 0:
            raise ValueError(
                f"y_val has the label {found.tolist()[places.argmin()]!r}, which y does not. "
                "Drop those rows."
            )
        return np.eye(self.n_labels)[places[labels]]


class Amounts:
    """The continuous targets of the `kept` rows, as for `Classes`. Rows merge only if equal in y.

    The trees learn ``(y - shift) / scale``.
    """

    n_labels, order = 2, np.arange(2)

    def __init__(self, y: Any, n_rows: int, kept: np.ndarray) -> None:
        self.key = self.values = _read_amounts(y, "y", n_rows)[kept]
        self.labels = np.zeros(len(kept), np.intp)
        if len(kept) == 1:
            raise ValueError("A regressor cannot be fitted to 1 sample. Give at least two.")

    def gather(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights, targets = np.bincount(rows, weights), np.empty(rows.max() + 1)
        targets[rows] = self.values
        low, span = targets.min(), np.ptp(targets) or 1.0
        unit = (targets - low) / span  # Cannot overflow when squared.
        mean, spread = (
            np.average(unit, weights=weights),
            np.cov(unit, aweights=weights, ddof=0) ** 0.5,
        )
        self.shift, self.scale = float(low + span * mean), float(span * (spread or 1.0))
        self.loss = SquaredLoss(
            (np.array([0.0, 1.0]) - mean) / (spread or 1.0), unit=typical_weight(weights)
        )
        return np.column_stack([1 - unit, unit]) * weights[:, None]

    def strata(self, mass: np.ndarray) -> np.ndarray:
        targets = self.loss.targets(mass).round(9)
        return np.digitize(targets, quantile_cuts(targets, 10, mass.sum(axis=1)))[:, None]

    def validation_mass(self, y: Any, n_rows: int) -> np.ndarray:
        return as_mix((_read_amounts(y, "y_val", n_rows) - self.shift) / self.scale, self.loss.ends)


Target = Classes | Amounts


def _read_amounts(y: Any, name: str, n_rows: int) -> np.ndarray:
    values = as_column(np.asarray(check_vector(y, name, n_rows)))
    if column_kind(values, name) == "time":
        raise ValueError(f"{name} holds times. Convert them to numbers, in the unit to predict.")
    amounts = np.asarray(as_numbers(values, "number", name), dtype=np.float64)
    if np.isnan(amounts).any():
        raise ValueError(
            f"{name} must hold numbers, but holds {values[np.isnan(amounts)][0]!r}. Drop those "
            "rows, or use BuDROClassifier for classes."
        )
    return check_vector(amounts, name)


def _class_prior(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the share of each class that the probabilities assume."""
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        weights = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
        # An extra key may be a class that this fold lacks; beside a missing one it is a mistake.
        if (extra := set(class_weight) - set(labels)) and set(labels) - set(class_weight):
            raise ValueError(f"class_weight names {extra.pop()!r}, but y holds {sorted(labels)}.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError(f"class_weight must be finite and positive; got {class_weight!r}.")
        totals = totals * weights
    elif class_weight == "balanced":
        totals = np.ones(len(classes))
    elif class_weight is not None:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    return np.maximum(totals / totals.sum(), 1e-15)
