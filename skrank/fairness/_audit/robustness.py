"""How the model fares when rows move to similar rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array

from skrank.fairness._audit.attributes import Attributes
from skrank.fairness._audit.scores import Scores
from skrank.fairness._measures.outcomes import Amounts, Outcomes, row_weights
from skrank.fairness._metric.projector import FairProjector
from skrank.fairness._transport.worst_case import (
    worst_case_errors,
    worst_case_loss,
    worst_case_squared_error,
)


def fair_points(
    fair_metric: Any,
    X: Any,
    y: Any,
    attributes: Attributes,
    protect_copies: bool,
    weights: np.ndarray | None,
) -> np.ndarray:
    """Return the rows in the user's fair space, or in one that ignores the attributes.

    That one learns no directions. In a narrow table they would span most of the columns, and
    people who are nothing alike would be no distance apart.
    """
    if fair_metric is None:
        projector = FairProjector(
            list(attributes.groups), learn_directions=False, protect_copies=protect_copies
        )
        points: Any = projector.fit(attributes.wide, sample_weight=weights).transform(
            attributes.wide
        )
    else:
        points = clone(fair_metric).fit(X, y).transform(X)
    return check_array(
        points.toarray() if sparse.issparse(points) else points,
        dtype=np.float64,
        input_name="the output of fair_metric",
    )


def balanced_weights(outcomes: Outcomes) -> np.ndarray:
    weights = row_weights(outcomes)
    return weights / np.bincount(outcomes.truth, weights)[outcomes.truth]


def worst_case(
    points: np.ndarray,
    outcomes: Outcomes | Amounts,
    scores: Scores,
    budgets: list[float],
    n_jobs: int | None,
) -> pd.DataFrame:
    """Return the worst loss and scores that an adversary can reach with each budget."""
    index, truth, weights = pd.Index(budgets, name="budget"), outcomes.truth, outcomes.weights
    if isinstance(outcomes, Amounts):
        loss = worst_case_squared_error(
            points, outcomes.predicted, truth, weights, budgets, n_jobs=n_jobs
        )
        r2 = 1 - loss / outcomes.variance
        return pd.DataFrame({"robust_loss": loss, "rmse": np.sqrt(loss), "r2": r2}, index)

    errors = outcomes.predicted[:, None] != np.arange(len(outcomes.classes))
    plain, balanced = worst_case_errors(points, errors, truth, weights, budgets, n_jobs)
    columns: dict[str, Any] = {
        "robust_loss": np.nan,
        "accuracy": 1 - plain.clip(0, 1),
        "balanced_accuracy": 1 - balanced.clip(0, 1),
    }
    if scores.values is not None and scores.are_probabilities:
        loss = -np.log(scores.values.clip(np.finfo(float).eps))
        columns["robust_loss"] = worst_case_loss(
            points, loss, truth, weights, budgets, n_jobs=n_jobs
        )
    return pd.DataFrame(columns, index)
