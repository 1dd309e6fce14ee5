"""Everything that this family can measure about a fitted model, in one call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from skrank._core.checks import (
    check_count,
    check_number,
    check_row_order,
    check_sample_weight,
    check_vector,
)
from skrank._core.table.containers import as_table, take_rows
from skrank._core.table.reading import read_table
from skrank.fairness._attributes.groups import split
from skrank.fairness._audit.attributes import Choices, n_copies, read_attributes
from skrank.fairness._audit.by_group import calibration_curves, compare_groups, with_ends
from skrank.fairness._audit.differences import describe_pairs
from skrank.fairness._audit.pairs import closest_pairs
from skrank.fairness._audit.proxies import rank_proxies
from skrank.fairness._audit.report import AuditReport
from skrank.fairness._audit.robustness import balanced_weights, fair_points, worst_case
from skrank.fairness._audit.scores import read_scores
from skrank.fairness._audit.verdicts import judge, read_limits
from skrank.fairness._measures.consistency import check_tolerance, prediction_shifts
from skrank.fairness._measures.outcomes import (
    LEAST_LEAD,
    Amounts,
    Outcomes,
    pos_label_of,
    read_outcomes,
    row_weights,
    target_type_of,
)


def audit(
    estimator: Any,
    X: Any,
    y: Any,
    protected: Any = None,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    limits: Mapping[str, Any] | None = None,
    vary: Any = None,
    bins: Mapping[Any, Any] | None = None,
    protect_copies: bool = True,
    fair_metric: Any = None,
    budgets: Sequence[float] = (0.0, 0.001, 0.01, 0.03, 0.1, 0.3, 1.0),
    n_pairs: int = 5,
    pos_label: Any = None,
    min_count: int = 1,
    target_type: str = "auto",
    tolerance: float = 0.0,
    confidence: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> AuditReport:
    """Report how a fitted model treats groups and people who are alike, and judge it by limits.

    Parameters
    ----------
    estimator : fitted classifier, regressor or Pipeline
        Without ``predict_proba``, a classifier has no calibration or robust loss.
    X, y : held-out rows and their targets
        X is as the estimator takes it.
    protected : str, int, list or callable, default=None
        The attributes that are columns of X. Each is reported alone, and then all together.
    sensitive_features : array-like, DataFrame or dict of n_samples rows, default=None
        The attributes that are held apart from X. Give these, `protected`, or both.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights, for every measure. A heavy row is still one row's evidence, so they
        never narrow an interval. Rows of zero weight are left out.
    limits : dict, default=None
        Such as ``{"equalized_odds": 0.05, "impact_ratio": 0.8}``, for each attribute alone. The
        keys are the statistics of :func:`make_gap_scorer`, and for a regressor "error_gap". The
        ratio's limit is a floor. Nest a dict under an attribute's name, or an intersection's,
        to give it its own: ``{"sex & race": {"impact_ratio": 0.7}}``.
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
        wrap it in ``FrozenEstimator`` to keep its fit. The default ignores the attributes and
        their copies, and nothing else: ``FairProjector(protected, learn_directions=False)``.
    budgets : sequence of float, default=(0, 0.001, 0.01, 0.03, 0.1, 0.3, 1)
        Limits on the mean squared fair distance over which an adversary may move rows onto
        other rows, keeping their labels.
    n_pairs : int, default=5
        How many pairs of similar people with different predictions to list.
    pos_label, min_count
        As for :func:`group_gaps`. The default `pos_label` is the model's own, if it has one.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        "auto" goes by whether the estimator is a classifier or a regressor.
    tolerance : float, default=0
        As for :func:`consistency_score`.
    confidence : float, default=0.95
        The level of the intervals, on which the verdicts rest.
    random_state : int, RandomState or None, default=0
        Seeds the search for proxies, and for pairs if X has over 20,000 rows. No verdict depends
        on it.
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
    >>> model = LogisticRegression().fit(X[["years"]], y)
    >>> limits = {"demographic_parity": 0.2}
    >>> audit(model, X[["years"]], y, sensitive_features=X["male"], limits=limits).passed
    True
    """
    check_count(n_pairs, "n_pairs", 0)
    check_count(min_count, "min_count")
    check_number(confidence, "confidence", 0, 1, "neither")
    budgets = np.atleast_1d(budgets).tolist()
    for budget in budgets:
        check_number(budget, "each budget", 0)
    random = check_random_state(random_state)
    check_row_order(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
    X, y, table, apart, weights, kept = _read_rows(X, y, sensitive_features, sample_weight)
    attributes = read_attributes(X, table, protected, apart, bins, protect_copies)
    kind = target_type_of(estimator, target_type)
    outcomes = read_outcomes(
        y, estimator.predict(X), pos_label_of(estimator, pos_label), kind, weights
    )
    is_continuous = isinstance(outcomes, Amounts)
    check_tolerance(tolerance, "continuous" if is_continuous else "classes")
    groupings = attributes.groupings(1 if isinstance(outcomes, Amounts) else len(outcomes.classes))
    judged = read_limits(limits, attributes.names, list(groupings), is_continuous)
    changes = attributes.changes(X, table, vary)

    scores = read_scores(estimator, X, outcomes)
    found = {
        name: compare_groups(groups, outcomes, scores, min_count, confidence)
        for name, groups in groupings.items()
    }
    gaps = [
        {k: v for name, gap in each.gaps.items() for k, v in with_ends(name, *gap).items()}
        for each in found.values()
    ]
    curves = {
        name: calibration_curves(groupings[name], outcomes, scores) for name in attributes.names
    }
    shifts = _shifts(estimator, X, changes, tolerance, weights)
    points = fair_points(fair_metric, X, y, attributes, protect_copies, weights)
    pairs = closest_pairs(points, outcomes, n_pairs, random)
    rows = pairs[["first", "second"]].to_numpy()
    differences = describe_pairs(estimator, X, table, rows, attributes.columns)
    return AuditReport(
        n_rows=len(kept),
        confidence=confidence,
        rates=_stacked({name: each.rates for name, each in found.items()}),
        gaps=pd.DataFrame(gaps, pd.Index(found, name="attribute")),
        verdicts=judge(judged, found, min_count),
        calibration=_stacked(curves),
        proxies=rank_proxies(table, attributes, row_weights(outcomes), random),
        consistency=shifts.pop("consistency"),
        shifts=shifts if is_continuous else pd.DataFrame(),
        worst_case=worst_case(points, outcomes, scores, budgets, n_jobs),
        pairs=pairs.assign(
            first=kept[rows[:, 0]], second=kept[rows[:, 1]], differences=differences
        ),
        defect=_defect(outcomes),
        bins={name: cuts for x in attributes.groups.values() for name, cuts in x.bins.items()},
        copies=attributes.copies_table,
        model=_model_name(estimator),
        is_weighted=weights is not None,
        held_apart=tuple(str(name) for name, _ in apart),
        min_count=min_count,
        tolerance=tolerance,
        **_performance(outcomes),
    )


def _read_rows(X: Any, y: Any, sensitive_features: Any, sample_weight: Any) -> tuple[Any, ...]:
    """Check the inputs' lengths, and leave out the rows of zero weight.

    Returns X, y, X's table, the attributes held apart, the weights, and the rows' first positions.
    """
    table = read_table(X)
    X, n_rows = as_table(X), table.shape[0]
    targets = check_vector(y, "y", n_rows)
    apart = (
        []
        if sensitive_features is None
        else split(sensitive_features, n_rows, "sensitive_features")
    )
    weights = check_sample_weight(sample_weight, n_rows)
    kept = np.flatnonzero(weights)
    if len(kept) < n_rows:
        X, y = take_rows(X, kept), targets[kept]
        table, apart = read_table(X), [(name, values[kept]) for name, values in apart]
    weights = weights[kept] / weights[kept].mean()
    return X, y, table, apart, None if sample_weight is None else weights, kept


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["attribute", "group"])


def _shifts(
    estimator: Any,
    X: Any,
    changes: dict[str, Choices],
    tolerance: float,
    weights: np.ndarray | None,
) -> pd.DataFrame:
    """How often, and how far, each change moves a prediction."""
    index = pd.Index(changes, name="varied")
    table = pd.DataFrame(np.nan, index, ["consistency", "mean_shift", "max_shift"])
    for name, choices in changes.items():
        if n_copies(choices) > 1:
            shifts = prediction_shifts(estimator.predict, X, choices)
            means = (np.average(each, weights=weights) for each in (shifts <= tolerance, shifts))
            table.loc[name] = [*means, shifts.max()]
    return table


def _performance(outcomes: Outcomes | Amounts) -> dict[str, Any]:
    if isinstance(outcomes, Amounts):
        return {
            "target_type": "continuous",
            "accuracy": np.nan,
            "balanced_accuracy": np.nan,
            "positive_label": None,
            "r2": outcomes.lead_over_chance()[0],
            "rmse": outcomes.squared_error**0.5,
        }
    is_right = outcomes.truth == outcomes.predicted
    return {
        "accuracy": float(np.average(is_right, weights=outcomes.weights)),
        "balanced_accuracy": float(np.average(is_right, weights=balanced_weights(outcomes))),
        "positive_label": outcomes.positive_label,
    }


def _defect(outcomes: Outcomes | Amounts) -> str | None:
    """Say so if the model's fairness means nothing."""
    lead, error = outcomes.lead_over_chance()
    first, is_amount = outcomes.predicted[0], isinstance(outcomes, Amounts)
    if outcomes.is_constant:
        value = f"{first:g}" if isinstance(outcomes, Amounts) else outcomes.classes[first]
        return f"The model predicts {value} for every row"
    if np.isnan(lead):
        return "The model cannot be told from chance on rows that all have one target"
    if lead < max(LEAST_LEAD, 1.645 * error):
        baseline = "predicting the mean" if is_amount else "chance"
        return f"The model is no better than {baseline} on these rows"
    return None


def _model_name(estimator: Any) -> str:
    """Only class names: a repr may hold the values of parameters, and those may hold data."""
    inner = getattr(estimator, "best_estimator_", estimator)
    if isinstance(inner, Pipeline):
        return ", then ".join(_model_name(step) for _, step in inner.steps if hasattr(step, "fit"))
    return type(inner).__name__
