"""Stochastic gradient descent."""

import numpy as np

from skrank.decomposition._solvers import minibatch
from skrank.decomposition._solvers.rows import Rows


def propose(rows: Rows, point: np.ndarray, gradient: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Step once per stored entry, in random order."""
    return minibatch.propose(rows, point, gradient, rates, batch_size=1)
