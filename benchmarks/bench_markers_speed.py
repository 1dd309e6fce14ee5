"""The everyday call, whole, beside illico and pdex: against the rest, and against a reference."""

import warnings
from functools import partial

import illico
import numpy as np
import pandas as pd
import pdex
from loguru import logger

from benchmarks.bench_selection_speed import annotate, illico_seconds
from benchmarks.harness import Table, load_counts, measure
from skrank import LogNormalizer, RankCorrSelector, tl
from skrank.datasets import make_counts


def ours(adata, **options):
    call = partial(tl.rank_genes_groups, groupby="class", n_jobs=1, **options)
    corner = annotate(adata.X[:300], np.arange(300) % 2)
    corner.obs["batch"] = np.arange(300) % 3
    call(corner, groups="all")
    return measure(partial(call, adata), repeats=5, budget=4)


def with_logs(X):
    X = X.astype(np.float32)
    return X, LogNormalizer().transform(X)


def everyday_table():
    counts, real = make_counts(68_579, 20_387, n_classes=11, random_state=1), load_counts("pbmc3k")
    rows = []
    for name, X, y in [
        ("68,579 × 20,387, 11 groups", counts.data, counts.target),
        ("pbmc3k, 9 groups", real.X, real.obs["cell_type"].cat.codes.to_numpy()),
    ]:
        X, logs = with_logs(X)
        peer = illico_seconds(logs, y, is_log=True)
        batched = annotate(X, y)
        batched.obs["batch"] = np.arange(len(y)) % 8
        for call, adata, options in [
            ("CSR counts", annotate(X, y), {}),
            ("CSR logs", annotate(logs, y), {}),
            ("CSC logs", annotate(logs.tocsc(), y), {}),
            ("CSR counts, 8 batches", batched, {"batch_key": "batch"}),
        ]:
            found = ours(adata, **options)
            figures = {"seconds": found.seconds, "× illico": peer / found.seconds}
            rows.append({"data": name, "input": call, **figures, "extra MB": round(found.extra_mb)})
    method = (
        "`tl.rank_genes_groups` with its defaults, on one thread, warm, best of up to five. × is "
        "the time of illico's faster back end on the CSR logs, without batches, over ours. illico "
        "neither calibrates, adjusts nor orders its p-values."
    )
    return Table("The default call", method, pd.DataFrame(rows).round(3))


def many_groups_table():
    counts = make_counts(60_000, 8_000, n_classes=2_000, n_markers=2, random_state=3)
    logs, rows = with_logs(counts.data)[1], []
    for n_groups in (20, 300, 2000):
        y = np.where(np.arange(60_000) % 20 == 0, 0, counts.target % n_groups)
        adata, corner = annotate(logs, y), annotate(logs[:300, :50], np.arange(300) % 2)
        seconds = ours(adata, reference="0").seconds
        row = {"groups": n_groups, "seconds": seconds}
        row["over our time against the rest"] = seconds / ours(adata).seconds
        peer = partial(illico.asymptotic_wilcoxon, is_log1p=True, group_keys="class", reference="0")
        peer(corner)
        row["× illico"] = measure(partial(peer, adata), 1).seconds / seconds
        if n_groups <= 300:
            peer = partial(pdex.pdex, groupby="class", threads=1, is_log1p=True, reference="0")
            peer(corner)
            narrow = annotate(logs[:, :400], y)
            seconds = ours(narrow, reference="0").seconds
            row["× pdex, on 400 genes"] = measure(partial(peer, narrow), 1).seconds / seconds
        rows.append(row)
    yield Table(
        "Against a reference",
        f"CSR logs of 60,000 × 8,000, with {logs.nnz / 1e6:.0f} million non-zeros and at least a "
        "twentieth of the cells in the reference. One thread, and the peers' default back ends. "
        "pdex takes minutes on all the genes, so both it and we get the first 400 for that column.",
        pd.DataFrame(rows).round(2),
    )
    peer, rows = illico_seconds(logs, counts.target, is_log=True), []
    adata, selector = (
        annotate(logs, counts.target),
        RankCorrSelector(target_type="classes", n_jobs=1),
    )
    selector.fit(logs[:300], np.arange(300) % 2)
    for call, found in {
        "`RankCorrSelector.fit`": measure(partial(selector.fit, logs, counts.target), 5, 8),
        "`tl.rank_genes_groups`": ours(adata),
        "The same, with `groups` naming 20": ours(adata, groups=range(20)),
    }.items():
        figures = {"seconds": found.seconds, "× illico": peer / found.seconds}
        rows.append({"call": call, **figures, "extra MB": round(found.extra_mb)})
    method = "The same matrix. illico tests every group in each case."
    yield Table("2,000 groups against the rest", method, pd.DataFrame(rows).round(2))


def run():
    logger.disable("illico")
    warnings.simplefilter("ignore")  # The peers warn of constant genes.
    yield everyday_table()
    yield from many_groups_table()
