"""What the audit measures in each group of one attribute, and the gaps between the groups."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from skrank._core.table.bins import quantile_cuts
from skrank.fairness._attributes.groups import Groups
from skrank.fairness._audit.intervals import (
    Estimates,
    Interval,
    auc_size,
    gap_intervals,
    group_means,
    group_rates,
    ratio_interval,
)
from skrank.fairness._audit.scores import Scores
from skrank.fairness._measures.gaps import root_mean_square, share
from skrank.fairness._measures.outcomes import Amounts, Outcomes, row_weights

_ROWS_PER_BIN = 50
_MOST_BINS = 10

Named = dict[str, Estimates]


@dataclass(frozen=True)
class Comparison:
    """One attribute's `rates` by group and its `gaps`, with the rates that each gap `compares`."""

    labels: pd.Index
    rates: pd.DataFrame
    gaps: dict[str, Interval]
    compares: dict[str, Named]


def compare_groups(
    groups: Groups, outcomes: Outcomes | Amounts, scores: Scores, min_count: int, confidence: float
) -> Comparison:
    """Measure each group, and the gaps between those that have `min_count` rows."""
    sizes = np.bincount(groups.codes)
    if isinstance(outcomes, Amounts):
        columns, compares = _of_amounts(groups.codes, outcomes, sizes >= min_count)
    else:
        columns, compares = _of_classes(groups.codes, outcomes, scores, min_count)
    table = {"count": sizes}
    for name, column in columns.items():
        table |= with_ends(name, column.value, *column.bounds((1 - confidence) / 2))
    if isinstance(outcomes, Amounts):
        table |= with_ends("rmse", *_rmse(groups.codes, outcomes, (1 - confidence) / 2))
    gaps = {name: _combine(name, [*rates.values()], confidence) for name, rates in compares.items()}
    return Comparison(groups.labels, pd.DataFrame(table, groups.labels), gaps, compares)


def with_ends(name: str, *values: np.ndarray | float) -> dict:
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _combine(name: str, rates: list[Estimates], confidence: float) -> Interval:
    if name == "impact_ratio":
        return ratio_interval(rates, confidence)
    gaps = np.transpose(gap_intervals(rates, confidence))
    return Interval(*(root_mean_square(gaps) if name == "rms" else gaps.max(axis=1)))


def _of_amounts(
    codes: np.ndarray, outcomes: Amounts, is_large: np.ndarray
) -> tuple[Named, dict[str, Named]]:
    weights, errors = row_weights(outcomes), outcomes.predicted - outcomes.truth
    columns = {
        "mean_target": group_means(codes, outcomes.truth, weights),
        "mean_prediction": group_means(codes, outcomes.predicted, weights),
        "mean_error": group_means(codes, errors, weights),
    }
    means = {"Mean prediction": columns["mean_prediction"].where(is_large)}
    compares = dict.fromkeys(("max", "rms", "selection_gap"), means)
    return columns, compares | {"error_gap": {"Mean error": columns["mean_error"].where(is_large)}}


def _rmse(codes: np.ndarray, outcomes: Amounts, tail: float) -> list[np.ndarray]:
    """Squared errors are skewed, so the interval is made for the logarithm of their mean."""
    squares, weights = (outcomes.predicted - outcomes.truth) ** 2, row_weights(outcomes)
    means = group_means(codes, squares, weights).value
    scaled = group_means(codes, np.nan_to_num(share(squares, means[codes])), weights, usual=2.0)
    ends = (scaled.value, *replace(scaled, skew=0.0).bounds(tail))
    return [np.sqrt(means * np.exp(end - scaled.value)) for end in ends]


