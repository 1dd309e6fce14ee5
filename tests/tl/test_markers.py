import warnings
from functools import partial

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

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
    [
        {},
        {"reference": "B"},
        {"groups": ["NK", "T"]},
        {"mask_var": "even"},
        {"tie_correct": False, "corr_method": "bonferroni"},
        {"tie_correct": False, "reference": "NK", "rankby_abs": True, "n_genes": 12},
    ],
)
def test_results_match_scanpy(adata, base, options):
    adata = logged(adata, base)
    adata.var["even"] = np.arange(200) % 2 == 0
    adata = adata[:, adata.X.getnnz(axis=0) > 20].copy()  # scanpy divides by zero for the rest.
    options = {"method": "wilcoxon", "tie_correct": True, "pts": True, **options}
    tl.rank_genes_groups(adata, "kind", use_raw=None, **options)
    sc.tl.rank_genes_groups(adata, "kind", key_added="theirs", **options)
    ours, theirs = table(adata), table(adata, key="theirs")
    assert ours.index.tolist() == theirs.index.tolist()
    assert_allclose(ours[theirs.columns], theirs, rtol=1e-4, atol=1e-5)
    scores = [adata.uns[key]["scores"]["T"] for key in ("rank_genes_groups", "theirs")]
    assert_allclose(*scores, atol=1e-4)


def test_the_table_holds_what_scanpy_reads_and_the_auc(adata):
    tl.rank_genes_groups(adata, "kind")
    ours, theirs = tl.marker_table(adata), sc.get.rank_genes_groups_df(adata, None)
    same = ["score", "log2_fold_change", "p_value", "p_adjusted", *ours.columns[-2:]]
    assert ours[["group", "gene"]].values.tolist() == theirs[["group", "names"]].values.tolist()
    assert_allclose(ours[same], theirs.iloc[:, 2:])
    best = tl.marker_table(adata, "B", n_genes=1).iloc[0]
    values = logged(adata)[:, best["gene"]].X.toarray().ravel()
    assert best["auc"] == pytest.approx(roc_auc_score(COUNTS.target == 1, values), abs=1e-3)
    for _, rows in ours.groupby("group", observed=True):
        assert (np.diff(rows["score"]) <= 0).all()
        assert_allclose(rows["p_value"], 2 * stats.norm.sf(rows["score"].abs()), rtol=1e-4)
        assert_allclose(rows["p_adjusted"], stats.false_discovery_control(rows["p_value"]))
    for options in ({"groups": "unused"}, {"key": "panel"}):
        with pytest.raises(ValueError, match=r"must name some of|no ranked genes"):
            tl.marker_table(adata, **options)


def test_fold_changes_can_compare_plain_means(adata):
    tl.rank_genes_groups(adata, "kind", mean_in_log_space=False, pts=False, mask=np.arange(200) < 9)
    found = tl.marker_table(adata, "T").sort_values("gene")
    values, inside = np.expm1(logged(adata).X[:, :9].toarray()), COUNTS.target == 0
    means = values[inside].mean(axis=0) + 1e-9, values[~inside].mean(axis=0) + 1e-9
    assert_allclose(found["log2_fold_change"], np.log2(np.divide(*means)), atol=1e-4)
    assert "share_expressing" not in found


def test_platelets_get_their_known_markers_first(real_counts):
    adata = tl.rank_genes_groups(real_counts("pbmc3k"), "cell_type", groups="Platelet", copy=True)
    assert {"PF4", "GP9", "PPBP"} <= set(tl.marker_table(adata, n_genes=6)["gene"])


@pytest.mark.parametrize("reference", ["rest", "B"])
def test_the_weakest_batch_is_the_weakest_of_separate_runs(adata, reference):
    adata.obs["site"] = np.where(np.arange(400) % 3 > 0, "north", "south")
    adata.obs.loc[adata.obs_names[:2], "site"] = "too small"
    options = {"reference": reference, "groups": ["T"]}
    with warnings.catch_warnings(action="ignore"):
        tl.rank_genes_groups(adata, "kind", batch_key=["site", "batch"], **options)
    found = tl.marker_table(adata).set_index("gene").query("score != 0")
    apart = {}
    for (site, batch), rows in adata.obs.groupby(["site", "batch"]).indices.items():
        if site != "too small":
            tl.rank_genes_groups(part := adata[rows].copy(), "kind", **options)
            apart[f"{site}, {batch}"] = tl.marker_table(part).set_index("gene").loc[found.index]
    signs = np.sign(found["score"].to_numpy())
    least = np.min([each["score"] * signs for each in apart.values()], axis=0)
    assert_allclose(found["weakest_score"], signs * np.maximum(least, 0), atol=1e-3)
    assert (least > 0).sum() > 5 and (least < 0).any()
    for gene, row in found.iterrows():
        assert row["weakest_auc"] == apart[row["weakest_batch"]]["auc"][gene]


