"""True and predicted classes or amounts, and whether the second say anything about the first."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from skrank._core.checks import check_choice, check_sample_weight, check_vector
from skrank._core.table.bins import FEW_VALUES, has_many_values
from skrank._core.table.labels import encode_labels, positions_in

LEAST_LEAD = 0.01  # In balanced accuracy or R². A model with less has learned next to nothing.
TARGET_TYPES = ("auto", "classes", "continuous")

Encoded = tuple[np.ndarray, np.ndarray]  # The sorted values, and each row's position among them.


@dataclass(frozen=True)
class Outcomes:
    """True and predicted positions in `classes`, and those of the classes that count as positive.

    That is one class, unless there are more than two and the user named none.
    """

    classes: pd.Index
    truth: np.ndarray
    predicted: np.ndarray
    positives: list[int]
    weights: np.ndarray | None = None

    @property
    def positive_label(self) -> Any:
        return self.classes.tolist()[self.positives[0]] if len(self.positives) == 1 else None

    @property
    def is_constant(self) -> bool:
        """Whether rows of different classes all get one prediction."""
        return not np.ptp(self.predicted) and bool(np.ptp(self.truth))

    def lead_over_chance(self) -> tuple[float, float]:
        """Return the balanced accuracy less that of guessing, and the standard error of a guess.

        Both are NaN where the rows have one class.
        """
        n_classes, weights = len(self.classes), row_weights(self)
        sizes = np.bincount(self.truth, weights, n_classes)
        present = sizes > 0
        if present.sum() < 2:
            return np.nan, np.nan
        hits, squares = (
            np.bincount(self.truth, weights * each, n_classes)[present]
            for each in (self.truth == self.predicted, weights)
        )
        shares = np.bincount(self.predicted, weights, n_classes)[present] / weights.sum()
        variances = shares * (1 - shares).clip(0) * squares / sizes[present] ** 2
        lead = np.mean(hits / sizes[present] - shares)
        return float(lead), float(np.sqrt(variances.sum()) / present.sum())


@dataclass(frozen=True)
class Amounts:
    """A continuous target and its predictions."""

    truth: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray | None = None

    @property
    def is_constant(self) -> bool:
        """Whether rows with different targets all get one prediction."""
        return not np.ptp(self.predicted) and bool(np.ptp(self.truth))

    @property
    def variance(self) -> float:
        """The target's: the squared error of predicting its mean. NaN if it is constant."""
        centred = self.truth - np.average(self.truth, weights=self.weights)
        variance = float(np.average(centred**2, weights=self.weights))
        return variance if variance and np.ptp(self.truth) else np.nan

    @property
    def squared_error(self) -> float:
        return float(np.average((self.predicted - self.truth) ** 2, weights=self.weights))

    def lead_over_chance(self) -> tuple[float, float]:
        """Return R², and the standard error of what a line through a guess would reach."""
        return 1 - self.squared_error / self.variance, np.sqrt(2) / len(self.truth)


def row_weights(outcomes: Outcomes | Amounts) -> np.ndarray:
    return np.ones(len(outcomes.truth)) if outcomes.weights is None else outcomes.weights


def target_type_of(estimator: Any, target_type: str = "auto") -> str:
    """Resolve "auto" by what the estimator says that it is, if it says."""
    if target_type != "auto":
        return target_type
    has_tags = hasattr(estimator, "__sklearn_tags__")
    if hasattr(estimator, "classes_") or (has_tags and is_classifier(estimator)):
        return "classes"
    return "continuous" if has_tags and is_regressor(estimator) else "auto"


def pos_label_of(estimator: Any, pos_label: Any) -> Any:
    """Without a `pos_label`, take that of the model, which may be in a search or a Pipeline."""
    model = getattr(estimator, "best_estimator_", estimator)
    if pos_label is None and isinstance(model, Pipeline):
        return pos_label_of(model[-1], None)
    return getattr(model, "pos_label", None) if pos_label is None else pos_label


