"""Every public estimator and function, through each input type, at two sizes."""

import warnings
from functools import partial

import anndata
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skrank as sk
from benchmarks.harness import Table, measure
from skrank import datasets, fairness, ranking, selection, tl

SMALL, LARGE = 3_100, 31_000
FORMS = {
    "dense": np.asarray,
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_array,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": lambda X: pl.DataFrame(X, orient="row").rename(lambda name: f"x{name[7:]}"),
    "Pipeline": np.asarray,
}
DENSE = ("dense", "pandas", "polars", "Pipeline")


def counts(n_rows):
    data = datasets.make_counts(n_rows, 870, n_classes=7, genes_per_cell=90, random_state=7)
    return data.data.astype(np.float32).toarray(), data.target


def people(n_rows):
    rng = np.random.default_rng(7)
    group = rng.integers(2, size=(n_rows, 1))
    X = np.hstack(
        [group, rng.normal(0.4 * group, size=(n_rows, 8)), rng.poisson(1 + group, (n_rows, 4))]
    )
    return X, (X[:, 1] + X[:, 2] * X[:, 9] + rng.normal(size=n_rows) > 1).astype(int)


def use(estimator, X, y):
    if hasattr(estimator, "fit_resample"):
        return estimator.fit_resample(X, y)
    if hasattr(estimator, "transform"):
        return estimator.fit_transform(X, y)
    return estimator.fit(X, y).predict(X)


def estimator_case(estimator, data, forms=FORMS):
    def prepare(form, X, y):
        model = clone(estimator)
        if "n_jobs" in model.get_params():
            model.set_params(n_jobs=1)
        return partial(use, make_pipeline(model) if form == "Pipeline" else model, X, y)

    return type(estimator).__name__, data, forms, prepare


def function_case(function, data, forms, arguments, **options):
    """`arguments(X, y)` is not timed."""
    return (
        function.__name__,
        data,
        forms,
        lambda _, X, y: partial(function, *arguments(X, y), **options),
    )


def cases():
    selector, matrices = sk.RankCorrSelector(n_jobs=1), ("dense", "CSR", "CSC")
    for estimator in (selector, sk.SPASelector(), sk.PanelSelector(), sk.LogNormalizer()):
        yield estimator_case(estimator, counts)
    yield estimator_case(sk.SampledNMF(7, random_state=0), counts)
    yield estimator_case(sk.ConsensusSelector(selector, cv=2, random_state=0), counts)
    yield estimator_case(sk.BuDROClassifier(0, random_state=0), people)
    yield estimator_case(sk.FairProjector(0), people)
    yield estimator_case(sk.RUVDebiaser(0), people, DENSE)
    yield estimator_case(sk.RankAggregator(), people, DENSE)
    yield estimator_case(
        sk.ReweighingSampler(0, random_state=0), people, ("dense", "CSR", "pandas")
    )

    def with_selector(X, y):
        return selector, X, y

    def cells(X, y):
        return anndata.AnnData(X, obs={"kind": y}), "kind"

    def with_model(X, y):
        return LogisticRegression().fit(X, y), X

    def lists(X, _):
        return np.argsort(X[:, 1:4] + X[:, [4]], axis=0).T.tolist()

    tables = (*matrices, "pandas", "polars")
    curve = {"sizes": [10, 40], "cv": 2, "evaluators": ["nearest_centroid"], "n_jobs": 1}
    yield function_case(selection.marker_curve, counts, tables, with_selector, **curve)
    yield function_case(ranking.selection_stability, counts, tables, with_selector, cv=2)
    for function in (tl.rank_genes_groups, tl.select_panel):
        yield function_case(function, counts, matrices, cells, n_jobs=1)
    nmf = {"random_state": 0, "n_jobs": 1}
    yield function_case(tl.nmf, counts, matrices, lambda X, y: (cells(X, y)[0], 7), **nmf)
    yield function_case(fairness.audit, people, DENSE[:3], lambda X, y: (*with_model(X, y), y, 0))
    yield function_case(
        fairness.consistency_score, people, DENSE[:3], lambda X, y: (*with_model(X, y), [0])
    )
    for function, n_labels in ((fairness.group_gaps, 2), (fairness.reweighing_weights, 1)):
        yield (
            function.__name__,
            people,
            DENSE[:3],
            lambda form, X, y, f=function, n=n_labels: partial(
                f, *[y] * n, sensitive_features=FORMS[form](np.asarray(X)[:, :1])
            ),
        )
    for function in (ranking.jaccard_index, ranking.top_k_spearman):
        yield function_case(function, people, ["dense"], lambda X, y: lists(X, y)[:2])
    for function in (
        ranking.multivariate_spearman,
        ranking.aggregate_ranks,
        ranking.stability_curve,
    ):
        yield function_case(function, people, ["dense"], lambda X, y: [lists(X, y)])
    for function in (datasets.make_counts, datasets.make_tree_counts):
        yield function_case(function, people, ["dense"], lambda X, y: [len(y)])


def run():
    warnings.simplefilter("ignore")
    data = {(make, n): make(n) for make in (counts, people) for n in (SMALL, LARGE)}
    rows = []
    for name, make, forms, prepare in cases():
        row, runs = {"": name}, []
        for form in forms:
            small, large = (
                prepare(form, FORMS[form](data[make, n][0]), data[make, n][1])
                for n in (SMALL, LARGE)
            )
            small()
            runs.append([measure(call, repeats=3, budget=0.5) for call in (small, large)])
            row[form] = " / ".join(f"{1000 * each.seconds:,.0f}" for each in runs[-1])
        row["time × (worst)"] = max(large.seconds / small.seconds for small, large in runs)
        row["extra MB (worst)"] = " / ".join(
            f"{max(each.extra_mb for each in size):.0f}" for size in zip(*runs, strict=True)
        )
        rows.append(row)
    yield Table(
        f"Milliseconds at {SMALL:,} / {LARGE:,} rows",
        "One thread, warm: `fit` with `transform` or `predict`. Selectors, NMF and `tl` get counts "
        "of 870 genes, a tenth of them non-zero; the others get a table of 13 columns, or lists of "
        "that many items. Scorers and Displays only wrap these functions.",
        pd.DataFrame(rows)[["", *FORMS, "time × (worst)", "extra MB (worst)"]].fillna("").round(1),
    )
