import numpy as np
import pytest
from scipy import stats

from skrank.datasets import make_counts
from skrank.datasets._counts import _draw_counts


@pytest.mark.parametrize("dispersion", [0.0, 0.5])
def test_counts_follow_their_distribution(dispersion):
    means, n = np.array([0.01, 3, 0.3, 80, 0.05, 20]), 20_000
    rng = np.random.default_rng(0)
    X = _draw_counts(means[None], np.zeros(n, int), np.ones(n), dispersion, rng).toarray()
    for mean, column in zip(means, X.T, strict=True):
        law = stats.nbinom(2, 1 / (1 + mean / 2)) if dispersion else stats.poisson(mean)
        found = np.cumsum(np.bincount(column)) / n
        assert np.abs(found - law.cdf(np.arange(len(found)))).max() < 1.95 / np.sqrt(n)
        assert abs(column.mean() - mean) < 4 * law.std() / np.sqrt(n)


def test_only_markers_differ_between_classes():
    data = make_counts(3000, 400, n_classes=2, genes_per_cell=80, random_state=0)
    X, first = data.data.toarray(), data.target == 0
    assert data.data.nnz / 3000 == pytest.approx(80, rel=0.05)
    differs = np.flatnonzero(stats.mannwhitneyu(X[first], X[~first]).pvalue < 1e-5)
    assert differs.tolist() == data.markers.tolist()


def test_cell_seed_draws_other_cells_from_the_same_genes():
    first, again, other = (make_counts(50, 200, random_state=0, cell_seed=s) for s in (0, 0, 1))
    assert (first.data != again.data).nnz == 0 < (first.data != other.data).nnz
    assert first.markers.tolist() == other.markers.tolist()
