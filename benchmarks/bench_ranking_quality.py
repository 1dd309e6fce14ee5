"""Rank aggregation on MQ2008-agg, its p-values, the stability cutoff, and consensus selection.

About 7 minutes.
"""

import warnings
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestCentroid
from sklearn.tree import DecisionTreeClassifier

import skrank
from benchmarks.harness import COUNT_SETS, DATA, Table, load_counts
from skrank.datasets import make_counts
from skrank.ranking import (
    ConsensusSelector,
    RankAggregator,
    aggregate_ranks,
    jaccard_index,
    make_ndcg_scorer,
    selection_stability,
)

METHODS = ("spearman", "rank_product")
CUTOFFS = (1, 3, 5, 10)
FUSIONS = {
    "reciprocal rank fusion": lambda ranks, sizes: 1 / (60 + ranks),
    "Borda count": lambda ranks, sizes: sizes + 1 - ranks,
}
PUBLISHED = {  # Bedő and Ong 2016.
    "geometric mean": (0.385, 0.441, 0.479, 0.228),
    "supervised": (0.412, 0.471, 0.507, 0.248),
}


def letor_ndcg(data, method, supervised):
    X, y, part = np.c_[data["qid"], data["values"]], data["relevance"], data["part"]
    scorers = [make_ndcg_scorer(0, k, convention="letor") for k in CUTOFFS]
    scores = []
    for fold in range(5):
        train, test = (part - fold) % 5 < 3, (part - fold) % 5 == 4
        model = RankAggregator(method=method, query=0).fit(
            X[train], y[train] if supervised else None
        )
        scores.append([scorer(model, X[test], y[test]) for scorer in scorers])
    return np.mean(scores, axis=0)


def fusion_ndcg(data, points):
    """Score each document by the sum of the `points` for its ranks, on the same five folds."""

    def predict(X):
        ranks = pd.DataFrame(X[:, 1:]).groupby(X[:, 0]).rank()
        sizes = pd.Series(X[:, 0]).groupby(X[:, 0]).transform("size").to_numpy()
        return np.nansum(points(ranks.to_numpy(), sizes[:, None]), axis=1)

    X, y = np.c_[data["qid"], data["values"]], data["relevance"]
    scorers = [make_ndcg_scorer(0, k, convention="letor") for k in CUTOFFS]
    model, folds = SimpleNamespace(predict=predict), [data["part"] == each for each in range(5)]
    return np.mean([[score(model, X[test], y[test]) for score in scorers] for test in folds], 0)


def mq2008():
    data = dict(np.load(DATA / "mq2008_agg.npz"))
    rows = [("equal", name, *fusion_ndcg(data, points)) for name, points in FUSIONS.items()]
    for weights, published in PUBLISHED.items():
        rows.append((weights, "Bedő and Ong 2016", *published))
        for method in METHODS:
            rows.append((weights, method, *letor_ndcg(data, method, weights == "supervised")))
    return Table(
        "RankAggregator on MQ2008-agg",
        "LETOR 4.0 (Qin and Liu 2013): 15,211 documents, 784 queries and 25 rankers. The mean over "
        "its five folds, with LETOR's form of NDCG. The published rows are quoted, not rerun. "
        "In the first two, a ranker gives no points to what it leaves unranked.",
        pd.DataFrame(rows, columns=["weights", "method", *(f"NDCG@{k}" for k in CUTOFFS)]).round(4),
    )


