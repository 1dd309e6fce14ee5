"""How well the selected genes classify held-out cells."""

import anndata
import cosg
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.base import BaseEstimator
from sklearn.model_selection import PredefinedSplit

from benchmarks.harness import COUNT_SETS, Table, load_counts
from skrank import LogNormalizer, PanelSelector, RankCorrSelector, SPASelector, tl
from skrank.selection import marker_curve

SIZES = (20, 50, 100)
SEEDS = (10, 11, 12)


class TopOfEachClass(BaseEstimator):
    """Take each class's top up-regulated genes in turn, from a test on log-normalised data."""

    def __init__(self, test):
        self.test = test

    def fit(self, X, y):
        adata = anndata.AnnData(LogNormalizer().fit_transform(X))
        adata.obs["class"] = pd.Categorical(y.astype(str))
        if self.test == "Wilcoxon":  # The tests hold it equal to scanpy's, which is slow.
            tl.rank_genes_groups(adata, "class", n_genes=100, key_added="top")
        elif self.test == "COSG":
            cosg.cosg(adata, groupby="class", n_genes_user=100, key_added="top")
        else:
            sc.tl.rank_genes_groups(adata, "class", method="t-test", n_genes=100, key_added="top")
        in_turn = pd.unique(np.array(adata.uns["top"]["names"].tolist()).ravel()).astype(int)
        self.ranking_ = np.full(X.shape[1], X.shape[1])
        self.ranking_[in_turn] = np.arange(len(in_turn))
        return self


def panel_tables():
    selectors = {test: TopOfEachClass(test) for test in ("Wilcoxon", "t-test", "COSG")}
    selectors |= {
        "RankCorr": RankCorrSelector(),
        "SPA": SPASelector(normalize=True, wilcoxon=False),
        "Panel": PanelSelector(),
    }
    curves = []
    for name in COUNT_SETS:
        adata = load_counts(name)
        options = {"sizes": SIZES, "cv": 3, "evaluators": ["nearest_centroid"]}
        for seed in SEEDS:
            y = adata.obs["cell_type"]
            curve = marker_curve(selectors, adata.X, y, random_state=seed, **options)
            curves.append(curve.assign(data=name))
    errors = pd.concat(curves).pivot_table(
        "nearest_centroid_error", ["selector", "data"], "size", sort=False
    )
    cells = errors.apply(lambda row: " / ".join(f"{error:.3f}"[1:] for error in row), axis=1)
    yield Table(
        "Error at 20 / 50 / 100 genes",
        "Nearest centroid on log-normalised counts, with genes selected inside three folds; the "
        "mean of three shuffles. The first three methods take each class's top genes in turn.",
        cells.unstack("selector").reindex(COUNT_SETS)[list(selectors)].reset_index(),
    )
    wilcoxon = errors.loc["Wilcoxon"]
    rows = [
        {
            "selector": name,
            **{f"{size} genes": (errors.loc[name] / wilcoxon)[size].mean() for size in SIZES},
            "its 50 to Wilcoxon's 100": (errors.loc[name][50] / wilcoxon[100]).mean(),
        }
        for name in [*list(selectors)[1:], "random"]
    ]
    method = "The mean of the five sets' ratios; lower is better."
    yield Table("Error as a ratio to Wilcoxon's", method, pd.DataFrame(rows).round(3))


def paul_table():
    adata = load_counts("paul15")
    cv = PredefinedSplit(adata.obs["paper_fold"])
    y, sizes = adata.obs["cell_type"], [50, 100, 200, 400, 800]
    curve = marker_curve(RankCorrSelector(), adata.X, y, sizes=sizes, cv=cv)
    return Table(
        "RankCorr on the Paul data",
        "The authors' five folds. Vargo's thesis has about 27% random-forest error at best, and "
        "over 30% for nearest centroid.",
        curve.filter(regex="selector|size|error|louvain").round(3),
    )


def run():
    yield from panel_tables()
    yield paul_table()
