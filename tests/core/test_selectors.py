import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectKBest

from skrank._core.selectors import read_selector


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
def test_every_column_that_varies_is_ranked_in_any_container(container, shape):
    X = np.random.default_rng(0).random(shape)
    X[0], X[:, 2] = 0, 0
    selector = SelectKBest(lambda X, y: np.arange(shape[1]), k=1).fit(X, np.arange(shape[0]) % 2)
    badness, _, is_candidate = read_selector([selector], container(X))
    assert (
        np.flatnonzero(~is_candidate).tolist() == np.flatnonzero(np.isnan(badness)).tolist() == [2]
    )
