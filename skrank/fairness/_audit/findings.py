"""Everything that this family can measure about a fitted classifier, in one call."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array, check_random_state

from skrank._core.checks import check_count, check_number, check_row_order
from skrank._core.table.containers import as_table
from skrank._core.table.labels import read_classes
from skrank._core.table.names import named_columns
from skrank._core.table.reading import read_table
from skrank._core.table.typed import Schema
from skrank.fairness._attributes.copies import ONE_HOT, Copy
from skrank.fairness._attributes.groups import Groups, column_groups, intersect
from skrank.fairness._attributes.protected import copies_table, find_protected
from skrank.fairness._audit.intervals import MAX_RATES, rates_and_gaps
from skrank.fairness._audit.pairs import closest_pairs
from skrank.fairness._audit.report import AuditReport
from skrank.fairness._measures.consistency import (
    Setting,
    consistent_rows,
    observed_settings,
    read_vary,
)
from skrank.fairness._measures.outcomes import LEAST_LEAD, Outcomes, read_outcomes
from skrank.fairness._metric.projector import FairProjector
from skrank.fairness._transport.worst_case import worst_case_loss

_MAX_JOINT_COPIES = 200


def audit(
    estimator: Any,
    X: Any,
    y: Any,
    protected: Any,
    *,
    vary: Any = None,
    bins: Mapping[Any, Any] | None = None,
    protect_copies: bool = True,
    fair_metric: Any = None,
    budgets: Sequence[float] = (0.0, 0.001, 0.01, 0.03, 0.1, 0.3, 1.0),
    n_pairs: int = 5,
    pos_label: Any = None,
    min_count: int = 1,
    confidence: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> AuditReport:
    """Report how a fitted classifier treats groups, and people who are alike.

    Parameters
    ----------
    estimator : fitted classifier or Pipeline
        Without ``predict_proba``, its robust loss is undefined.
    X, y : held-out rows and their classes
        X is as the estimator takes it, and includes the protected columns.
    protected : str, int, list or callable
        Each column is reported alone, and then all together.
    vary : dict or list, default=None
        Further changes to try, as for :func:`consistency_score`. The protected columns are
        always varied, and their copies with them.
    bins : dict, default=None
        Cut points for columns, such as ``{"age": [25]}``, or None to group one by its values.
        Others are cut at their quartiles if they are continuous.
    protect_copies : bool, default=True
        Whether columns that repeat a protected one, even with some typos, count as it does.
    fair_metric : transformer, default=None
        Euclidean distance between its outputs is the fair distance. A clone is fitted to X;
        wrap it in ``FrozenEstimator`` to keep its fit. By default, ``FairProjector(protected)``.
    budgets : sequence of float, default=(0, 0.001, 0.01, 0.03, 0.1, 0.3, 1)
        Limits on the mean squared fair distance over which an adversary may move rows onto
        other rows, keeping their labels.
    n_pairs : int, default=5
        How many pairs of similar people with different predictions to list.
    pos_label, min_count
        As for :func:`group_gaps`.
    confidence : float, default=0.95
        The level of the bootstrap intervals.
    random_state : int, RandomState or None, default=0
        Seeds the bootstrap, and the sample in which pairs are sought if X has over 20,000 rows.
    n_jobs : int, default=None
        Threads for the adversary; None uses the available cores.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skrank.fairness import audit
    >>> X = pd.DataFrame({"male": [0, 1] * 100, "years": np.repeat(np.arange(100), 2)})
    >>> y = X["years"] + 20 * X["male"] >= 60
    >>> report = audit(LogisticRegression(C=100).fit(X, y), X, y, protected="male")
    >>> report.consistency.to_dict()
    {'male': 0.8}
    >>> report.pairs["differences"][0]
    'male: 0 -> 1'
    """
    check_count(n_pairs, "n_pairs", 0)
    check_number(confidence, "confidence", 0, 1, "neither")
    limits = np.atleast_1d(budgets).tolist()
    for budget in limits:
        check_number(budget, "each budget", 0)
    random = check_random_state(random_state)
    table = read_table(X)
    X = as_table(X)
    check_row_order(X=X, y=y)
    read_classes(y, "y", table.shape[0])
    named = named_columns(protected, X)
    outcomes = read_outcomes(y, estimator.predict(X), pos_label)
    parts = column_groups(X, named, bins)
    attributes = _attributes(parts, outcomes)
    schema, weights = table.schema, np.ones(table.shape[0])
    copies = {
        j: find_protected(np.array([j]), table, schema, weights, protect_copies).copies
        for j in named.tolist()
    }
    changes = _changes(X, schema, copies, vary)

    found = {
        name: rates_and_gaps(groups, outcomes, min_count, confidence, random)
        for name, groups in attributes.items()
    }
    consistency = {
        name: consistent_rows(estimator, X, choices).mean() if _n_copies(choices) > 1 else np.nan
        for name, choices in changes.items()
    }
    default_metric = FairProjector(named.tolist(), protect_copies=protect_copies)
    metric = default_metric if fair_metric is None else clone(fair_metric)
    points: Any = metric.fit(X, y).transform(X)
    points = check_array(
        points.toarray() if sparse.issparse(points) else points,
        dtype=np.float64,
        input_name="the output of fair_metric",
    )
    is_right = outcomes.truth == outcomes.predicted
    return AuditReport(
        n_rows=len(is_right),
        accuracy=float(is_right.mean()),
        balanced_accuracy=float(np.average(is_right, weights=_balanced_weights(outcomes))),
        confidence=confidence,
        positive_label=outcomes.classes[outcomes.positive] if len(outcomes.classes) == 2 else None,
        rates=pd.concat(
            {k: rates for k, (rates, _) in found.items()}, names=["attribute", "group"]
        ),
        gaps=pd.DataFrame([gaps for _, gaps in found.values()], pd.Index(found, name="attribute")),
        consistency=pd.Series(consistency, name="consistency").rename_axis("varied"),
        worst_case=_worst_case(estimator, X, points, outcomes, limits, n_jobs),
        pairs=closest_pairs(X, points, outcomes, n_pairs, random),
        defect=_defect(outcomes),
        bins={name: cuts for part in parts for name, cuts in part.bins.items()},
        copies=copies_table([each for found in copies.values() for each in found], schema),
    )


def _attributes(parts: list[Groups], outcomes: Outcomes) -> dict[str, Groups]:
    """Each protected column's groups; then their intersections, unless they are too many."""
    most = MAX_RATES // len(outcomes.classes)
    for part in parts:
        if len(part.labels) > most:
            raise ValueError(
                f"Protected column {part.labels.name!r} has {len(part.labels):,} groups, over "
                f"the audit's limit of {most:,}. Merge the rare ones, or use group_gaps."
            )
    attributes = {
        part.labels.name: Groups(part.codes, part.labels.astype(object)) for part in parts
    }
    if len(parts) > 1 and len((joint := intersect(parts)).labels) <= most:
        labels = pd.Index([" & ".join(map(str, label)) for label in joint.labels], dtype=object)
        attributes[" & ".join(attributes)] = Groups(joint.codes, labels)
    return attributes


