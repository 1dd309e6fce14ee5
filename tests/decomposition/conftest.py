import numpy as np
import pytest
from scipy import sparse
from scipy.special import xlogy

from skrank.datasets import make_tree_counts


@pytest.fixture(scope="session")
def deviance():
    """The deviance by its textbook formula, on dense float64 arrays."""

    def compute(X, means, dispersions=None):
        x = (X.toarray() if sparse.issparse(X) else np.asarray(X)).astype(float)
        logs = xlogy(x, x) - xlogy(x, means)
        if dispersions is None:
            return 2 * (logs - x + means).sum()
        shapes = 1 / dispersions
        return 2 * (logs - (x + shapes) * np.log((x + shapes) / (means + shapes))).sum()

    return compute


@pytest.fixture(scope="session")
def tree():
    return make_tree_counts(200, 120, counts_per_cell=150, divergence=1.5, random_state=0)


@pytest.fixture(scope="session")
def counts(tree):
    return tree.data
