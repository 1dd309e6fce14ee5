"""Kamiran and Calders' weights, which make the label independent of the group."""

from typing import Any

import numpy as np

from skrank._core.checks import (
    check_choice,
    check_count,
    check_row_order,
    check_sample_weight,
    check_vector,
)
from skrank._core.table.bins import has_many_values, quantile_cuts
from skrank._core.table.labels import encode_labels, joint_codes, read_classes
from skrank.fairness._attributes.groups import read_groups
from skrank.fairness._measures.outcomes import (
    TARGET_TYPES,
    are_numbers,
    has_fractions,
    is_declared_category,
    read_amounts,
)


def reweighing_weights(
    y: Any,
    *,
    sensitive_features: Any,
    sample_weight: Any = None,
    bins: Any = None,
    target_type: str = "auto",
    n_target_bins: int = 10,
) -> np.ndarray:
    """Weigh rows so that the label is independent of the group (Kamiran and Calders, 2012).

    A row of group g and class c gets ``P(g) P(c) / P(g, c)``. A continuous target is first cut
    into classes of equal weight.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Class labels, or amounts.
    sensitive_features : array-like, DataFrame or dict of n_samples rows
        Each row's group, as for :func:`group_gaps`. Several columns give their intersections.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights that the rows already have. The result includes them.
    bins : dict, default=None
        Cut points for columns, such as ``{"age": [25]}``, or None to group one by its values.
        Others are cut at their quartiles if they are continuous.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        "auto" takes numbers for continuous if they have fractions or many values.
    n_target_bins : int, default=10
        How many classes a continuous target is cut into.

    Returns
    -------
    weights : ndarray of shape (n_samples,)
        To pass as ``sample_weight``. Their sum is unchanged if every group has every class.

    Examples
    --------
    >>> from skrank.fairness import reweighing_weights
    >>> reweighing_weights([1, 1, 0, 1, 0, 0], sensitive_features=list("mmmfff"))
    array([0.75, 0.75, 1.5 , 1.5 , 0.75, 0.75])
    """
    check_row_order(y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
    labels, _ = target_codes(y, None, target_type, n_target_bins, sample_weight)
    groups = read_groups(sensitive_features, len(labels), bins)
    weights = check_sample_weight(sample_weight, len(labels))
    return weights * reweighing_factors(groups.codes, labels, weights)


def target_codes(
    y: Any, n_rows: int | None, target_type: str, n_bins: int, sample_weight: Any = None
) -> tuple[np.ndarray, list[float] | None]:
    """Return each row's class, and the cut points if the classes are bins of a continuous y."""
    check_choice(target_type, "target_type", TARGET_TYPES)
    check_count(n_bins, "n_target_bins", 2)
    y = check_vector(y, "y", n_rows)
    is_continuous = target_type == "continuous" or (target_type == "auto" and has_fractions(y))
    if not is_continuous or not len(y):
        levels, codes = encode_labels(y, "y")
        is_open = target_type == "auto" and are_numbers(levels) and not is_declared_category(y)
        if not (is_open and has_many_values(np.bincount(codes))):
            return read_classes(levels, "y")[1][codes], None
    amounts = read_amounts(y, "y")
    cuts = quantile_cuts(amounts, n_bins, check_sample_weight(sample_weight, len(y)))
    return np.digitize(amounts, cuts), cuts.tolist()


def reweighing_factors(groups: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's ``P(g) P(c) / P(g, c)``, given codes from 0 and the rows' weights."""
    cells = joint_codes([groups, labels])
    expected = np.bincount(groups, weights)[groups] * np.bincount(labels, weights)[labels]
    observed = np.bincount(cells, weights)[cells] * weights.sum()
    return np.divide(expected, observed, out=np.ones(len(labels)), where=observed > 0)
