import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skrank
from skrank.datasets import make_tree_counts


@pytest.fixture
def adata():
    X = make_tree_counts(150, 80, divergence=2, random_state=0).data.toarray()
    X[:, 7], X[3] = 0, 0
    adata = anndata.AnnData(sparse.csr_matrix(X))
    adata.var_names = [f"g{index}" for index in range(80)]
    adata.obs["batch"] = np.arange(150) % 2
    return adata


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha_W": 0.01, "l1_ratio": 0.5},
        {"n_restarts": 3, "distribution": "negative_binomial", "batch_key": "batch"},
    ],
)
def test_a_saved_reference_gives_its_own_cells_their_loadings(adata, options, tmp_path):
    adata[:, np.random.default_rng(0).permutation(80)].copy().write_h5ad(tmp_path / "query.h5ad")
    skrank.tl.nmf(adata, 4, mask_var=np.arange(80) > 4, **options)
    adata[:2, :9].copy().write_h5ad(tmp_path / "reference.h5ad")
    query, reference = (
        anndata.read_h5ad(tmp_path / f"{name}.h5ad", backed="r") for name in ("query", "reference")
    )
    skrank.tl.project_nmf(query, reference, batch_key=options.get("batch_key"))
    query.to_memory().write_h5ad(tmp_path / "projected.h5ad")
    stored = anndata.read_h5ad(tmp_path / "projected.h5ad")
    assert_allclose(stored.obsm["X_nmf"], adata.obsm["X_nmf"], atol=0.02)
    assert_allclose(stored[:, adata.var_names].varm["nmf"], adata.varm["nmf"], atol=1e-6)
    assert list(stored.obs) == list(adata.obs)
    assert set(stored.uns["nmf"]) == {*adata.uns["nmf"], "projection"}
    assert ("stability" in stored.uns["nmf"]) == ("n_restarts" in options)
    assert stored.uns["nmf"]["projection"]["shared_genes"] == 74


@pytest.mark.filterwarnings("ignore:Did not read zarr", "ignore:Writing zarr", "ignore:zarr v3")
def test_a_reference_may_stay_in_a_zarr_store(adata, tmp_path):
    skrank.tl.nmf(adata, 3, batch_key="batch")
    adata.write_zarr(tmp_path / "reference.zarr")
    reference = anndata.experimental.read_lazy(tmp_path / "reference.zarr")
    result = skrank.tl.project_nmf(adata, reference, batch_key="batch", copy=True)
    assert_allclose(result.obsm["X_nmf"], adata.obsm["X_nmf"], atol=0.02)
    result.write_h5ad(tmp_path / "projected.h5ad")


def test_an_estimator_is_a_reference_and_new_batches_are_listed(adata):
    nmf = skrank.ConsensusNMF(4, n_restarts=2, random_state=0).fit(adata.to_df())
    query = adata[:, 20:]
    result = skrank.tl.project_nmf(query, nmf, batch_key="batch", key_added="old", copy=True)
    assert not query.obsm
    assert_allclose(result.obsm["X_old"], nmf.project(query.to_df(), query.obs["batch"]), atol=0.02)
    assert_array_equal(result.uns["old"]["projection"]["new_batches"], ["0", "1"])
    assert (
        result.uns["old"]["top_genes"]["old_0"][0] == nmf.top_features(by="specificity").iloc[0, 0]
    )


def test_bad_input_is_named_and_stores_nothing(adata):
    reference = skrank.tl.nmf(adata, 3, copy=True)
    logged, repeated = adata.copy(), adata.copy()
    logged.X = logged.X.log1p()
    repeated.var_names = pd.Index(["g1", *adata.var_names[1:]])
    for query, given, message in [
        (adata, adata, "holds no model"),
        (adata, skrank.SampledNMF(2).fit(adata.X), "without gene names"),
        (adata[:, :5].copy(), reference, "Too few shared"),
        (repeated, reference, "duplicate"),
        (logged, reference, "logarithms"),
    ]:
        with pytest.raises(ValueError, match=message):
            skrank.tl.project_nmf(query, given)
        assert not query.obsm
