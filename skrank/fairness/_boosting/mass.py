"""From the caller's rows and weights to the mass that is trained on."""

import numpy as np
import pandas as pd

from skrank._core.table.typed import Table
from skrank.fairness._attributes.groups import group_by, intersect
from skrank.fairness._reweighing.weights import reweighing_factors


def mass_by_class(
    rows: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add up the weights by distinct row and label. Also return the label of each column.

    The columns are ordered by their content, so that the labels' names cannot change the fit.
    """
    n_rows, n_classes = rows.max() + 1, labels.max() + 1
    mass = np.bincount(rows * n_classes + labels, weights, n_rows * n_classes).reshape(n_rows, -1)
    order = np.argsort(-(np.sqrt(np.arange(1.0, n_rows + 1))[:, None] * mass).sum(axis=0))
    return np.ascontiguousarray(mass[:, order]), order


def reweighed(mass: np.ndarray, table: Table, protected: np.ndarray, power: float) -> np.ndarray:
    """Multiply the mass by Kamiran and Calders' weights to a `power`, and keep its total."""
    if not len(protected):
        raise ValueError("reweigh needs groups. Name a protected column, or set reweigh=0.")
    columns = {j: table.column(j) for j in protected}
    columns |= {j: pd.Categorical(columns[j]) for j in protected if j in table.schema.levels}
    groups = intersect([group_by(j, values) for j, values in columns.items()])
    rows, labels = np.nonzero(mass)
    result = mass.copy()
    result[rows, labels] *= (
        reweighing_factors(groups.codes[rows], labels, mass[rows, labels]) ** power
    )
    return result * (mass.sum() / result.sum())
