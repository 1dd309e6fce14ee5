"""How far apart the groups' rates are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_count, check_row_order
from skrank._saved.state import Saved
from skrank.fairness._attributes.groups import Groups, read_groups
from skrank.fairness._measures.outcomes import Amounts, Outcomes, read_outcomes, row_weights

MAX_CELLS = 2**24

# What a scorer or a limit may be called, and the field of GroupGaps that it reads.
STATISTICS = {
    "equalized_odds": "max",
    "equal_opportunity": "equal_opportunity",
    "demographic_parity": "selection_gap",
    "selection_gap": "selection_gap",
    "impact_ratio": "impact_ratio",
    "max": "max",
    "rms": "rms",
}
_NEED_CLASSES = ("equalized_odds", "equal_opportunity", "impact_ratio")


@dataclass(frozen=True, eq=False, repr=False)
class GroupGaps(Saved):
    """What :func:`group_gaps` returns. NaN means undefined.

    Attributes
    ----------
    max, rms : float
        The largest of `gaps`, and their root mean square. Undefined if any of them is. With two
        classes, `max` is the equalized odds gap.
    equal_opportunity : float
        The gap in the true positive rate.
    selection_gap : float
        The highest selection rate minus the lowest: the demographic parity gap. A group's
        selection rate is the share of its rows that are predicted to be positive.
    impact_ratio : float
        The lowest selection rate over the highest. The four-fifths rule asks for 0.8.
    positive_label : label or None
        The positive class. None with more than two classes and no `pos_label`: the three
        measures above are then the worst over the classes.
    target_type : {"classes", "continuous"}
        For a continuous target, `rates` holds the groups' mean predictions, and `max`, `rms` and
        `selection_gap` are all the highest minus the lowest, in the target's units.
    gaps : Series, one value per class
        The highest of the class's `rates` minus the lowest, among the groups where the rate
        is defined. Undefined if there are fewer than two.
    rates : DataFrame of groups by classes
        The share of a group's rows of a class that are predicted to be of that class. With two
        classes these are the true negative and true positive rates.
    counts : DataFrame of groups by classes
        The number of rows behind each rate.
    by_group : DataFrame, one row per group
        ``count`` and ``accuracy``. With two classes also ``selection_rate``, ``tpr``, ``fpr``
        and ``fnr``. For a continuous target: ``count``, ``mean_target``, ``mean_prediction``,
        ``mean_error`` (prediction minus target) and ``rmse``.
    undefined : list of (group, class)
        The rates that have too few rows, and so are not in `gaps`.
    bins : dict
        The cut points of each column that was cut.

    Examples
    --------
    >>> from skrank.fairness import group_gaps
    >>> result = group_gaps([1, 0, 0, 0], [1, 0, 0, 1], sensitive_features=list("ffmm"))
    >>> result.max, result.undefined
    (nan, [('m', 1)])
    """

    max: float
    rms: float
    gaps: pd.Series
    rates: pd.DataFrame
    counts: pd.DataFrame
    by_group: pd.DataFrame
    bins: dict[Any, list[Any]]
    selection_gap: float = np.nan
    impact_ratio: float = np.nan
    equal_opportunity: float = np.nan
    positive_label: Any = None
    target_type: str = "classes"

    @property
    def undefined(self) -> list[tuple[Any, Any]]:
        groups, classes = np.nonzero(np.isnan(self.rates.to_numpy()))
        return list(zip(self.rates.index[groups], self.rates.columns[classes], strict=True))

    def __repr__(self) -> str:
        rates = self.rates.to_string(float_format="{:.3f}".format, na_rep="undefined", max_rows=30)
        if self.target_type == "continuous":
            return f"GroupGaps(max={self.max:.6g}), from the means\n{rates}"
        names = ("max", "rms", "selection_gap", "impact_ratio")
        measures = ", ".join(f"{name}={getattr(self, name):.3f}" for name in names)
        return f"GroupGaps({measures}), from the rates\n{rates}"


def group_gaps(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    sample_weight: Any = None,
    pos_label: Any = None,
    min_count: int = 1,
    bins: Any = None,
    target_type: str = "auto",
) -> GroupGaps:
    """Measure how differently a model treats groups: in its errors, and in whom it selects.

    The gap of class c is the range, over groups g, of ``P(prediction = c | truth = c, g)``.
    With two classes, these are the gaps in the false positive and true positive rates. For a
    continuous target, the gap is the range of the groups' mean predictions.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted classes, of any type and number; or amounts.
    sensitive_features : array-like, DataFrame or dict of n_samples rows
        Each row's group. Several columns give their intersections. Missing values form the
        group ``"<missing>"``.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows in every rate.
    pos_label : label, default=None
        The favourable class, for the selection rates and equal opportunity. By default the
        second of two in sorted order, and each in turn of more.
    min_count : int, default=1
        A rate that rests on fewer rows is undefined. Raise it to ignore tiny groups.
    bins : dict, default=None
        Cut points for columns, such as ``{"age": [25]}``, or None to group one by its values.
        Others are cut at their quartiles if they are continuous.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        "auto" takes numbers with fractions, and whole ones such as prices, for continuous. It
        raises an error where they could be either.

    Returns
    -------
    GroupGaps
        With ``.max``, ``.selection_gap``, ``.impact_ratio`` and the rates by group.

    Examples
    --------
    >>> from skrank.fairness import group_gaps
    >>> y_true = [1, 1, 0, 0, 1, 1, 0, 0]
    >>> y_pred = [1, 0, 0, 0, 1, 1, 0, 0]
    >>> result = group_gaps(y_true, y_pred, sensitive_features=list("ffffmmmm"))
    >>> result.max, round(result.rms, 3)
    (0.5, 0.354)
    >>> result.by_group["tpr"].to_dict()
    {'f': 0.5, 'm': 1.0}
    >>> result.selection_gap, result.impact_ratio
    (0.25, 0.5)
    >>> pay, predicted = [30, 40, 50, 60], [34.5, 38.5, 51.0, 55.0]
    >>> group_gaps(pay, predicted, sensitive_features=list("ffmm")).max
    16.5
    """
    check_row_order(
        y_true=y_true,
        y_pred=y_pred,
        sensitive_features=sensitive_features,
        sample_weight=sample_weight,
    )
    outcomes = read_outcomes(y_true, y_pred, pos_label, target_type, sample_weight)
    groups = read_groups(sensitive_features, len(outcomes.truth), bins)
    return gaps_between(groups, outcomes, min_count)


def field_of(statistic: str, is_continuous: bool) -> str:
    """Return the field of :class:`GroupGaps` that one of `STATISTICS` names."""
    if is_continuous and statistic in _NEED_CLASSES:
        raise ValueError(
            f"{statistic!r} needs classes, but the target is continuous. Use "
            "'demographic_parity', the gap in mean prediction."
        )
    return STATISTICS[statistic]


def gaps_between(groups: Groups, outcomes: Outcomes | Amounts, min_count: int = 1) -> GroupGaps:
    """Compute the rates and gaps from one pass of counting."""
    check_count(min_count, "min_count")
    if isinstance(outcomes, Amounts):
        return _gaps_in_means(groups, outcomes, min_count)
    rows = weighted = _tally(groups, outcomes)
    if outcomes.weights is not None:
        weighted = _tally(groups, outcomes, outcomes.weights)
    counts = rows.sum(axis=2)
    sizes, totals = counts.sum(axis=1), weighted.sum(axis=(1, 2))
    rates = np.where(counts >= min_count, share(weighted[..., 1], weighted.sum(axis=2)), np.nan)
    gaps, positives = spread(rates), outcomes.positives
    selection = share(_selected(groups, outcomes, weighted)[:, positives], totals[:, None])

    by_group = {"count": sizes, "accuracy": share(weighted[..., 1].sum(axis=1), totals)}
    if len(positives) == 1:
        by_group["selection_rate"] = selection[:, 0]
    if len(outcomes.classes) == 2:
        tpr, tnr = rates[:, positives[0]], rates[:, 1 - positives[0]]
        by_group |= {"tpr": tpr, "fpr": 1 - tnr, "fnr": 1 - tpr}
    selection = np.where(sizes[:, None] >= min_count, selection, np.nan)
    return GroupGaps(
        max=float(gaps.max()),
        rms=float(root_mean_square(gaps)),
        gaps=pd.Series(gaps, outcomes.classes, name="gap"),
        rates=pd.DataFrame(rates, groups.labels, outcomes.classes),
        counts=pd.DataFrame(counts, groups.labels, outcomes.classes),
        by_group=pd.DataFrame(by_group, groups.labels),
        bins=groups.bins,
        selection_gap=float(spread(selection).max()),
        impact_ratio=float(np.fmin.reduce(_lowest_over_highest(selection))),
        equal_opportunity=float(gaps[positives].max()),
        positive_label=outcomes.positive_label,
    )


def _gaps_in_means(groups: Groups, outcomes: Amounts, min_count: int) -> GroupGaps:
    weights, errors = row_weights(outcomes), outcomes.predicted - outcomes.truth
    sizes, totals = np.bincount(groups.codes), np.bincount(groups.codes, weights)

    def means(values: np.ndarray) -> np.ndarray:
        return share(np.bincount(groups.codes, weights * values), totals)

    by_group = {
        "count": sizes,
        "mean_target": means(outcomes.truth),
        "mean_prediction": means(outcomes.predicted),
        "mean_error": means(errors),
        "rmse": np.sqrt(means(errors**2)),
    }
    compared = np.where(sizes >= min_count, by_group["mean_prediction"], np.nan)[:, None]
    gap, columns = float(spread(compared)[0]), pd.Index(["mean_prediction"])
    return GroupGaps(
        max=gap,
        rms=gap,
        gaps=pd.Series([gap], columns, name="gap"),
        rates=pd.DataFrame(compared, groups.labels, columns),
        counts=pd.DataFrame(sizes, groups.labels, columns),
        by_group=pd.DataFrame(by_group, groups.labels),
        bins=groups.bins,
        selection_gap=gap,
        target_type="continuous",
    )


def _tally(groups: Groups, outcomes: Outcomes, weights: np.ndarray | None = None) -> np.ndarray:
    """Count the rows by group, by true class, and by whether the prediction is wrong or right."""
    n_groups, n_classes = len(groups.labels), len(outcomes.classes)
    if n_groups * n_classes > MAX_CELLS:
        raise ValueError(
            f"{n_groups:,} groups by {n_classes:,} classes are over the limit of {MAX_CELLS:,} "
            "rates. Check that neither is an identifier."
        )
    cells = (groups.codes * n_classes + outcomes.truth) * 2 + (outcomes.truth == outcomes.predicted)
    return np.bincount(cells, weights, n_groups * n_classes * 2).reshape(n_groups, n_classes, 2)


def _selected(groups: Groups, outcomes: Outcomes, tally: np.ndarray) -> np.ndarray:
    """Return the weight by group and predicted class."""
    n_groups, n_classes, _ = tally.shape
    if n_classes == 2:  # A wrong prediction is of the other class, so the rows are not needed.
        return tally[..., 1] + tally[:, ::-1, 0]
    cells = groups.codes * n_classes + outcomes.predicted
    return np.bincount(cells, outcomes.weights, n_groups * n_classes).reshape(n_groups, n_classes)


def _lowest_over_highest(rates: np.ndarray) -> np.ndarray:
    ratios = share(np.fmin.reduce(rates, axis=0), np.fmax.reduce(rates, axis=0))
    return np.where(np.isnan(spread(rates)), np.nan, ratios)


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide, with NaN where there is no whole."""
    return part / np.where(whole > 0, whole, np.nan)


def spread(rates: np.ndarray) -> np.ndarray:
    """Turn rates of shape (..., groups, classes) into gaps of shape (..., classes)."""
    gaps = np.fmax.reduce(rates, axis=-2) - np.fmin.reduce(rates, axis=-2)
    return np.where(np.isfinite(rates).sum(axis=-2) >= 2, gaps, np.nan)


def root_mean_square(gaps: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(gaps).mean(axis=-1))
