"""True and predicted classes, and whether the second say anything about the first."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.table.labels import positions_in, read_classes

LEAST_LEAD = 0.01  # In balanced accuracy. A model with less has learned next to nothing.


@dataclass(frozen=True)
class Outcomes:
    """True and predicted positions in `classes`, and that of the positive class."""

    classes: pd.Index
    truth: np.ndarray
    predicted: np.ndarray
    positive: int

    @property
    def is_constant(self) -> bool:
        """Whether rows of different classes all get one prediction."""
        return not np.ptp(self.predicted) and bool(np.ptp(self.truth))

    def lead_over_chance(self) -> tuple[float, float]:
        """Return the balanced accuracy less that of guessing, and the standard error of a guess.

        Both are NaN where the rows have one class.
        """
        n_classes = len(self.classes)
        sizes = np.bincount(self.truth, minlength=n_classes)
        present = sizes > 0
        if present.sum() < 2:
            return np.nan, np.nan
        hits = np.bincount(self.truth, self.truth == self.predicted, n_classes)[present]
        shares = np.bincount(self.predicted, minlength=n_classes)[present] / len(self.truth)
        error = np.sqrt((shares * (1 - shares) / sizes[present]).sum()) / present.sum()
        return float(np.mean(hits / sizes[present] - shares)), float(error)


def read_outcomes(y_true: Any, y_pred: Any, pos_label: Any = None) -> Outcomes:
    """Number the classes that occur in either vector."""
    true_classes, truth = read_classes(y_true, "y_true")
    predicted_classes, predicted = read_classes(y_pred, "y_pred", len(truth))
    try:
        labels = sorted({*true_classes.tolist(), *predicted_classes.tolist()})
    except TypeError:
        raise ValueError(
            f"The true labels are like {true_classes.tolist()[0]!r}, but the predicted ones are "
            f"like {predicted_classes.tolist()[0]!r}. Give both in one coding."
        ) from None
    if pos_label is not None and pos_label not in labels:
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes {labels}.")
    return Outcomes(
        pd.Index(labels, name="class"),
        positions_in(labels, true_classes)[truth],
        positions_in(labels, predicted_classes)[predicted],
        len(labels) - 1 if pos_label is None else labels.index(pos_label),
    )
