"""The linear effects, and subtracting them from rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.jit import frozen
from skrank._core.table.reading import refuse_infinity
from skrank._core.table.typed import Table
from skrank._saved.from_format_1.ruv_levels import Ladders, LevelMover, cell_keys
from skrank.fairness._ruv.design import Design
from skrank.fairness._ruv.effects import shift_rows
from skrank.fairness._ruv.factors import project_rows


@dataclass(frozen=True, eq=False)
class Removal:
    """The `effects` on the numeric columns `features`: of the `design`'s terms, or of factors.

    Only a model that 0.1.0 saved has `ladders`.
    """

    features: np.ndarray
    effects: np.ndarray
    strength: float
    design: Design | None = None
    ladders: Ladders | None = None

    @property
    def moves(self) -> np.ndarray:
        """What each term adds to each feature."""
        return frozen(np.where(np.isnan(self.effects), 0, -self.strength * self.effects))

    def apply(self, table: Table, dtype: Any) -> np.ndarray:
        """Return the debiased features. Nothing else as large as they are is allocated."""
        out = np.empty((table.shape[0], len(self.features)), dtype=dtype)
        features, moves = frozen(self.features), self.moves
        mover = LevelMover(self.ladders, features) if self.ladders else None
        if self.design is None:
            refuse_infinity(table)
        for rows in table.runs():
            block = frozen(table[rows].matrix())
            part = out[rows] if dtype == np.float64 else np.empty(out[rows].shape)
            if self.design is not None:
                terms, values = self.design.encode(block)
                if shift_rows(block, features, terms, values, moves, part):
                    refuse_infinity(table)
                if mover is not None:
                    mover.move(block, cell_keys(self.design.is_category, terms, values), part)
            else:
                part[:] = block[:, features]
                if len(self.effects):
                    project_rows(part, self.effects, self.strength)
            if dtype != np.float64:
                out[rows] = part
        return out
