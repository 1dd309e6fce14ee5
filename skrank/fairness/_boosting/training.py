"""From the caller's rows to the mass that is trained on, and from its plans back to those rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from skrank.fairness._boosting.folds import deal
from skrank.fairness._boosting.rounds import Sample
from skrank.fairness._distinct_rows import DistinctRows
from skrank.fairness._groups import group_by, intersect
from skrank.fairness._reweighing import reweighing_factors
from skrank.fairness._table import Table
from skrank.fairness._transport.problem import Plan


@dataclass(frozen=True, eq=False)
class Moves:
    """A CSR matrix as plain arrays. Fitted estimators pickle it, so its fields are fixed."""

    mass: np.ndarray
    destination: np.ndarray
    starts: np.ndarray

    def matrix(self) -> sparse.csr_array:
        n_rows = len(self.starts) - 1
        return sparse.csr_array(
            (self.mass, self.destination, self.starts), (n_rows, n_rows), copy=True
        )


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
    groups = intersect([group_by(j, values, cut_integers=True) for j, values in columns.items()])
    rows, labels = np.nonzero(mass)
    result = mass.copy()
    result[rows, labels] *= (
        reweighing_factors(groups.codes[rows], labels, mass[rows, labels]) ** power
    )
    return result * (mass.sum() / result.sum())


def hold_out(
    sample: Sample, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, Sample]:
    """Return the mass that is left for training, and the rows to validate on."""
    (held,) = deal(sample.mass, np.array([fraction]), rng)
    if not held.any():
        raise ValueError(
            f"Too few samples for early stopping: validation_fraction={fraction} of "
            f"{len(held)} distinct rows leaves none to validate on. Raise it, or pass X_val."
        )
    return sample.mass - held, sample.with_mass(held)


def input_moves(
    plans: dict[int, Plan],
    train_mass: np.ndarray,
    rows: DistinctRows,
    labels: np.ndarray,
    weights: np.ndarray,
    kept: np.ndarray,
) -> Moves:
    """Restate the plans between distinct training rows as moves between the caller's rows.

    `labels` are those of the `kept` rows, and `weights` those of all. Equal rows share their
    moves, and the first of them receives what arrives.
    """
    trained = np.flatnonzero(train_mass.any(axis=1))
    n_distinct, n_classes = train_mass.shape
    cells, destinations, shares = [], [], []
    for start, plan in plans.items():
        source = trained[plan.source + start]
        cells.append(source * n_classes + plan.label)
        destinations.append(trained[plan.destination + start])
        shares.append(plan.mass / train_mass[source, plan.label])
    # A shard that has had no turn yet has not moved.
    idle = np.setdiff1d(np.flatnonzero(train_mass), np.concatenate(cells))
    by_cell = sparse.csr_array(
        (
            np.concatenate([*shares, np.ones(len(idle))]),
            (np.concatenate([*cells, idle]), np.concatenate([*destinations, idle // n_classes])),
        ),
        shape=(n_distinct * n_classes, n_distinct),
    )
    moves = by_cell[rows.inverse * n_classes + labels].tocoo()
    source, distinct = moves.coords
    destination = np.where(distinct == rows.inverse[source], source, rows.first[distinct])
    places = (kept[source].astype(np.int32), kept[destination].astype(np.int32))
    matrix = sparse.csr_array((moves.data * weights[kept[source]], places), (len(weights),) * 2)
    return Moves(matrix.data, matrix.indices, matrix.indptr)
