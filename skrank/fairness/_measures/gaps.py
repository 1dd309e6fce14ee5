"""How far apart the groups' rates are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_count, check_row_order, check_sample_weight
from skrank._saved.state import Saved
from skrank.fairness._attributes.groups import Groups, read_groups
from skrank.fairness._measures.outcomes import Outcomes, read_outcomes

MAX_CELLS = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class GroupGaps(Saved):
    """What :func:`group_gaps` returns. NaN means undefined.

    Attributes
    ----------
    max, rms : float
        The largest of `gaps`, and their root mean square. Undefined if any of them is.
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
        and ``fnr``.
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

    @property
    def undefined(self) -> list[tuple[Any, Any]]:
        groups, classes = np.nonzero(np.isnan(self.rates.to_numpy()))
        return list(zip(self.rates.index[groups], self.rates.columns[classes], strict=True))

    def __repr__(self) -> str:
        rates = self.rates.to_string(float_format="{:.3f}".format, na_rep="undefined", max_rows=30)
        return f"GroupGaps(max={self.max:.3f}, rms={self.rms:.3f}), from the rates\n{rates}"


def group_gaps(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    sample_weight: Any = None,
    pos_label: Any = None,
    min_count: int = 1,
    bins: Any = None,
) -> GroupGaps:
    """Measure how much better a classifier recognises each class in one group than in another.

    The gap of class c is the range, over groups g, of ``P(prediction = c | truth = c, g)``.
    With two classes, these are the gaps in the false positive and true positive rates.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted classes, of any type and number.
    sensitive_features : array-like, DataFrame or dict of n_samples rows
        Each row's group. Several columns give their intersections. Missing values form the
        group ``"<missing>"``.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows in every rate.
    pos_label : label, default=None
        The positive class in ``by_group``; by default the last in sorted order. No gap
        depends on it.
    min_count : int, default=1
        A rate that rests on fewer rows is undefined. Raise it to ignore tiny groups.
    bins : dict, default=None
        Cut points for columns, such as ``{"age": [25]}``, or None to group one by its values.
        Others are cut at their quartiles if they are continuous.

    Returns
    -------
    GroupGaps
        With ``.max``, ``.rms`` and the rates by group.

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
    """
    check_row_order(
        y_true=y_true,
        y_pred=y_pred,
        sensitive_features=sensitive_features,
        sample_weight=sample_weight,
    )
    outcomes = read_outcomes(y_true, y_pred, pos_label)
    groups = read_groups(sensitive_features, len(outcomes.truth), bins)
    return gaps_between(groups, outcomes, sample_weight, min_count)


def gaps_between(
    groups: Groups, outcomes: Outcomes, sample_weight: Any = None, min_count: int = 1
) -> GroupGaps:
    """Compute the rates and gaps from one pass of counting."""
    check_count(min_count, "min_count")
    rows = weighted = tally(groups, outcomes)
    if sample_weight is not None:
        weighted = tally(groups, outcomes, check_sample_weight(sample_weight, len(groups.codes)))
    counts = rows.sum(axis=2)
    rates = np.where(counts >= min_count, share(weighted[..., 1], weighted.sum(axis=2)), np.nan)
    gaps = spread(rates)
    by_group = {"count": counts.sum(axis=1), **group_rates(weighted, rates, outcomes.positive)}
    return GroupGaps(
        max=float(gaps.max()),
        rms=float(root_mean_square(gaps)),
        gaps=pd.Series(gaps, outcomes.classes, name="gap"),
        rates=pd.DataFrame(rates, groups.labels, outcomes.classes),
        counts=pd.DataFrame(counts, groups.labels, outcomes.classes),
        by_group=pd.DataFrame(by_group, groups.labels),
        bins=groups.bins,
    )


def tally(groups: Groups, outcomes: Outcomes, weights: np.ndarray | None = None) -> np.ndarray:
    """Count the rows by group, by true class, and by whether the prediction is wrong or right."""
    n_groups, n_classes = len(groups.labels), len(outcomes.classes)
    if n_groups * n_classes > MAX_CELLS:
        raise ValueError(
            f"{n_groups:,} groups by {n_classes:,} classes are over the limit of {MAX_CELLS:,} "
            "rates. Check that neither is an identifier."
        )
    cells = (groups.codes * n_classes + outcomes.truth) * 2 + (outcomes.truth == outcomes.predicted)
    return np.bincount(cells, weights, n_groups * n_classes * 2).reshape(n_groups, n_classes, 2)


def group_rates(counts: np.ndarray, rates: np.ndarray, positive: int) -> dict[str, np.ndarray]:
    """Derive the usual rates from a tally and the classes' rates. Leading axes are kept."""
    sizes = counts.sum(axis=(-2, -1))
    named = {"accuracy": share(counts[..., 1].sum(axis=-1), sizes)}
    if rates.shape[-1] == 2:
        negative = 1 - positive
        named["selection_rate"] = share(counts[..., positive, 1] + counts[..., negative, 0], sizes)
        named["tpr"], named["fpr"] = rates[..., positive], 1 - rates[..., negative]
        named["fnr"] = 1 - named["tpr"]
    return named


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide, with NaN where there is no whole."""
    return part / np.where(whole > 0, whole, np.nan)


def spread(rates: np.ndarray) -> np.ndarray:
    """Turn rates of shape (..., groups, classes) into gaps of shape (..., classes)."""
    gaps = np.fmax.reduce(rates, axis=-2) - np.fmin.reduce(rates, axis=-2)
    return np.where(np.isfinite(rates).sum(axis=-2) >= 2, gaps, np.nan)


def root_mean_square(gaps: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(gaps).mean(axis=-1))
