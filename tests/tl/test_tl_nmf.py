import anndata
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import skrank
from skrank.datasets import make_tree_counts


@pytest.fixture
def adata():
    tree = make_tree_counts(150, 80, divergence=2, random_state=0)
    adata = anndata.AnnData(sparse.csr_matrix(tree.data))
    adata.var_names = [f"g{index}" for index in range(80)]
    adata.obs["branch"], adata.obs["batch"] = tree.target, np.arange(150) % 2
    adata.var["chosen"] = np.arange(80) % 4 > 0
    return adata


def test_stored_factors_are_the_estimators_and_survive_a_file(adata, tmp_path):
    assert skrank.tl.nmf(adata, 4, batch_key="batch") is None
    adata.write_h5ad(tmp_path / "fitted.h5ad")
    stored = anndata.read_h5ad(tmp_path / "fitted.h5ad")
    nmf = skrank.SampledNMF(4, random_state=0)
    loadings = nmf.fit_transform(adata.X, batch=adata.obs["batch"])
    np.testing.assert_array_equal(stored.obsm["X_nmf"], loadings)
    np.testing.assert_array_equal(stored.varm["nmf"], nmf.components_.T)
    np.testing.assert_allclose(stored.obs["nmf_2"], loadings[:, 2] / loadings.sum(axis=1))
    best = nmf.top_features(1, by="specificity").iloc[0, 1]
    assert stored.uns["nmf"]["top_genes"]["nmf_1"][0] == f"g{best}"


@pytest.mark.filterwarnings("ignore:::scanpy", "ignore:The argument use_rep")
def test_scanpy_finds_neighbours_and_plots(adata):
    import matplotlib.pyplot as plt
    import scanpy as sc

    skrank.tl.nmf(adata, 4)
    sc.pp.neighbors(adata, 5, use_rep="X_nmf_shares", method="gauss")
    cells, neighbours = adata.obsp["distances"].nonzero()
    branches = adata.obs["branch"].to_numpy()
    assert (branches[cells] == branches[neighbours]).mean() > 0.85
    ax = sc.pl.embedding(adata, "nmf", color="nmf_2", sort_order=False, show=False)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), adata.obsm["X_nmf"][:, :2])
    plt.close("all")


@pytest.mark.parametrize("where", ["memory", "layer", "dask", "backed"])
def test_masked_genes_are_left_out_wherever_the_counts_are(adata, where, tmp_path):
    expected = skrank.tl.nmf(adata[:, adata.var["chosen"]], 3, copy=True)
    if where == "layer":
        adata.layers["counts"], adata.X = adata.X, -adata.X
    if where == "dask":
        adata.X = da.from_array(adata.X, chunks=(40, -1), asarray=False)
    if where == "backed":
        adata.write_h5ad(tmp_path / "counts.h5ad")
        adata = anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    skrank.tl.nmf(adata, 3, mask_var="chosen", layer="counts" if where == "layer" else None)
    np.testing.assert_array_equal(adata.obsm["X_nmf"], expected.obsm["X_nmf"])
    np.testing.assert_array_equal(adata.varm["nmf"][adata.var["chosen"]], expected.varm["nmf"])
    assert not adata.varm["nmf"][::4].any()


def test_components_from_raw_line_up_with_the_genes_kept(adata):
    whole = skrank.tl.nmf(adata, 3, copy=True)
    assert "X_nmf" not in adata.obsm
    adata.raw = adata.copy()
    adata = adata[:, [9, 2, 30]].copy()
    skrank.tl.nmf(adata, 3, use_raw=True)
    np.testing.assert_array_equal(adata.varm["nmf"], whole.varm["nmf"][[9, 2, 30]])


def test_a_second_run_leaves_no_columns_of_the_first(adata):
    skrank.tl.nmf(adata, 4, key_added="topic")
    skrank.tl.nmf(adata, 2, key_added="topic")
    assert list(adata.obs) == ["branch", "batch", "topic_0", "topic_1"]


def test_bad_input_is_named_and_stores_nothing(adata):
    with pytest.raises(ValueError, match="batch_key='donor'"):
        skrank.tl.nmf(adata, 3, batch_key="donor")
    adata.X = -adata.X
    with pytest.raises(ValueError, match="Negative values"):
        skrank.tl.nmf(adata, 3)
    assert not adata.obsm
