"""Which columns are protected: those that the user names, and their copies."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.table.names import named_columns
from skrank._core.table.typed import Table
from skrank.fairness._attributes.copies import find_copies


@dataclass(frozen=True)
class Protected:
    """Positions of columns: `named` in the user's order, and their `copies`, sorted."""

    named: np.ndarray
    copies: np.ndarray

    @property
    def all(self) -> np.ndarray:
        """Both together, sorted."""
        return np.union1d(self.named, self.copies)


def find_protected(protected: Any, X: Any, table: Table) -> Protected:
    """Resolve `protected` against the raw X, and find the copies in its `table`.

    To leave out rows of zero weight, pass ``table[weights > 0]``.
    """
    named = named_columns(protected, X)
    return Protected(named, find_copies(table, named))
