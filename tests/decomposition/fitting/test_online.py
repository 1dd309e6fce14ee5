import pickle

import anndata
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from skrank import SampledNMF
from skrank.datasets import make_tree_counts
from skrank.decomposition._fitting import online

DISTRIBUTIONS = ["poisson", "negative_binomial"]


@pytest.fixture(scope="module")
def many():
    options = {"n_branches": 5, "counts_per_cell": 200, "dispersion": 0.2}
    return make_tree_counts(2000, 200, random_state=0, **options).data


@pytest.fixture
def small_sample(monkeypatch):
    """Make a lazy fit start from about a quarter of `many`, as if it were a large file."""
    monkeypatch.setattr(online, "SAMPLE_BOUNDS", (50_000, 50_000))


def lazy(X, rows=700):
    return da.from_array(X, chunks=(rows, -1), asarray=False)


@pytest.fixture
def loss(deviance):
    def compute(nmf, X, batch=None, like=None):
        means = nmf.inverse_transform(nmf.transform(X, batch), batch)
        return deviance(X, means, (like or nmf).dispersions_)

    return compute


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_one_pass_of_a_stream_comes_close_to_a_fit(many, loss, distribution):
    whole = SampledNMF(6, distribution=distribution, random_state=0).fit(many)
    nmf = SampledNMF(6, distribution=distribution, random_state=0).partial_fit(many[:100])
    first = loss(nmf, many, like=whole)
    for start in range(100, 2000, 100):
        nmf = pickle.loads(pickle.dumps(nmf)).partial_fit(many[start : start + 100])
    assert loss(nmf, many, like=whole) < 1.03 * loss(whole, many) < first
    assert nmf.n_samples_seen_ == 2000
    if nmf.dispersions_ is not None:
        assert np.median(nmf.dispersions_) == pytest.approx(0.2, rel=0.25)


def test_stream_learns_features_and_batches_that_come_late(many):
    X = many.toarray()
    X[:500, 0], X[500:, 0] = 0, 20
    X[1000:, 1:100] *= 2
    nmf = SampledNMF(6, random_state=0)
    for start in range(0, 2000, 250):
        nmf.partial_fit(X[start : start + 250], batch=["z" if start < 1000 else "b"] * 250)
    changes = nmf.batch_effects_[0] / nmf.batch_effects_[1]
    assert list(nmf.batches_) == ["b", "z"]
    assert np.median(changes[1:100]) / np.median(changes[100:]) == pytest.approx(2, rel=0.1)
    means = nmf.inverse_transform(nmf.transform(X[-250:], ["b"] * 250), ["b"] * 250)
    assert means[:, 0].mean() == pytest.approx(20, rel=0.15)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("chunks", ["dense", "csr"])
@pytest.mark.usefixtures("small_sample")
def test_dask_fit_is_within_half_a_percent_of_memory(many, loss, distribution, chunks):
    X = lazy(many.toarray() if chunks == "dense" else many)
    whole, nmf = (SampledNMF(6, distribution=distribution, random_state=0) for _ in range(2))
    assert loss(nmf.fit(X), many, like=whole.fit(many)) < 1.005 * loss(whole, many)
    assert 2 <= nmf.n_iter_ <= 8


@pytest.mark.usefixtures("small_sample")
def test_backed_file_gives_the_fit_of_any_chunking(many, loss, tmp_path):
    anndata.AnnData(sparse.csr_matrix(many)).write_h5ad(tmp_path / "counts.h5ad")
    backed = anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    nmf, chunked = (SampledNMF(6, random_state=0).fit(X) for X in (backed.X, lazy(many, 300)))
    np.testing.assert_allclose(nmf.components_, chunked.components_, atol=1e-5)
    np.testing.assert_array_equal(nmf.transform(backed.X).compute(), nmf.transform(many))
    assert nmf.score(backed.X) == pytest.approx(nmf.score(many))
    backed.file.close()


@pytest.mark.usefixtures("small_sample")
def test_lazy_fit_with_batches_is_within_half_a_percent_of_memory(many, loss):
    batch = np.arange(2000) // 800
    X = many.toarray() * (1 + (np.arange(200) % 3 == batch[:, None]))
    whole, nmf = (SampledNMF(6, random_state=0).fit(data, batch=batch) for data in (X, lazy(X)))
    assert loss(nmf, X, batch) < 1.005 * loss(whole, X, batch)
    loadings = nmf.transform(lazy(X), batch)
    np.testing.assert_array_equal(loadings.compute(), nmf.transform(X, batch))
    expected = nmf.inverse_transform(loadings.compute(), batch)
    np.testing.assert_allclose(nmf.inverse_transform(loadings, batch).compute(), expected)


def test_lazy_matrix_that_fits_the_sample_gives_the_fit_in_memory(counts):
    whole, nmf = (SampledNMF(4, random_state=0).fit(X) for X in (counts, lazy(counts, 64)))
    np.testing.assert_array_equal(nmf.components_, whole.components_)


@pytest.mark.usefixtures("small_sample")
def test_fit_reads_few_times_and_transform_not_until_computed(many):
    reads = []

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    X = lazy(many.toarray()).map_blocks(read, meta=np.empty((0, 0), np.int32))
    nmf = SampledNMF(6, random_state=0)
    loadings = nmf.fit_transform(X)
    assert sum(reads) == 2000 * (nmf.n_iter_ + 2)
    assert loadings.compute().shape == loadings.shape == (2000, 6)
    assert sum(reads) == 2000 * (nmf.n_iter_ + 3)


@pytest.mark.usefixtures("small_sample")
def test_bad_value_outside_the_sample_is_found(many):
    X = many.toarray()
    X[1234, 5] = -2
    with pytest.raises(ValueError, match="Negative values"):
        SampledNMF(6, random_state=0).fit(lazy(X))
