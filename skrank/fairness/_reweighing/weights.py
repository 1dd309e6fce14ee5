"""Kamiran and Calders' weights, which make the label independent of the group."""

from typing import Any

import numpy as np

from skrank._core.checks import check_row_order, check_sample_weight
from skrank._core.table.labels import joint_codes, read_classes
from skrank.fairness._attributes.groups import read_groups


def reweighing_weights(
    y: Any, *, sensitive_features: Any, sample_weight: Any = None, bins: Any = None
) -> np.ndarray:
    """Weigh rows so that the label is independent of the group (Kamiran and Calders, 2012).

    A row of group g and class c gets ``P(g) P(c) / P(g, c)``.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Class labels.
    sensitive_features : array-like, DataFrame or dict of n_samples rows
        Each row's group, as for :func:`group_gaps`. Several columns give their intersections.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights that the rows already have. The result includes them.
    bins : dict, default=None
        Cut points for columns, such as ``{"age": [25]}``, or None to group one by its values.
        Others are cut at their quartiles if they are continuous.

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
    _, labels = read_classes(y, "y")
    groups = read_groups(sensitive_features, len(labels), bins)
    weights = check_sample_weight(sample_weight, len(labels))
    return weights * reweighing_factors(groups.codes, labels, weights)


def reweighing_factors(groups: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's ``P(g) P(c) / P(g, c)``, given codes from 0 and the rows' weights."""
    cells = joint_codes([groups, labels])
    expected = np.bincount(groups, weights)[groups] * np.bincount(labels, weights)[labels]
    observed = np.bincount(cells, weights)[cells] * weights.sum()
    return np.divide(expected, observed, out=np.ones(len(labels)), where=observed > 0)
