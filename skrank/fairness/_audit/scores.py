"""A classifier's scores for the audited classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.table.labels import positions_in
from skrank.fairness._measures.outcomes import Amounts, Outcomes


@dataclass(frozen=True)
class Scores:
    """`values` is rows by classes, or None if the model gives nothing but predictions."""

    values: np.ndarray | None = None
    are_probabilities: bool = False


def finest_method(estimator: Any) -> str:
    """Name the method whose output says the most."""
    return next(
        m for m in ("predict_proba", "decision_function", "predict") if hasattr(estimator, m)
    )


def read_scores(estimator: Any, X: Any, outcomes: Outcomes | Amounts) -> Scores:
    """A class that the model does not know scores 0 in every row."""
    method = finest_method(estimator)
    if isinstance(outcomes, Amounts) or method == "predict":
        return Scores()
    known = np.asarray(getattr(estimator, "classes_", outcomes.classes))
    values = np.asarray(getattr(estimator, method)(X), dtype=np.float64)
    if method == "decision_function" and values.ndim == 1:
        values = np.column_stack([-values, values])
    if values.shape[1:] != (len(known),):
        if method == "decision_function":  # It is one class against another, for each pair.
            return Scores()
        raise ValueError(
            f"predict_proba gave shape {values.shape} for {len(known)} classes. It must give one "
            "column for each of the estimator's classes_."
        )
    padded = np.column_stack([values, np.zeros(len(values))])
    return Scores(padded[:, positions_in(known, outcomes.classes)], method == "predict_proba")