@pytest.mark.filterwarnings("ignore:.*(zarr|Zarr|autosharding)")
def test_groups_with_no_batch_large_enough_have_no_weakest_and_can_be_saved(adata, tmp_path):
    tl.rank_genes_groups(adata, "kind", batch_key="batch", min_batch_cells=400, n_genes=3)
    adata.write_zarr(tmp_path / "cells.zarr")
    found = tl.marker_table(anndata.read_zarr(tmp_path / "cells.zarr"))
    assert (found["weakest_batch"] == "none").all() and found["weakest_score"].isna().all()


def test_conserved_markers_come_before_those_of_one_batch():
    rng = np.random.default_rng(0)
    kind, batch = rng.integers(2, size=(2, 600))
    X = rng.normal(size=(600, 5))
    X[:, 0] += 9 * kind * batch
    X[:, 1] += 0.6 * kind
    adata = anndata.AnnData(X, obs={"kind": kind, "batch": batch})
    for rank_by, first in (("score", "0"), ("weakest_batch", "1")):
        tl.rank_genes_groups(adata, "kind", batch_key="batch", scale="linear", rank_by=rank_by)
        found = tl.marker_table(adata, 1).set_index("gene")
        assert found.index[0] == first and found["weakest_batch"]["0"] == "0"


@pytest.mark.parametrize(
    "labels",
    [
        COUNTS.target,
        COUNTS.target == 1,
        pd.Categorical(COUNTS.target),
        pd.Categorical.from_codes(COUNTS.target, list("abcd")),
    ],
    ids=type,
)
def test_scanpy_plots_groups_that_are_not_text_or_not_all_used(adata, labels):
    adata = logged(adata)
    adata.obs["cluster"], adata.obsm["X_pca"] = labels, adata.X[:, :60].toarray()
    before = adata.obs["cluster"].copy()
    tl.rank_genes_groups(adata, "cluster")
    plot = sc.pl.rank_genes_groups_dotplot(adata, n_genes=2, return_fig=True)
    assert sorted(plot.dot_size_df.index) == sorted(set(map(str, labels)))
    assert adata.obs["cluster"].equals(before)


def test_genes_of_raw_that_var_lacks_are_never_lost_in_silence(adata):
    adata.raw = adata.copy()
    tl.select_panel(adata, "kind", 6)
    fewer = adata[:, adata.var_names != adata.uns["panel"]["genes"][0]].copy()
    with pytest.warns(UserWarning, match="1 of the panel's 6 genes"):
        tl.select_panel(fewer, "kind", 6, use_raw=True)
    adata.var_names = adata.var_names.str.upper()
    for call in (partial(tl.select_panel, groupby="kind"), tl.nmf):
        with pytest.raises(ValueError, match=r"'gene0'.*'GENE0'.*would be empty"):
            call(adata, use_raw=True)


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


@pytest.mark.parametrize("batch_key", [None, "batch"])
def test_a_slash_in_a_name_loses_no_shares(adata, batch_key):
    tl.rank_genes_groups(adata, "kind", batch_key=batch_key)
    expected = tl.marker_table(adata, "T").drop(columns="group")
    adata.obs["kind"] = adata.obs["kind"].cat.rename_categories({"T": "T/NK"})
    tl.rank_genes_groups(adata, "kind", batch_key=batch_key)
    assert "share_expressing" in expected
    pd.testing.assert_frame_equal(tl.marker_table(adata, "T/NK").drop(columns="group"), expected)


@pytest.mark.filterwarnings("ignore:.*names are not unique", "ignore:.*zarr")
@pytest.mark.parametrize("awkward", [False, True])
def test_results_are_saved_and_plotted_by_scanpy(adata, awkward, tmp_path):
    adata = logged(adata)
    if awkward:
        adata.obs["kind"] = adata.obs["kind"].cat.rename_categories({"T": "CD4+/CD25 T"})
        adata.var_names = pd.Index(["twin", "twin", *adata.var_names[2:]], dtype=object)
    adata.obs["site"] = np.arange(400) % 2
    tl.rank_genes_groups(adata, "kind", batch_key=["batch", "site"])
    tl.select_panel(adata, "kind", 6)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "cells.h5ad")
    for key, n_genes in (("rank_genes_groups", 200), ("panel", 6)):
        assert len(table(loaded, key=key)) == 3 * n_genes
        assert_allclose(table(loaded, key=key), table(adata, key=key))
        assert tl.marker_table(loaded, key=key).equals(tl.marker_table(adata, key=key))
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
        ({"method": "t-test"}, "use scanpy"),
        ({"rank_by": "weakest_batch"}, "Pass batch_key"),
        ({"batch_key": ["batch", "donor"]}, "'donor' is not a column"),
        ({"scale": "counts", "log_base": 2}, "log_base is for logarithms"),
        ({"layer": "counts"}, "not in adata.layers"),
        ({"use_raw": True}, "raw is empty"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(adata, options, message):
    with pytest.raises(ValueError, match=message):
        tl.rank_genes_groups(adata, **{"groupby": "kind", **options})
    assert not adata.uns
