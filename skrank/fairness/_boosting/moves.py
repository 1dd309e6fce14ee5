"""The adversary's plans, restated between the caller's rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skrank._core.table.distinct_rows import DistinctRows
from skrank.fairness._boosting.loss import Loss
from skrank.fairness._boosting.rounds import Boosted


@dataclass(frozen=True, eq=False)
class Moves:
    """A CSR matrix as plain arrays. Old pickles hold it, so a new field needs a default.

    A row moves to where its own label does badly, so beside X the plan gives labels away. One that
    `is_private` is left out of pickles.
    """

    mass: np.ndarray
    destination: np.ndarray
    starts: np.ndarray
    is_private: bool = False

    def matrix(self) -> sparse.csr_array:
        n_rows = len(self.starts) - 1
        return sparse.csr_array(
            (self.mass, self.destination, self.starts), (n_rows, n_rows), copy=True
        )


def input_moves(
    boosted: Boosted,
    loss: Loss,
    mass: np.ndarray,
    rows: DistinctRows,
    labels: np.ndarray,
    weights: np.ndarray,
    kept: np.ndarray,
) -> Moves:
    """Restate the plans between distinct training rows as moves between the caller's rows.

    `mass` is that of all distinct rows. `labels` are those of the `kept` rows, and `weights` those
    of all. Equal rows share their moves, and the first of them receives what arrives.
    """
    trained, moved = boosted.train.rows, loss.observations(boosted.train.mass)
    mass = loss.observations(mass)
    n_distinct, n_classes = mass.shape
    cells, destinations, shares = [], [], []
    for start, plan in boosted.plans.items():
        cells.append(trained[plan.source + start] * n_classes + plan.label)
        destinations.append(trained[plan.destination + start])
        shares.append(plan.mass / moved[plan.source + start, plan.label])
    # Rows that were set aside, and shards that have had no turn yet, have not moved.
    idle = np.setdiff1d(np.flatnonzero(mass), np.concatenate(cells))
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
    return Moves(matrix.data, matrix.indices, matrix.indptr, is_private=True)