def calibration():
    rng, levels, rows = np.random.default_rng(0), (1e-4, 1e-3, 0.01, 0.05), []
    for (n_lists, length), method in product([(3, 20_000), (100, 20_000), (10, 500)], METHODS):
        counts = np.zeros(len(levels))
        for _ in range(50):
            lists = [rng.permutation(20_000)[:length] for _ in range(n_lists)]
            p_values = aggregate_ranks(lists, method=method, n_items=20_000)["p_value"]
            counts += [(p_values <= level).sum() for level in levels]
        rows.append((n_lists, length, method, *(counts / 1e6 / levels).round(2)))
    return Table(
        "P-values under the null",
        "50 draws of independent random lists from 20,000 items. The share of all items with p at "
        "or under each level, divided by the level: 1 is uniform, and less is conservative. The "
        "standard error is about 0.1 in the first column and 0.03 in the second.",
        pd.DataFrame(rows, columns=["lists", "length", "method", *(f"p ≤ {x:g}" for x in levels)]),
    )


def cutoffs():
    rows = []
    for n_markers, fold_change in [(0, 4), (4, 4), (10, 4), (40, 4), (10, 2), (10, 1.5)]:
        found = []
        for seed in range(5):
            counts = make_counts(
                2000, 5000, n_markers=n_markers, fold_change=fold_change, random_state=seed
            )
            selector = skrank.RankCorrSelector()
            curve = selection_stability(selector, counts.data, counts.target, random_state=seed)
            found.append(str(curve["signal"].sum()))
        rows.append((len(counts.markers), fold_change, ", ".join(found)))
    return Table(
        "Where the stability curve puts the end of the signal",
        "RankCorrSelector on `make_counts` with 2,000 cells, 5,000 genes and five classes, over "
        "the default ten halvings.",
        pd.DataFrame(rows, columns=["true markers", "fold change", "cutoff, for five seeds"]),
    )


def held_out(selector, X, y, halvings):
    """Return the mean Jaccard index of the two halves' choices, and the error on the other half."""
    overlaps, errors = [], []
    for halves in halvings:
        chosen = [clone(selector).fit(X[rows], y[rows]).get_support(True) for rows in halves]
        overlaps.append(jaccard_index(*chosen))
        for genes, (train, test) in zip(chosen, (halves, halves[::-1]), strict=True):
            panel = X[:, genes].toarray()
            with warnings.catch_warnings(action="ignore"):  # Genes constant within a class.
                model = NearestCentroid().fit(panel[train], y[train])
            errors.append(1 - model.score(panel[test], y[test]))
    return np.mean(overlaps), np.mean(errors)


def consensus():
    tree = DecisionTreeClassifier(max_features="sqrt", random_state=0)
    bases = {
        "RankCorr": skrank.RankCorrSelector(50),
        "SPA": skrank.SPASelector(50),
        "Panel": skrank.PanelSelector(50),
        "one tree": SelectFromModel(tree, max_features=50, threshold=-np.inf),
    }
    rows = []
    for name in COUNT_SETS:
        adata = load_counts(name)
        X, y = (
            skrank.LogNormalizer().fit_transform(adata.X),
            adata.obs["cell_type"].cat.codes.values,
        )
        halvings = [
            train_test_split(np.arange(len(y)), test_size=0.5, stratify=y, random_state=seed)
            for seed in range(3)
        ]
        for label, base in bases.items():
            merged = [ConsensusSelector(base, method=each, random_state=0) for each in METHODS]
            overlaps, errors = np.transpose([held_out(x, X, y, halvings) for x in (base, *merged)])
            rows.append((label, name, *overlaps, *errors))
    kinds = ["base", *METHODS]
    columns = [f"{measure}, {kind}" for measure in ("Jaccard", "error") for kind in kinds]
    return Table(
        "A consensus beside its base selector",
        "Each log-normalised set is halved three times. On each half, 50 genes are chosen by the "
        "base selector, and by ConsensusSelector around it with each method and ten inner "
        "halvings. Jaccard compares the two halves' genes. Error is that of a nearest-centroid "
        "classifier on the other half. The tree is one of a random forest's, with no bootstrap.",
        pd.DataFrame(rows, columns=["selector", "data", *columns])
        .sort_values("selector", kind="stable")
        .round(3),
    )


def run():
    for table in (mq2008, calibration, cutoffs, consensus):
        yield table()
