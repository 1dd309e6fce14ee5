"""Homogeneous subgroups: rows that should be alike but for their protected attributes."""

from typing import Any

import numpy as np

from skrank._core.table.labels import encode_labels, joint_codes
from skrank._core.table.values import column_kind
from skrank.fairness._attributes.groups import split

_FEW_VALUES = 20


def read_subgroups(subgroups: Any, y: Any, weights: np.ndarray) -> np.ndarray:
    """Number each row's subgroup: as given, or else from y, or else all in one.

    Several columns give their intersections.
    """
    role, given = ("y", y) if subgroups is None else ("subgroups", subgroups)
    codes = np.zeros(len(weights), dtype=np.intp)
    for _, values in () if given is None else split(given, len(weights), role):
        levels, part = encode_labels(values, role, order="seen")
        if subgroups is None and _is_continuous(levels, len(part)):
            part = _deciles(levels.astype(np.float64)[part], weights)
        codes = joint_codes([codes, part]) if codes.any() else part
    return codes


def _is_continuous(levels: np.ndarray, n_rows: int) -> bool:
    """Fractions are, and so are integers with under five rows to a value."""
    if len(levels) <= 10 or column_kind(levels, "y") != "number":
        return False
    return bool((levels % 1).any()) or len(levels) > max(_FEW_VALUES, n_rows / 5)


def _deciles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = np.arange(1, 10) / 10 - 1e-9  # Keeps rounding from deciding at an exact tenth.
    cuts = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return np.searchsorted(cuts, values)
