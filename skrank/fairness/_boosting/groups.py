"""The groups of the distinct training rows, and the weights that make y independent of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.table.names import resolve_columns
from skrank._core.table.typed import Table
from skrank.fairness._attributes.groups import AUTO, Groups, group_by, intersect
from skrank.fairness._reweighing.weights import reweighing_factors


def training_groups(
    table: Table, inverse: np.ndarray, named: np.ndarray, bins: Any
) -> list[Groups]:
    """Group the distinct rows by each `named` column, as the measures would group the caller's."""
    schema, parts = table.schema, []
    if not len(named):
        raise ValueError(
            "reweigh, max_gap and min_impact_ratio need groups. Name a protected column."
        )
    if bins is not None and not isinstance(bins, Mapping):
        raise TypeError(
            f'bins must map columns to cut points, as in {{"age": [25]}}; got {bins!r}.'
        )
    cuts = {
        j: each
        for key, each in (bins or {}).items()
        for j in resolve_columns(key, schema.names, table.shape[1], "bins column").tolist()
    }
    if not set(cuts) <= set(named.tolist()):
        raise ValueError("bins names a column that is not protected.")
    for position in named.tolist():
        values = table.column(position)[inverse]
        if position in schema.levels:
            codes = np.nan_to_num(values, nan=-1).astype(np.intp)
            values = pd.Categorical.from_codes(codes, pd.Index(schema.levels[position], object))
        elif schema.kinds[position] == "time":
            values = pd.to_datetime(values, unit="s").to_numpy()
        found = group_by(schema.name(position), values, cuts.get(position, AUTO))
        codes = np.empty(table.shape[0], np.intp)
        codes[inverse] = found.codes
        parts.append(Groups(codes, found.labels, found.bins))
    return parts


def reweighing_powers(
    weights: np.ndarray, strata: np.ndarray, parts: list[Groups], power: float
) -> np.ndarray:
    """Return Kamiran and Calders' factors for the observations' `weights`, keeping their total."""
    cells, factors = np.nonzero(weights), np.ones(weights.shape)
    groups = intersect(parts).codes[cells[0]]
    factors[cells] = reweighing_factors(groups, strata[cells], weights[cells]) ** power
    return factors * (weights.sum() / np.vdot(weights, factors))
