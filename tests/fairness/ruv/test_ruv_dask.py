import dask
import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import sparse

from skrank import RUVDebiaser


def table(n=3000):
    """Sorted by the protected column, so that no chunk shows its effect or its copies."""
    rng = np.random.default_rng(0)
    group, y = np.sort(rng.integers(3, size=n)), rng.integers(2, size=n)
    gappy = np.where(np.arange(n) < 400, np.nan, group + rng.normal(size=n))
    many_levels = np.arange(n) // 10  # Few in each chunk, but too many in all.
    columns = [group, group == 1, rng.poisson(1 + group), gappy, y + rng.normal(size=n)]
    return np.column_stack([*columns, many_levels, np.exp(group)]), y


@pytest.mark.parametrize("chunks", [(700, -1), ((1, 0, 2000, 999), 3)])
@pytest.mark.parametrize("protected", [0, [0, 4], None])
def test_any_chunking_agrees_with_memory(chunks, protected):
    X, y = table()
    options = {"subgroups": y, "sample_weight": np.arange(len(X)) % 3}
    expected = RUVDebiaser(protected).fit(X, **options)
    lazy = da.from_array(X, chunks=chunks)
    ruv = RUVDebiaser(protected).fit(lazy, **options)
    assert ruv.protected_columns_.tolist() == expected.protected_columns_.tolist()
    assert_allclose(ruv.transform(lazy).compute(), expected.transform(X), atol=1e-8)


def test_transform_computes_nothing():
    X, y = table()
    ruv = RUVDebiaser(0).fit(X, y)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        out = ruv.transform(da.from_array(X.astype(np.float32), chunks=(500, -1)))
    assert (out.shape, out.dtype) == ((3000, 4), np.float32)


def test_dataframe_output_does_not_load_the_array():
    X, y = table()
    ruv = RUVDebiaser(0).fit(X, y).set_output(transform="pandas")
    with pytest.raises(ValueError, match="load the whole Dask array"):
        ruv.transform(da.from_array(X, chunks=(500, -1)))


def test_unknown_chunk_sizes_and_a_lazy_y_work():
    X, y = table()
    lazy, keep = da.from_array(X, chunks=(500, -1)), da.from_array(X[:, 2] > 0, chunks=500)
    ruv = RUVDebiaser(0).fit(lazy[keep], da.from_array(y, chunks=500)[keep])
    assert_allclose(ruv.effects_, RUVDebiaser(0).fit(X[X[:, 2] > 0], y[X[:, 2] > 0]).effects_)


def test_sparse_chunks_and_infinities_are_refused():
    X, y = table()
    with pytest.raises(TypeError, match="sparse"):
        RUVDebiaser(0).fit(da.from_array(X, chunks=(500, -1)).map_blocks(sparse.csr_matrix), y)
    X[2999, 4] = np.inf
    with pytest.raises(ValueError, match="infinity, in column 'x4'"):
        RUVDebiaser(0).fit(da.from_array(X, chunks=(500, -1)), y)


def test_two_worker_processes_agree_with_memory():
    X, y = table()
    expected = RUVDebiaser(0).fit_transform(X, y)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster):
        out = RUVDebiaser(0).fit_transform(da.from_array(X, chunks=(700, -1)), y).compute()
    assert_allclose(out, expected, atol=1e-9)
