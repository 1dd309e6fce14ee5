"""A rare class, a typo or a sentinel does not decide what is chosen."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from skrank import PanelSelector, RankCorrSelector, SPASelector, tl
from skrank.selection import marker_curve


def table(seed, n=2000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["strong", "weak", "noise"])
    junk = {f"junk{k}": pd.Categorical(rng.integers(k, size=n)) for k in (30, 500)}
    return X.assign(**junk), X["strong"] + X["weak"] / 2 + rng.normal(size=n)


def test_random_levels_do_not_win_for_a_rare_class_of_much_weight():
    firsts = []
    for X, score in map(table, range(8)):
        y = score > score.quantile(0.99)
        selector = PanelSelector(2, class_weight="balanced").fit(X, y)
        firsts += selector.get_feature_names_out().tolist()
    assert firsts.count("strong") == 8 and firsts.count("weak") >= 7


@pytest.mark.parametrize("kind", [RankCorrSelector, SPASelector])
def test_a_class_of_one_row_is_no_evidence_for_a_category(kind):
    for X, score in map(table, range(4)):
        selector = kind(2).fit(X, np.append(2, score[1:] > 0))
        assert selector.scores_[2, 3:].max() < 0.01


def test_a_sentinel_in_one_of_several_targets_changes_nothing():
    X, score = table(0)
    y = np.column_stack([score, X["strong"]])
    y[0, 0] = 1e9
    assert PanelSelector(2).fit(X, y).get_feature_names_out().tolist() == ["strong", "weak"]


def test_whole_amounts_as_text_are_amounts_and_identifiers_are_no_classes():
    X, score = table(0)
    amounts = (1000 * score).astype(int)
    text, plain = (RankCorrSelector(2).fit(X, y).scores_ for y in (amounts.astype(str), amounts))
    np.testing.assert_allclose(text, plain)
    with pytest.raises(ValueError, match="not IDs"):
        RankCorrSelector(2).fit(X, [f"person {i}" for i in range(len(X))])


def test_the_curve_leaves_out_excluded_columns_and_survives_a_sentinel():
    X, score = table(0)
    X = X[["strong", "weak", "noise"]].assign(leak=score, price=[f"${i:,}.10" for i in range(2000)])
    X.loc[0, "strong"] = 9999
    selector = PanelSelector(exclude=["leak", "price"])
    curve = marker_curve(selector, X, score, sizes=[5], cv=2, evaluators=["linear"])
    assert curve["size"].tolist() == [3, 3]
    np.testing.assert_allclose(curve["linear_r2"], 1.25 / 2.25, atol=0.05)


def cells():
    rng = np.random.default_rng(0)
    kind = np.arange(300) % 3
    counts = rng.poisson(rng.gamma(0.5, 4, (3, 300))[kind] * rng.uniform(0.3, 2, (300, 1)))
    counts[:, :40] = 0
    return AnnData(counts.astype(np.float32), {"kind": pd.Categorical(kind.astype(str))})


def test_logarithms_that_are_passed_as_counts_do_not_break_the_budget():
    adata = cells()
    adata.layers["logs"] = np.log1p(adata.X / adata.X.sum(axis=1, keepdims=True) * 1e4)
    tl.select_panel(adata, "kind", 5, budget=10, counts_layer="logs")
    means = adata[:, adata.uns["panel"]["genes"]].to_df().groupby(np.arange(300) % 3).mean()
    assert means.sum(axis=1).max() <= 10


@pytest.mark.parametrize("limit", ["budget", "max_expression"])
def test_genes_that_were_never_detected_do_not_meet_an_impossible_limit(limit):
    with pytest.raises(ValueError, match=limit):
        tl.select_panel(cells(), "kind", 10, **{limit: 1e-4})
