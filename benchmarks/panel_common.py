"""Held-out cells as the judge of gene panels, and the peers that are quick enough for every set."""

import anndata
import mrmrs
import numpy as np
import pandas as pd
import polars as pl
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import load_counts
from skrank import LogNormalizer, tl


class Split:
    """Training cells as an AnnData of counts with ``obs["label"]``, and held-out cells."""

    def __init__(self, adata, labels, train, test):
        logs = LogNormalizer().fit_transform(adata.X).astype(np.float32)
        self.cells = anndata.AnnData(adata.X[train], obs={"label": pd.Categorical(labels[train])})
        self.logs, self.labels = logs[train].tocsc(), labels[train]
        self.test_logs, self.test_labels = logs[test].tocsc(), labels[test]

    def predict(self, genes, class_weight=None):
        """Return the held-out labels from logistic regression on the log-normalised `genes`."""
        model = LogisticRegression(class_weight=class_weight, max_iter=200, tol=1e-3)
        model = make_pipeline(StandardScaler(), model)
        model.fit(self.logs[:, genes].toarray(), self.labels)
        return model.predict(self.test_logs[:, genes].toarray())

    def accuracy(self, genes):
        return np.mean(self.predict(genes) == self.test_labels)

    def panel(self, n_genes, groupby="label", **options):
        tl.select_panel(self.cells, groupby, n_genes, n_substitutes=0, **options)
        return self.cells.uns["panel"]["genes"].astype(int)

    def wilcoxon(self):
        """Each class's top genes in turn."""
        tl.rank_genes_groups(self.cells, "label", n_genes=100, pts=False)
        names = self.cells.uns["rank_genes_groups"]["names"]
        return pd.unique(np.array(names.tolist()).ravel()).astype(int)

    def mrmr(self, n_genes):
        """mRMR among the 2,000 genes with the highest F, which is its own measure of relevance."""
        genes = np.argsort(-np.nan_to_num(f_classif(self.logs, self.labels)[0]))[:2000]
        frame = pl.DataFrame(
            self.logs[:, genes].toarray().astype(float), list(map(str, genes)), orient="row"
        )
        labels = pl.Series(pd.factorize(self.labels)[0])
        return np.array([int(x.name) for x in mrmrs.mrmr(frame, labels, n_genes, "classification")])


def splits(name, column="cell_type", seed=0):
    """Yield three stratified folds of a count set, without its unlabelled cells."""
    adata = load_counts(name)
    adata = adata[adata.obs[column] != "(none)"]
    labels = adata.obs[column].to_numpy(str)
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(labels, labels):
        yield Split(adata, labels, train, test)
