import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_allclose

from skrank import tl
from skrank.datasets import make_counts

COUNTS = make_counts(400, 200, n_classes=3, n_batches=2, confounding=0.7, random_state=0)


@pytest.fixture
def adata():
    data = anndata.AnnData(COUNTS.data.astype(np.float32))
    data.var_names = pd.Index([f"gene{i}" for i in range(200)], dtype=object)
    data.obs["kind"] = pd.Categorical.from_codes(COUNTS.target, ["T", "B", "NK", "unused"])
    data.obs["batch"] = COUNTS.batch
    return data


def logged(adata, base=None):
    adata = adata.copy()
    adata.obs["kind"] = adata.obs["kind"].cat.remove_unused_categories()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata, base=base)
    return adata


def table(adata, **options):
    return (
        sc.get.rank_genes_groups_df(adata, None, **options)
        .set_index(["group", "names"])
        .sort_index()
    )


@pytest.mark.filterwarnings("ignore:The argument mask_var is deprecated")  # In scanpy's.
@pytest.mark.parametrize("base", [None, 2])
@pytest.mark.parametrize(
    "options",
    [{}, {"reference": "B"}, {"groups": ["NK", "T"]}, {"mask_var": "even"}],
)
def test_results_match_scanpy(adata, base, options):
    adata = logged(adata, base)
    adata.var["even"] = np.arange(200) % 2 == 0
    adata = adata[:, adata.X.getnnz(axis=0) > 20].copy()  # scanpy divides by zero for the rest.
    tl.rank_genes_groups(adata, "kind", tie_correct=True, **options)
    sc.tl.rank_genes_groups(
        adata, "kind", method="wilcoxon", tie_correct=True, pts=True, key_added="theirs", **options
    )
    ours, theirs = table(adata), table(adata, key="theirs")
    assert ours.index.tolist() == theirs.index.tolist()
    assert_allclose(ours[theirs.columns], theirs, rtol=1e-4, atol=1e-5)
    assert (np.diff(adata.uns["rank_genes_groups"]["scores"]["T"]) <= 0).all()


def test_counts_give_what_their_logarithms_give_and_stay_counts(adata):
    logs = tl.rank_genes_groups(logged(adata), "kind", copy=True)
    adata.uns["log1p"] = {"base": 10}  # Left over from another layer.
    tl.rank_genes_groups(adata, "kind")
    columns = ["scores", "logfoldchanges"]
    assert_allclose(table(adata)[columns], table(logs)[columns], atol=0.02)
    assert (COUNTS.data != adata.X).nnz == 0


def test_fold_changes_of_plain_counts_are_ratios_of_means(adata):
    tl.rank_genes_groups(adata, "kind", normalize=False, n_genes=1)
    (_, gene), row = next(table(adata).loc[["T"]].iterrows())
    values, inside = adata[:, gene].X.toarray(), COUNTS.target == 0
    assert row["logfoldchanges"] == pytest.approx(
        np.log2(values[inside].mean() / values[~inside].mean())
    )


def test_raw_and_layers_are_read_only_when_asked(adata):
    expected = table(tl.rank_genes_groups(adata, "kind", copy=True))
    assert "rank_genes_groups" not in adata.uns
    adata.raw, adata.layers["counts"] = adata.copy(), adata.X
    adata.X = adata.X.toarray() - 0.5
    with pytest.raises(ValueError, match=r"layer.*use_raw"):
        tl.rank_genes_groups(adata, "kind")
    assert table(tl.rank_genes_groups(adata, "kind", layer="counts", copy=True)).equals(expected)
    assert table(tl.rank_genes_groups(adata[:, :9], "kind", use_raw=True, copy=True)).equals(
        expected
    )


def test_batch_key_removes_false_markers(adata):
    false = [f"gene{i}" for i in COUNTS.batch_genes]
    found = {}
    for key in (None, "batch"):
        tl.rank_genes_groups(adata, "kind", batch_key=key, normalize=False, reference="B")
        found[key] = (table(adata).loc["T"].loc[false, "pvals_adj"] < 0.01).sum()
    assert found[None] >= 10 and found["batch"] == 0


def test_panel_obeys_its_constraints(adata):
    adata.var["allowed"] = np.arange(200) >= 100
    banned = [f"gene{i}" for i in COUNTS.markers if i >= 150]
    tl.select_panel(adata, "kind", 8, include="gene3", exclude=banned, mask_var="allowed")
    genes = adata.uns["panel"]["genes"].tolist()
    assert len(genes) == 8 and set(genes) == set(adata.var_names[adata.var["panel"]])
    assert genes[0] == "gene3" and adata.var["allowed"][genes[1:]].all()
    assert not set(genes) & set(banned)


@pytest.mark.filterwarnings("ignore:.*names are not unique", "ignore:.*zarr")
@pytest.mark.parametrize("awkward", [False, True])
def test_results_are_saved_and_plotted_by_scanpy(adata, awkward, tmp_path):
    adata = logged(adata)
    if awkward:
        adata.obs["kind"] = adata.obs["kind"].cat.rename_categories({"T": "CD4+/CD25 T"})
        adata.var_names = pd.Index(["twin", "twin", *adata.var_names[2:]], dtype=object)
    tl.rank_genes_groups(adata, "kind")
    tl.select_panel(adata, "kind", 6)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "cells.h5ad")
    for key, n_genes in (("rank_genes_groups", 200), ("panel", 6)):
        assert len(table(loaded, key=key)) == 3 * n_genes
        assert_allclose(table(loaded, key=key), table(adata, key=key))
        if not awkward:
            sc.pl.rank_genes_groups(loaded, key=key, n_genes=3, show=False)
            sc.pl.rank_genes_groups_dotplot(
                loaded, key=key, n_genes=2, dendrogram=False, show=False
            )
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "type"}, "not a column"),
        ({"groups": ["unused"]}, "has no cells"),
        ({"groups": ["B"], "reference": "B"}, "other than the reference"),
        ({"reference": "B", "batch_key": "kind"}, "'T' shares no batch"),
        ({"layer": "counts"}, "not in adata.layers"),
        ({"use_raw": True}, "raw is empty"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(adata, options, message):
    with pytest.raises(ValueError, match=message):
        tl.rank_genes_groups(adata, **{"groupby": "kind", **options})
    assert not adata.uns