def _changes(
    X: Any, schema: Schema, protected: dict[int, list[Copy]], vary: Any
) -> dict[str, list[list[Setting]]]:
    """Vary each protected column with its copies, then all together, then the user's choice."""
    changes: dict[str, list[list[Setting]]] = {}
    covered: set[int] = set()
    for position, copies in protected.items():
        if position not in covered:
            block = [position, *(each.column for each in copies if each.relation == ONE_HOT)]
            others = [each.column for each in copies if each.relation != ONE_HOT]
            covered.update(block, others)
            changes[schema.name(position)] = [observed_settings(X, block, others)]
    joint = [choices[0] for choices in changes.values()]
    if len(joint) > 1 and _n_copies(joint) <= _MAX_JOINT_COPIES:
        changes[" & ".join(changes)] = joint
    if vary is not None:
        choices = read_vary(vary, X)
        varied = dict.fromkeys(j for settings in choices for setting in settings for j in setting)
        name = " & ".join(map(schema.name, varied))
        changes[f"{name} (as given)" if name in changes else name] = choices
    return changes


def _defect(outcomes: Outcomes) -> str | None:
    """Say so if the model's fairness means nothing."""
    lead, error = outcomes.lead_over_chance()
    if outcomes.is_constant:
        return f"The model predicts {outcomes.classes[outcomes.predicted[0]]} for every row"
    if lead < max(LEAST_LEAD, 1.645 * error):
        return "The model is no better than chance on these rows"
    return None


def _n_copies(choices: list[list[Setting]]) -> int:
    return prod(map(len, choices))


def _balanced_weights(outcomes: Outcomes) -> np.ndarray:
    return 1 / np.bincount(outcomes.truth)[outcomes.truth]


def _worst_case(
    estimator: Any,
    X: Any,
    points: np.ndarray,
    outcomes: Outcomes,
    budgets: list[float],
    n_jobs: int | None,
) -> pd.DataFrame:
    def worst(loss: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return worst_case_loss(points, loss, outcomes.truth, weights, budgets, n_jobs=n_jobs)

    errors = outcomes.predicted[:, None] != np.arange(len(outcomes.classes))
    columns = {
        "robust_loss": worst(_log_loss(estimator, X, outcomes))
        if hasattr(estimator, "predict_proba")
        else np.nan,
        "accuracy": 1 - worst(errors).clip(0, 1),
        "balanced_accuracy": 1 - worst(errors, _balanced_weights(outcomes)).clip(0, 1),
    }
    return pd.DataFrame(columns, pd.Index(budgets, name="budget"))


def _log_loss(estimator: Any, X: Any, outcomes: Outcomes) -> np.ndarray:
    """Each row's loss under each label. A class that the model does not know has probability 0."""
    known = np.asarray(getattr(estimator, "classes_", outcomes.classes)).tolist()
    by_class = dict(zip(known, np.asarray(estimator.predict_proba(X), float).T, strict=True))
    probabilities = [by_class.get(label, np.zeros(X.shape[0])) for label in outcomes.classes]
    return -np.log(np.column_stack(probabilities).clip(np.finfo(float).eps))