def _of_classes(
    codes: np.ndarray, outcomes: Outcomes, scores: Scores, min_count: int
) -> tuple[Named, dict[str, Named]]:
    weights, is_right = row_weights(outcomes), outcomes.truth == outcomes.predicted
    n_classes, positives = len(outcomes.classes), outcomes.positives
    recalls = [
        group_rates(codes, is_right, weights * rows).where(np.bincount(codes, rows) >= min_count)
        for rows in (outcomes.truth == label for label in range(n_classes))
    ]
    columns, selections = {"accuracy": group_rates(codes, is_right, weights)}, {}
    for label in positives if n_classes <= 2 else range(n_classes):
        is_true, is_chosen = outcomes.truth == label, outcomes.predicted == label
        selections[label] = group_rates(codes, is_chosen, weights)
        own = {"selection_rate": selections[label]}
        if n_classes == 2:
            own["tpr"], own["fpr"] = recalls[label], recalls[1 - label].complement()
            own["fnr"] = recalls[label].complement()
        else:
            own["recall"] = recalls[label]
        own["base_rate"] = group_rates(codes, is_true, weights)
        own["precision"] = group_rates(codes, is_true, weights * is_chosen)
        if scores.values is not None:
            own["auc"] = group_aucs(codes, is_true, scores.values[:, label], weights)
            if scores.are_probabilities:
                excess = scores.values[:, label] - is_true
                own["calibration"] = group_means(codes, excess, weights)
        suffix = f"[{outcomes.classes[label]}]" if n_classes > 2 else ""
        columns |= {name + suffix: estimates for name, estimates in own.items()}
    of = [f" of class {label}" * (n_classes > 2) for label in outcomes.classes]
    is_large = np.bincount(codes) >= min_count
    selected = {f"Selection rate{of[k]}": selections[k].where(is_large) for k in positives}
    names = [f"Recall{each}" for each in of]
    if n_classes == 2:
        names = [f"True {'positive' if k in positives else 'negative'} rate" for k in (0, 1)]
    named = dict(zip(names, recalls, strict=True))
    return columns, {
        **dict.fromkeys(("max", "rms"), named),
        "equal_opportunity": {names[k]: recalls[k] for k in positives},
        **dict.fromkeys(("selection_gap", "impact_ratio"), selected),
    }


def group_aucs(
    codes: np.ndarray, is_true: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Estimates:
    """Return each group's area under the ROC curve, which is undefined if it has one class."""
    n_positive, n_negative = (
        share(np.bincount(codes, each) ** 2, np.bincount(codes, each**2))
        for each in (weights * is_true, weights * ~is_true)
    )
    aucs = np.full(len(n_positive), np.nan)
    for group in np.flatnonzero(np.isfinite(n_positive + n_negative)):
        rows = codes == group
        aucs[group] = roc_auc_score(is_true[rows], scores[rows], sample_weight=weights[rows])
    return Estimates(aucs, auc_size(aucs, n_positive, n_negative))


def calibration_curves(
    groups: Groups, outcomes: Outcomes | Amounts, scores: Scores
) -> pd.DataFrame:
    """Cut each group into bins by its predictions, and compare those with what happened."""
    curve = _predicted_and_observed(outcomes, scores)
    if curve is None:
        return pd.DataFrame(columns=["count", "predicted", "observed"], dtype=float)
    weights, (predicted, observed), rows = row_weights(outcomes), curve, []
    for group in range(len(groups.labels)):
        members = np.flatnonzero(groups.codes == group)
        n_bins = min(max(len(members) // _ROWS_PER_BIN, 1), _MOST_BINS)
        own = weights[members]
        bins = np.digitize(predicted[members], quantile_cuts(predicted[members], n_bins, own))
        means = (group_means(bins, each[members], own).value for each in (predicted, observed))
        rows += [(group, *row) for row in zip(np.bincount(bins), *means, strict=True)]
    table = pd.DataFrame(rows, columns=["group", "count", "predicted", "observed"])
    return table.set_index(groups.labels[table.pop("group")])


def _predicted_and_observed(
    outcomes: Outcomes | Amounts, scores: Scores
) -> tuple[np.ndarray, np.ndarray] | None:
    """Without one positive class, these are the predicted class's probability and its hits."""
    if isinstance(outcomes, Amounts):
        return outcomes.predicted, outcomes.truth
    if scores.values is None or not scores.are_probabilities:
        return None
    label = outcomes.positives[0] if len(outcomes.positives) == 1 else outcomes.predicted
    return scores.values[np.arange(len(outcomes.truth)), label], 1.0 * (outcomes.truth == label)