def read_outcomes(
    y_true: Any,
    y_pred: Any,
    pos_label: Any = None,
    target_type: str = "classes",
    sample_weight: Any = None,
) -> Outcomes | Amounts:
    """Read both vectors as amounts, or number the classes that occur in either."""
    check_choice(target_type, "target_type", TARGET_TYPES)
    y_true = check_vector(y_true, "y_true")
    if not (n_rows := len(y_true)):
        raise ValueError("y_true is empty.")
    y_pred = check_vector(y_pred, "y_pred", n_rows)
    weights = None if sample_weight is None else check_sample_weight(sample_weight, n_rows)
    if target_type == "auto" and has_fractions(y_true) and y_pred.dtype.kind in "biuf":
        target_type = "continuous"  # Known without sorting them.
    if target_type != "continuous":
        true, predicted = _encode(y_true, "y_true"), _encode(y_pred, "y_pred")
        is_open = target_type == "auto" and not is_declared_category(y_true)
        if not (is_open and _are_amounts(true, predicted)):
            return _classes(true, predicted, pos_label, weights)
    if pos_label is not None:
        raise ValueError("The target is continuous, so it has no positive class. Omit pos_label.")
    return Amounts(read_amounts(y_true, "y_true"), read_amounts(y_pred, "y_pred"), weights)


def _encode(vector: Any, name: str) -> Encoded:
    """Labels that are 0, 1 and so on are their own codes, which saves hashing them."""
    if isinstance(vector, np.ndarray) and vector.dtype.kind in "biu":
        low, high = int(vector.min()), int(vector.max())
        if low == 0 and high < FEW_VALUES:
            codes = vector.astype(np.intp, copy=False)
            if high < 2 or np.bincount(codes).all():
                return np.arange(high + 1).astype(vector.dtype), codes
    return encode_labels(vector, name)


def read_amounts(values: Any, name: str) -> np.ndarray:
    vector = np.asarray(check_vector(values, name))
    if not are_numbers(vector):
        raise ValueError(
            f"A continuous target needs numbers, but {name} holds {vector[:1].tolist()[0]!r}. "
            "Convert it to numbers."
        )
    return vector.astype(np.float64)


def is_declared_category(y: Any) -> bool:
    return isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)


def are_numbers(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf" or pd.api.types.infer_dtype(values) == "integer"


def has_fractions(levels: np.ndarray) -> bool:
    return levels.dtype.kind == "f" and bool((np.rint(levels) != levels).any())


def _are_amounts(true: Encoded, predicted: Encoded) -> bool:
    (levels, codes), (predicted_levels, predicted_codes) = true, predicted
    if not (are_numbers(levels) and are_numbers(predicted_levels)):
        return False
    if has_fractions(levels) or has_fractions(predicted_levels):
        # Fractions against two whole values are a classifier's scores, which `_classes` refuses.
        return has_fractions(levels) or len(levels) > 2
    if len(levels) <= FEW_VALUES // 2 or not has_many_values(np.bincount(codes)):
        return False
    # Classes repeat, and are often predicted exactly. Prices do neither.
    repeat = len(codes) >= 10 * len(levels)
    are_hit = np.mean(levels[codes] == predicted_levels[predicted_codes]) >= 0.25
    if repeat != are_hit:
        raise ValueError(
            f"y_true holds {len(levels):,} different whole numbers, and the predictions are whole "
            'too, so they could be classes or amounts. Pass target_type="classes" or "continuous".'
        )
    return not repeat


def _classes(
    true: Encoded, predicted: Encoded, pos_label: Any, weights: np.ndarray | None
) -> Outcomes:
    for name, (levels, _) in (("y_true", true), ("y_pred", predicted)):
        if has_fractions(levels):
            raise ValueError(
                f"Unknown label type: {name} is continuous. Give classes, not scores; or, to "
                'compare the groups\' mean predictions, pass target_type="continuous".'
            )
    try:
        labels = sorted({*true[0].tolist(), *predicted[0].tolist()})
    except TypeError:
        raise ValueError(
            f"The true labels are like {true[0].tolist()[0]!r}, but the predicted ones are "
            f"like {predicted[0].tolist()[0]!r}. Give both in one coding."
        ) from None
    if pos_label is None:
        positives = list(range(len(labels))) if len(labels) > 2 else [len(labels) - 1]
    elif pos_label in labels:
        positives = [labels.index(pos_label)]
    else:
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes {labels}.")
    truth, guesses = (
        codes if len(levels) == len(labels) else positions_in(labels, levels)[codes]
        for levels, codes in (true, predicted)
    )
    return Outcomes(pd.Index(labels, name="class"), truth, guesses, positives, weights)
