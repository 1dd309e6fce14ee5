import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skrank import LogNormalizer


@pytest.mark.parametrize(
    "container", [np.array, np.asfortranarray, sparse.csr_matrix, sparse.csc_array]
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_matches_the_formula_and_keeps_the_container(container, dtype):
    counts = np.random.default_rng(0).poisson(1, (900, 600))
    counts[3] = 0
    X = container(counts.astype(dtype))
    result = LogNormalizer(target_sum=100, base=2).fit_transform(X)
    assert type(result) is type(X)
    expected = np.log2(1 + 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    dense = result.toarray() if sparse.issparse(X) else result
    assert_allclose(dense, expected, rtol=1e-6 if dtype == np.float32 else 1e-13)


def test_duplicates_are_summed_before_the_logarithm():
    X = sparse.csr_array(([1, 2, 1], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert_allclose(LogNormalizer(target_sum=4).transform(X).toarray(), np.log([[3, 3]]))
    assert X.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("value", "name"), [(-1, "Negative"), (np.nan, "NaN"), (np.inf, "infinity")]
)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.csc_array])
def test_values_that_are_not_counts_are_named(value, name, container):
    with pytest.raises(ValueError, match=name):
        LogNormalizer().transform(container([[1.0, value]]))
