import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skrank import RankCorrSelector, tl
from skrank.datasets import make_counts
from skrank.selection import marker_curve

DATA = make_counts(300, 400, n_classes=2, random_state=0)
COUNTS = DATA.data.toarray().astype(float)
PER_TOTAL = 1e4 * COUNTS / COUNTS.sum(axis=1, keepdims=True)
NOISE = np.random.default_rng(0).uniform(0.7, 1, COUNTS.shape)
AMBIENT = np.minimum(COUNTS, 25) * NOISE  # Fractional counts, all under 30.
AMBIENT_LOGS = np.log1p(1e4 * AMBIENT / AMBIENT.sum(axis=1, keepdims=True))


def cells(X, container=sparse.csr_matrix, **uns):
    return anndata.AnnData(container(X.astype(np.float32)), obs={"kind": DATA.target}, uns=uns)


def with_stray(X, value):
    X = X.copy()
    X[0, 0] = value
    return X


def scale_of(adata, **options):
    tl.rank_genes_groups(adata, "kind", **options)
    record = adata.uns["rank_genes_groups"]["scale"]
    return record["scale"], record.get("log_base"), record["normalized"]


CASES = {
    "counts": (COUNTS, "counts", None, True),
    "counts and a fraction": (with_stray(np.minimum(COUNTS, 25), 0.5), "counts", None, True),
    "counts and NaN": (with_stray(np.minimum(COUNTS, 25), np.nan), "counts", None, True),
    "large fractional counts": (COUNTS * NOISE, "counts", None, True),
    "per total": (PER_TOTAL, "linear", None, False),
    "shares": (PER_TOTAL / 1e4, "linear", None, False),
    "per total, some genes": (PER_TOTAL[:, :250] / 100, "linear", None, False),
    "logs": (np.log1p(PER_TOTAL), "log", np.e, False),
    "logs of shares": (np.log1p(PER_TOTAL / 1e4), "log", np.e, False),
    "logs to 2, some genes": (np.log2(1 + PER_TOTAL[:, :250]), "log", 2, False),
    "logs to 10": (np.log10(1 + PER_TOTAL), "log", 10, False),
    "logs of plain counts": (np.log1p(COUNTS), "log", np.e, False),
    "rounded logs": (np.log1p(PER_TOTAL).round(3), "log", np.e, False),
    "logs to two decimals": (np.log1p(PER_TOTAL).round(2), "log", np.e, False),
    "logs and a stray": (with_stray(np.log1p(PER_TOTAL), 31), "log", np.e, False),
    "logs of fractional counts": (AMBIENT_LOGS, "log", np.e, False),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_matrix, np.array])
def test_the_values_show_their_scale_whatever_an_old_note_says(case, container):
    X, *expected = CASES[case]
    assert scale_of(cells(X, container, log1p={"base": 7})) == tuple(expected)


@pytest.mark.parametrize(
    "X",
    [
        AMBIENT,
        with_stray(AMBIENT_LOGS[:, :250], 500),
        np.log1p(PER_TOTAL) / np.log(5),
        np.r_[COUNTS[:150], np.log1p(PER_TOTAL[150:])],
        np.random.default_rng(0).normal(25, 3, COUNTS.shape),
        np.random.default_rng(0).permuted(np.tile(12 * NOISE[0], (300, 1)), axis=1),
        np.random.default_rng(0).gamma(2, size=COUNTS.shape).round(1),
    ],
    ids=[
        "fractional counts",
        "stray",
        "base 5",
        "joined",
        "log intensities",
        "quantiles",
        "rounded",
    ],
)
@pytest.mark.parametrize("normalize", ["auto", False])
def test_values_that_show_no_scale_are_asked_about(X, normalize):
    with pytest.raises(ValueError, match='Pass scale="counts"'):
        scale_of(cells(X), normalize=normalize)


def test_scanpys_note_speaks_of_x_alone_and_not_against_the_values():
    adata = cells(AMBIENT_LOGS[:, :250] / np.log(5), log1p={"base": 5})
    assert scale_of(adata) == ("log", 5, False)
    adata.layers["other"] = adata.X
    assert scale_of(adata, layer="other", log_base=5) == ("log", 5, False)
    for each, layer in ((adata, "other"), (cells(AMBIENT, log1p={"base": None}), None)):
        with pytest.raises(ValueError, match="do not show one scale"):
            scale_of(each, layer=layer)


