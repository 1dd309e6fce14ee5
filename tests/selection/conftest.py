import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skrank.datasets import make_counts


def shuffled_csr(X):
    """A CSR matrix as people build them by hand: unsorted, with duplicates and stored zeros."""
    rng = np.random.default_rng(0)
    rows, columns = np.nonzero((X != 0) | (rng.random(X.shape) < 0.05))
    values = X[rows, columns]
    twice = rng.random(len(values)) < 0.1
    rows, columns = np.r_[rows, rows[twice]], np.r_[columns, columns[twice]]
    values = np.r_[np.where(twice, 2 * values, values), -values[twice]]
    order = np.lexsort((rng.random(len(rows)), rows))
    indptr = np.searchsorted(rows[order], np.arange(len(X) + 1))
    return sparse.csr_array((values[order], columns[order], indptr), shape=X.shape)


CONTAINERS = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "hand-built": shuffled_csr,
    "frame": pd.DataFrame,
}


@pytest.fixture(params=CONTAINERS)
def container(request):
    return CONTAINERS[request.param]


@pytest.fixture(scope="session")
def counts():
    """Large enough for the tally."""
    return make_counts(3000, 500, n_classes=4, random_state=0)
