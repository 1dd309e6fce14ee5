"""Time and memory of aggregation beside ranx, and of the list measures beside SciPy."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

import skrank
from benchmarks.harness import DATA, Table, measure
from skrank.datasets import make_counts
from skrank.ranking import (
    ConsensusSelector,
    RankAggregator,
    aggregate_ranks,
    jaccard_index,
    multivariate_spearman,
    selection_stability,
    stability_curve,
    top_k_spearman,
)


def warm(function):
    function()
    return measure(function)


def noisy_orders(n_lists, n_items):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=n_items)
    return [np.argsort(truth + rng.normal(size=n_items)) for _ in range(n_lists)]


def as_names(orders):
    return [[f"g{item}" for item in order.tolist()] for order in orders]


def ranx_seconds(runs):
    """Time ranx's reciprocal rank fusion, on its own prebuilt objects."""
    import numba
    import ranx

    numba.set_num_threads(1)
    with warnings.catch_warnings(action="ignore"):
        ranx.fuse([ranx.Run({"q": {"a": 1.0}})] * 2, norm=None, method="rrf")  # Compiles.
        runs = [ranx.Run(run) for run in runs]
        return measure(partial(ranx.fuse, runs, norm=None, method="rrf"), budget=5).seconds


def mq2008_cases():
    data = np.load(DATA / "mq2008_agg.npz")
    frame, y = pd.DataFrame(data["values"]).add_prefix("ranker"), data["relevance"]
    runs = [
        {
            str(query): {str(row): -value for row, value in ranks.dropna().items()}
            for query, ranks in column.groupby(data["qid"])
        }
        for _, column in frame.items()
    ]
    frame.insert(0, "qid", data["qid"])
    model, array = RankAggregator(query=0), frame.to_numpy()
    return runs, {
        "RankAggregator, array": lambda: model.fit(array).predict(array),
        "RankAggregator, DataFrame": lambda: model.fit(frame).predict(frame),
        "RankAggregator, learning weights too": lambda: model.fit(frame, y).predict(frame),
    }


def list_cases(lengths):
    orders = noisy_orders(len(lengths), 20_000)
    orders = [order[:length] for order, length in zip(orders, lengths, strict=True)]
    names = as_names(orders)
    runs = [{"q": {name: -float(rank) for rank, name in enumerate(each)}} for each in names]
    return runs, {
        "aggregate_ranks, strings": partial(aggregate_ranks, names),
        "aggregate_ranks, integer arrays": partial(aggregate_ranks, orders),
    }


def aggregation():
    rows = []
    for task, make_cases in {
        "MQ2008-agg": mq2008_cases,
        "100 lists of 20,000": partial(list_cases, [20_000] * 100),
        "100 lists of 10,000 to 20,000": partial(list_cases, range(10_000, 20_000, 100)),
        "10 lists of 500": partial(list_cases, [500] * 10),
    }.items():
        runs, cases = make_cases()
        peer = ranx_seconds(runs)
        for name, function in cases.items():
            ours = warm(function)
            rows.append((task, name, ours.seconds, ours.extra_mb, peer, peer / ours.seconds))
    return Table(
        "Aggregation beside ranx",
        "One thread, both warm. ranx does reciprocal rank fusion with no normalisation, on `Run` "
        "objects whose building is not timed. Our times include reading the input and, for "
        "`aggregate_ranks`, the p-values.",
        pd.DataFrame(rows, columns=["task", "call", "seconds", "extra MB", "ranx", "times faster"]),
    )


def measures():
    rows = []
    for n_items in (1000, 100_000, 1_000_000):
        orders = noisy_orders(3, n_items)
        peer = warm(partial(stats.spearmanr, *np.argsort(orders[:2]))).seconds
        for kind, lists in (("integer arrays", orders), ("strings", as_names(orders))):
            for name, function in {
                "stability_curve": partial(stability_curve, lists[:2]),
                "jaccard_index": partial(jaccard_index, *lists[:2]),
                "top_k_spearman": partial(top_k_spearman, *lists[:2]),
                "multivariate_spearman": partial(multivariate_spearman, lists),
            }.items():
                ours = measure(function)
                rows.append((name, kind, n_items, ours.seconds, ours.extra_mb, ours.seconds / peer))
    columns = ["call", "items as", "items", "seconds", "extra MB", "time / spearmanr"]
    return Table(
        "Comparing lists",
        "Two full lists, or three for `multivariate_spearman`. `stability_curve` gives every "
        "length. The peer is one call of SciPy's `spearmanr` on ranks that are already aligned.",
        pd.DataFrame(rows, columns=columns).sort_values(columns[:3]),
    )


def selectors():
    rows = []
    base = skrank.RankCorrSelector(50, n_jobs=1)
    for n_cells in (2000, 20_000):
        counts = make_counts(n_cells, 10_000, random_state=0)
        X, y = counts.data, counts.target
        peer = warm(partial(clone(base).fit, X, y)).seconds
        for name, function in {
            "selection_stability": partial(selection_stability, base, X, y, random_state=0),
            "ConsensusSelector.fit": partial(ConsensusSelector(base, random_state=0).fit, X, y),
        }.items():
            ours = measure(function)
            rows.append((name, n_cells, ours.seconds, ours.extra_mb, ours.seconds / peer))
    return Table(
        "The cost of replicating a selector",
        "RankCorrSelector on CSR counts of 10,000 genes, one thread. The default is 20 fits on "
        "half of the cells each, so about ten whole fits is the least that it could cost.",
        pd.DataFrame(rows, columns=["call", "cells", "seconds", "extra MB", "time / one fit"]),
    )


def run():
    for table in (aggregation, measures, selectors):
        yield table()