def test_every_base_gives_the_same_fold_changes():
    tables = []
    for X in (COUNTS, np.log1p(PER_TOTAL), np.log2(1 + PER_TOTAL), np.log10(1 + PER_TOTAL)):
        tl.rank_genes_groups(adata := cells(X), "kind")
        tables.append(tl.marker_table(adata, 0).sort_values("gene")["log2_fold_change"])
    assert_allclose(tables[1:], [tables[0]] * 3, atol=1e-4)


def test_unlogged_values_keep_their_fold_changes_when_genes_are_dropped():
    inside = DATA.target == 0
    expected = np.log2((PER_TOTAL[inside].mean(0) + 1e-9) / (PER_TOTAL[~inside].mean(0) + 1e-9))
    for X in (PER_TOTAL, 100 * PER_TOTAL[:, :250]):
        tl.rank_genes_groups(adata := cells(X), "kind")
        found = tl.marker_table(adata, 0).astype({"gene": int}).set_index("gene")
        genes = np.flatnonzero(np.abs(expected[:250]) < 9)
        assert_allclose(found["log2_fold_change"][genes], expected[genes], atol=1e-4)


def test_groups_that_differ_only_in_depth_have_no_markers():
    rng = np.random.default_rng(0)
    X = rng.gamma(20, 0.1, (300, 50)) * (1 + 2 * DATA.target[:, None])
    with pytest.raises(ValueError, match="do not show one scale"):
        scale_of(cells(X, log1p={"base": None}))
    for options in ({"scale": "counts"}, {"normalize": True}):
        tl.rank_genes_groups(adata := cells(X), "kind", **options)
        assert X.max() < 30 and (tl.marker_table(adata, 0)["p_value"] < 0.05).sum() <= 7


def test_linear_values_are_not_exponentiated_and_may_be_signed():
    X = np.where(DATA.target[:, None], 8.0, 1.0) * NOISE[:, :3]
    tl.rank_genes_groups(adata := cells(X), "kind", scale="linear")
    assert_allclose(tl.marker_table(adata, 1)["log2_fold_change"], 3, atol=0.05)
    X[:, 2] -= 4
    with pytest.raises(ValueError, match=r'negative values.*scale="linear"'):
        scale_of(cells(X))
    tl.rank_genes_groups(adata := cells(X), "kind", scale="linear")
    assert (tl.marker_table(adata, 1)["auc"] == 1).all()


def test_logarithms_are_not_factorized_or_normalised_again():
    adata = cells(np.log1p(PER_TOTAL))
    with pytest.raises(ValueError, match=r"holds logarithms.*model is of counts"):
        tl.nmf(adata, 2)
    with pytest.raises(ValueError, match="normalize=True is for counts"):
        tl.select_panel(adata, "kind", normalize=True)
    tl.nmf(adata, 2, scale="linear")
    assert adata.uns["nmf"]["scale"] == {
        "scale": "linear",
        "evidence": "given",
        "normalized": False,
    }


def test_marker_curve_follows_the_same_rule():
    def curve(X, **options):
        options |= {"sizes": [5], "cv": 2, "evaluators": ["nearest_centroid"]}
        return marker_curve(RankCorrSelector(), X, DATA.target, **options)

    for case in ("counts and a fraction", "large fractional counts", "logs and a stray"):
        assert curve(CASES[case][0]).attrs["scale"] == CASES[case][1]
    assert curve(100 * NOISE).attrs["scale"] == "linear"
    with pytest.raises(ValueError, match="nothing shows its scale"):
        curve(AMBIENT)
    assert curve(AMBIENT, scale="counts").equals(curve(AMBIENT, normalize=True))


def test_signed_values_have_no_fold_changes_and_filtered_genes_no_rows():
    rng = np.random.default_rng(0)
    groups = pd.DataFrame({"kind": pd.Categorical(["a", "b"] * 50)}, index=map(str, range(100)))
    adata = anndata.AnnData(rng.normal(0.2, 1, size=(100, 30)), groups)
    tl.rank_genes_groups(adata, "kind", scale="linear")
    result = adata.uns["rank_genes_groups"]
    assert np.isnan(result["logfoldchanges"]["a"]).all()
    result["names"]["a"][3:] = np.nan
    assert tl.marker_table(adata)["group"].value_counts().to_dict() == {"a": 3, "b": 30}
