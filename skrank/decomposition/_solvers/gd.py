"""Projected gradient descent."""

import numpy as np

from skrank.decomposition._solvers.rows import Rows


def propose(rows: Rows, point: np.ndarray, gradient: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Step against the full gradient."""
    return point - rates * rows.unit_steps * gradient
