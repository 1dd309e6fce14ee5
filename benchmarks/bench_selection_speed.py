"""The selectors' time and memory, beside the fastest tools that rank and some that do not."""

import warnings
from functools import partial

import anndata
import cosg
import illico
import numpy as np
import pandas as pd
from loguru import logger
from scipy import sparse, stats
from sklearn.feature_selection import f_classif

from benchmarks.harness import Table, measure
from skrank import LogNormalizer, PanelSelector, RankCorrSelector, SPASelector
from skrank.datasets import make_counts


def annotate(X, y):
    adata = anndata.AnnData(X)
    adata.obs["class"] = pd.Categorical(y.astype(str))
    return adata


def warm(call, X, y):
    """Measure ``call(X, y)`` after a call on a corner of X."""
    call(X[:3000, :1000].copy(), y[:3000] % 2)
    return measure(partial(call, X, y), repeats=7)


def illico_seconds(X, y, is_log=False):
    """Time the faster of illico's two back ends, leaving out the making of its AnnData."""
    times = []
    for use_rust in (True, False):
        options = {"is_log1p": is_log, "group_keys": "class", "use_rust": use_rust}
        illico.asymptotic_wilcoxon(annotate(X[:200, :50].copy(), y[:200] % 2), **options)
        times.append(
            measure(partial(illico.asymptotic_wilcoxon, annotate(X, y), **options)).seconds
        )
    return min(times)


def fit(selector, **options):
    return lambda X, y: selector(target_type="classes", **{"n_jobs": 1, **options}).fit(X, y)


def megabytes(X):
    return (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 2**20


def large_tables():
    counts = make_counts(68_579, 20_387, n_classes=11, random_state=1)
    X, y = counts.data, counts.target
    floats = X.astype(np.float32)
    logs = LogNormalizer().fit_transform(floats)
    inputs = {"CSR int32": X, "CSR float32": floats, "CSC": floats.tocsc(), "CSR logs": logs}
    ranked = {name: illico_seconds(M, y, M is logs) for name, M in inputs.items() if M is not X}
    ranked["CSR int32"] = ranked["CSR float32"]
    anova = {name: warm(f_classif, M, y).seconds for name, M in inputs.items()}
    cosine = measure(partial(cosg.cosg, annotate(logs, y), groupby="class")).seconds
    cases = [("RankCorr", fit(RankCorrSelector), name) for name in inputs]
    cases += [
        ("SPA", fit(SPASelector), "CSR int32"),
        ("SPA", fit(SPASelector), "CSR logs"),
        ("SPA, wilcoxon=False", fit(SPASelector, wilcoxon=False), "CSR logs"),
        ("SPA, normalize=True", fit(SPASelector, normalize=True), "CSR int32"),
        ("Panel of 100", fit(PanelSelector, n_features_to_select=100), "CSR int32"),
        ("Panel of 100", fit(PanelSelector, n_features_to_select=100), "CSR logs"),
    ]
    rows = []
    for method, call, name in cases:
        ours = warm(call, inputs[name], y)
        rows.append(
            {
                "method": method,
                "input": name,
                "seconds": ours.seconds,
                "× illico": ranked[name] / ours.seconds,
                "× illico on CSC counts": ranked["CSC"] / ours.seconds,
                "× f_classif": anova[name] / ours.seconds,
                "× COSG": cosine / ours.seconds,
                "extra memory / input": ours.extra_mb / megabytes(inputs[name]),
            }
        )
    yield Table(
        "68,579 cells by 20,387 genes",
        f"{X.nnz / 1e6:.1f} million simulated non-zeros in 11 classes; one thread, warm, best of "
        "up to seven. × is the peer's time over ours. illico is the faster of its two back ends, "
        "and gets float32 for int32, which it refuses; "
        "f_classif and COSG (on the logs) do not rank.",
        pd.DataFrame(rows).round(3),
    )
    rows = []
    for selector, name in [
        *((RankCorrSelector, name) for name in inputs),
        (SPASelector, "CSR int32"),
        (PanelSelector, "CSR int32"),
    ]:
        one, two = (warm(fit(selector, n_jobs=n), inputs[name], y).seconds for n in (1, 2))
        rows.append({"selector": selector.__name__, "input": name, "× one thread": one / two})
    yield Table("Two threads", "The same matrix.", pd.DataFrame(rows).round(2))


def other_shapes():
    rng = np.random.default_rng(0)
    counts = make_counts(12_000, 6_000, n_classes=8, random_state=2)
    dense = counts.data.astype(np.float32).toarray()
    yield "dense float32 counts, 12,000 × 6,000", dense, counts.target
    logs = LogNormalizer().transform(dense.astype(np.float64))
    yield "dense float64 logs, 12,000 × 6,000", logs, counts.target
    yield "CSC logs, 12,000 × 6,000", sparse.csc_matrix(logs), counts.target
    counts = make_counts(60_000, 8_000, n_classes=2_000, n_markers=2, random_state=3)
    yield "2,000 classes, CSR 60,000 × 8,000", counts.data.astype(np.float32), counts.target
    yield "1,000,000 × 50 real values", rng.normal(size=(10**6, 50)), rng.integers(5, size=10**6)
    yield "200 × 50,000 real values", rng.normal(size=(200, 50_000)), rng.integers(2, size=200)


def shapes_table():
    rows = []
    for name, X, y in other_shapes():
        ours = warm(fit(RankCorrSelector), X, y).seconds
        row = {"input": name, "seconds": ours, "× illico": illico_seconds(X, y) / ours}
        if not sparse.issparse(X):
            row["× rankdata"] = measure(partial(stats.rankdata, X, axis=0)).seconds / ours
        rows.append(row)
    method = "RankCorr on one thread. scipy's rankdata is timed for the ranking alone."
    return Table("Other shapes", method, pd.DataFrame(rows).round(3))


def run():
    logger.disable("illico")
    warnings.simplefilter("ignore")  # The peers warn of constant genes.
    yield from large_tables()
    yield shapes_table()
