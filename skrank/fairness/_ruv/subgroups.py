"""Homogeneous subgroups: rows that should be alike but for their protected attributes."""

from typing import Any

import numpy as np

from skrank._core.checks import check_vector
from skrank._core.table.bins import has_many_values, quantile_cuts
from skrank._core.table.labels import encode_labels, joint_codes
from skrank._core.table.values import as_numbers, column_kind
from skrank.fairness._attributes.groups import split


def read_subgroups(subgroups: Any, y: Any, weights: np.ndarray) -> np.ndarray:
    """Number each row's subgroup: as given, or else from y, or else all in one.

    Several columns give their intersections.
    """
    role, given = ("y", y) if subgroups is None else ("subgroups", subgroups)
    codes = np.zeros(len(weights), dtype=np.intp)
    for _, values in () if given is None else split(given, len(weights), role):
        part = encode_labels(values, role, order="seen")[1]
        if subgroups is None and has_many_values(np.bincount(part, weights > 0)):
            kind = column_kind(values, role)
            if kind != "category":
                amounts = as_numbers(values, kind, role).astype(np.float64)
                check_vector(amounts, role)
                part = np.digitize(amounts, quantile_cuts(amounts, 10, weights))
        codes = joint_codes([codes, part]) if codes.any() else part
    return codes
