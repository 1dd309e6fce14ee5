"""The selectors' time and memory, beside the fastest tools that rank and some that do not."""

import warnings
from functools import partial

import anndata
import cosg
import illico
import numpy as np
import pandas as pd
from loguru import logger
from scipy import sparse
from sklearn.feature_selection import f_classif

from benchmarks.harness import Table, measure
from skrank import LogNormalizer, PanelSelector, RankCorrSelector, SPASelector, tl
from skrank.datasets import make_counts


def annotate(X, y):
    adata = anndata.AnnData(X)
    adata.obs["class"] = pd.Categorical(y.astype(str))
    return adata


def warm(call, X, y):
    """Measure ``call(X, y)`` after a call on a corner of X."""
    call(X[:3000, :1000].copy(), y[:3000] % 2)
    return measure(partial(call, X, y), repeats=5, budget=1.0)


def illico_seconds(X, y, is_log=False):
    """Time the faster of illico's two back ends, leaving out the making of its AnnData."""
    times = []
    for use_rust in (True, False):
        options = {"is_log1p": is_log, "group_keys": "class", "use_rust": use_rust}
        illico.asymptotic_wilcoxon(annotate(X[:200, :50].copy(), y[:200] % 2), **options)
        call = partial(illico.asymptotic_wilcoxon, annotate(X, y), **options)
        times.append(measure(call, budget=1.0).seconds)
    return min(times)


def fit(selector, **options):
    return lambda X, y: selector(target_type="classes", **{"n_jobs": 1, **options}).fit(X, y)


def with_tests(X, y):
    return fit(RankCorrSelector)(X, y).marker_table(all_features=True)


def on_anndata(function):
    return lambda X, y: function(annotate(X, y), "class", n_jobs=1)


def megabytes(X):
    return (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 2**20


def large_tables():
    counts = make_counts(68_579, 20_387, n_classes=11, random_state=1)
    X, y = counts.data.astype(np.float32), counts.target
    logs = LogNormalizer().fit_transform(X)
    inputs = {"CSR counts": X, "CSC counts": X.tocsc(), "CSR logs": logs, "CSC logs": logs.tocsc()}
    best = {
        kind: illico_seconds(inputs[f"CSC {kind}"], y, kind == "logs")
        for kind in ("counts", "logs")
    }
    as_given = illico_seconds(logs, y, True)
    anova = warm(f_classif, logs, y).seconds
    cosine = measure(partial(cosg.cosg, annotate(logs, y), groupby="class"), repeats=1).seconds
    # Each case says what it ranks. The functions of tl rank logarithms, whichever they are given.
    markers, panel = on_anndata(tl.rank_genes_groups), on_anndata(tl.select_panel)
    cases = [("tl.rank_genes_groups", markers, name, "logs") for name in inputs]
    for method, call, names in (
        ("RankCorr", fit(RankCorrSelector), inputs),
        ("RankCorr and all its tests", with_tests, ["CSC counts", "CSR logs"]),
        ("SPA", fit(SPASelector), ["CSR counts", "CSR logs"]),
        ("SPA, wilcoxon=False", fit(SPASelector, wilcoxon=False), ["CSR logs"]),
        ("Panel", fit(PanelSelector), ["CSR counts", "CSR logs"]),
    ):
        cases += [(method, call, name, name.split()[1]) for name in names]
    cases += [("SPA, normalize=True", fit(SPASelector, normalize=True), "CSR counts", "logs")]
    cases += [("tl.select_panel", panel, name, "logs") for name in ("CSR counts", "CSR logs")]
    rows = []
    for method, call, name, ranked in cases:
        ours = warm(call, inputs[name], y)
        rows.append(
            {
                "method": method,
                "input": name,
                "seconds": ours.seconds,
                "× illico at its best": best[ranked] / ours.seconds,
                "× illico on CSR logs": as_given / ours.seconds,
                "× f_classif": anova / ours.seconds,
                "× COSG": cosine / ours.seconds,
                "extra memory / input": ours.extra_mb / megabytes(inputs[name]),
            }
        )
    yield Table(
        "68,579 cells by 20,387 genes",
        f"{X.nnz / 1e6:.1f} million simulated non-zeros in 11 classes, as float32; one thread, "
        "warm, best of up to five. Each call is whole, with its defaults. × is the peer's time "
        "over ours. illico at its best is its faster back end, on a CSC matrix of the values that "
        "we rank, with neither the conversion nor the normalising counted. It gives every p-value, "
        "as do `tl` and the rows with all tests; the selectors' `fit` leaves them until they are "
        "read. f_classif and COSG get CSR logs, and do not rank.",
        pd.DataFrame(rows).round(3),
    )
    one = {(row["method"], row["input"]): row["seconds"] for row in rows}
    rows = []
    for method, selector, name in [
        *(("RankCorr", RankCorrSelector, name) for name in inputs),
        ("SPA", SPASelector, "CSR counts"),
        ("Panel", PanelSelector, "CSR counts"),
    ]:
        two = warm(fit(selector, n_jobs=2), inputs[name], y).seconds
        rows.append({"method": method, "input": name, "× one thread": one[method, name] / two})
    yield Table("Two threads", "The same matrix.", pd.DataFrame(rows).round(2))


def other_shapes():
    rng = np.random.default_rng(0)
    counts = make_counts(12_000, 6_000, n_classes=8, random_state=2)
    dense = counts.data.astype(np.float32).toarray()
    yield "dense float32 counts, 12,000 × 6,000", dense, counts.target
    logs = LogNormalizer().transform(dense.astype(np.float64))
    yield "dense float64 logs, 12,000 × 6,000", logs, counts.target
    yield "CSC logs, 12,000 × 6,000", sparse.csc_matrix(logs), counts.target
    counts = make_counts(24_000, 4_000, n_classes=2_000, n_markers=2, random_state=3)
    yield "2,000 classes, CSR 24,000 × 4,000", counts.data.astype(np.float32), counts.target
    yield "1,000,000 × 10 real values", rng.normal(size=(10**6, 10)), rng.integers(5, size=10**6)
    yield "200 × 20,000 real values", rng.normal(size=(200, 20_000)), rng.integers(2, size=200)


def shapes_table():
    rows = []
    for name, X, y in other_shapes():
        ours = warm(fit(RankCorrSelector), X, y).seconds
        tested = warm(lambda X, y: fit(RankCorrSelector)(X, y).rank_tests_, X, y).seconds
        peer = illico_seconds(X.tocsc() if sparse.issparse(X) else X, y)
        row = {"input": name, "seconds": ours, "× illico": peer / ours}
        rows.append(row | {"× illico, with all tests": peer / tested})
    method = "RankCorr on one thread. illico gets sparse input as CSC, its fastest, at no charge."
    return Table("Other shapes", method, pd.DataFrame(rows).round(3))


def run():
    logger.disable("illico")
    warnings.simplefilter("ignore")  # The peers warn of constant genes.
    yield from large_tables()
    yield shapes_table()
