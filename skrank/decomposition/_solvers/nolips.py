"""NoLips (Bauschke, Bolte and Teboulle): gradient descent in the geometry of Burg's entropy."""

import numpy as np

from skrank.decomposition._kernels.sparse import TINY
from skrank.decomposition._solvers.rows import Rows


def propose(rows: Rows, point: np.ndarray, gradient: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Take the Bregman step. A row's loss is smooth relative to -sum(log w) by its total.

    At a rate up to 1 the divisor is positive and the loss falls; the step rule may go beyond.
    """
    divisor = 1 + rates / np.maximum(rows.totals, TINY) * point * gradient
    return np.where(rows.totals > 0, point / np.maximum(divisor, 1e-3), 0.0)
