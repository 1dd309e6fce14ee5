import numpy as np
import pytest

from skrank.datasets import make_tree_counts


@pytest.mark.parametrize("dispersion", [0, 0.4])
def test_counts_have_the_stated_mean_and_variance(dispersion):
    tree = make_tree_counts(2000, 100, dispersion=dispersion, random_state=0)
    means = tree.loadings @ tree.components
    residuals = (tree.data.toarray() - means) / np.sqrt(means + dispersion * means**2)
    assert residuals.mean() == pytest.approx(0, abs=0.01)
    assert residuals.var() == pytest.approx(1, abs=0.03)
    assert tree.data.sum() / 2000 == pytest.approx(500, rel=0.05)


def test_cells_lie_between_the_ends_of_their_branch():
    tree = make_tree_counts(300, 20, n_branches=7, random_state=0)
    assert tree.edges.tolist() == [[0, 1], [1, 2], [1, 3], [2, 4], [2, 5], [3, 6], [3, 7]]
    np.testing.assert_array_equal(tree.loadings.nonzero()[1], tree.edges[tree.target].ravel())
    shares = tree.loadings / tree.loadings.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(shares @ [0, 1, 2, 2, 3, 3, 3, 3], tree.pseudotime)


def test_depth_changes_the_counts_but_not_the_cells():
    deep, shallow = (make_tree_counts(50, 20, counts_per_cell=n, random_state=0) for n in (900, 9))
    np.testing.assert_allclose(deep.loadings, 100 * shallow.loadings)
    np.testing.assert_array_equal(deep.components, shallow.components)


@pytest.mark.parametrize(
    "options", [{"n_branches": 0}, {"counts_per_cell": 0}, {"dispersion": -1}, {"dispersion": [1]}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_tree_counts(**options)
