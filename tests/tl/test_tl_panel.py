import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from skrank import LogNormalizer, PanelSelector, tl
from skrank.datasets import make_counts
from skrank.selection import PanelDisplay

DATA = make_counts(500, 250, n_classes=3, fold_change=5, random_state=0)
LOGS = LogNormalizer().fit_transform(DATA.data).astype(np.float32)
NAMES = ["T/NK", "B", "Mono"]


def cells(X=DATA.data):
    adata = anndata.AnnData(X.copy(), obs={"kind": pd.Categorical.from_codes(DATA.target, NAMES)})
    adata.var_names = pd.Index([f"gene{j}" for j in range(250)], dtype=object)
    return adata


def test_limits_are_in_counts_from_counts_from_their_logarithms_or_from_a_layer():
    scaled = cells(LOGS.toarray() - 1)
    scaled.layers["counts"], limits = DATA.data, {"budget": 4, "min_markers": {"B": 2}}
    with pytest.raises(ValueError, match=r"counts_layer, one of \['counts'\]"):
        tl.select_panel(scaled, "kind", 8, scale="linear", **limits)
    expected = PanelSelector(8, budget=4, min_markers={1: 2}).fit(LOGS, DATA.target)
    totals = DATA.data[:, expected.get_support()].toarray().sum(axis=1)
    layered = {"scale": "linear", "counts_layer": "counts"}
    for adata, options in ((cells(), {}), (cells(LOGS), {}), (scaled, layered)):
        tl.select_panel(adata, "kind", 8, **limits, **options)
        assert (adata.var["panel"] == expected.get_support()).all()
        table = adata.uns["panel"]["classes"]
        assert table["class"].tolist() == NAMES
        assert_allclose(table["load"], np.bincount(DATA.target, totals) / np.bincount(DATA.target))


@pytest.mark.parametrize("X", [DATA.data, LOGS], ids=["counts", "logs"])
def test_a_free_panel_reports_its_load_too(X):
    tl.select_panel(adata := cells(X), "kind", 8)
    totals = DATA.data[:, adata.var["panel"].to_numpy()].toarray().sum(axis=1)
    expected = np.bincount(DATA.target, totals) / np.bincount(DATA.target)
    assert_allclose(adata.uns["panel"]["classes"]["load"], expected)


def test_errors_name_genes_and_groups():
    brightest = f"gene{DATA.data.sum(axis=0).argmax()}"
    with pytest.raises(ValueError, match=f"include names \\['{brightest}'\\]"):
        tl.select_panel(cells(), "kind", 8, include=brightest, max_expression=1)
    with pytest.raises(ValueError, match="'Mono': "):
        tl.select_panel(cells(), "kind", 200, min_markers={"Mono": 150})


@pytest.mark.parametrize("has_labels", [True, False])
def test_every_table_survives_saving(has_labels, tmp_path):
    adata = cells()
    adata.obsm["X_pca"] = PCA(2, random_state=0).fit_transform(LOGS.toarray())
    tl.select_panel(
        adata, "kind" if has_labels else None, 6, use_rep=None if has_labels else "X_pca"
    )
    assert np.isin(np.flatnonzero(adata.var["panel"]), DATA.markers).all()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "cells.h5ad")
    for key in ("steps", "classes", "substitutes"):
        assert loaded.uns["panel"][key].values.tolist() == adata.uns["panel"][key].values.tolist()
    substitutes = loaded.uns["panel"]["substitutes"]
    assert len(substitutes) and not adata.var["panel"][substitutes["substitute"]].any()
    if has_labels:
        assert PanelDisplay.from_adata(loaded).confusion.index.tolist() == NAMES
        plt.close("all")


@pytest.mark.parametrize(
    ("groupby", "options", "message"),
    [
        (None, {}, "either groupby"),
        ("kind", {"use_rep": "X_pca"}, "either groupby"),
        (None, {"use_rep": "X_umap"}, r"not in adata.obsm: \['X_pca'\]"),
        (None, {"use_rep": "X_pca", "min_markers": 1}, "needs classes"),
        (None, {"use_rep": "X_pca", "class_weight": "balanced"}, "needs groups"),
        ("kind", {"counts_layer": "raw"}, "not in adata.layers"),
    ],
)
def test_bad_options_are_named(groupby, options, message):
    adata = cells()
    adata.obsm["X_pca"] = LOGS[:, :30].toarray()
    with pytest.raises(ValueError, match=message):
        tl.select_panel(adata, groupby, **options)
