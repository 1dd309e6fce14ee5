"""The time to select from a large table, and the time of each kind of gene panel."""

import warnings
from functools import partial

import mrmrs
import numpy as np
import pandas as pd
import polars as pl
from sklearn.decomposition import TruncatedSVD
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.harness import Table, load_counts, measure
from skrank import LogNormalizer, PanelSelector, RankCorrSelector, tl

N_ROWS = 10**6


def large_table(n_rows=N_ROWS):
    """70 measurements, ten with gaps; 10 counts; 5 booleans; and 15 categories of 3 to 1,000."""
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(size=n_rows) for j in range(70)}
    columns |= {f"n{j}": rng.poisson(3, n_rows) for j in range(10)}
    columns |= {f"b{j}": rng.random(n_rows) < 0.3 for j in range(5)}
    for j, size in enumerate([3, 10, 30, 100, 1000] * 3):
        names = [f"level {level}" for level in range(size)]
        columns[f"c{j}"] = pd.Categorical.from_codes(rng.integers(size, size=n_rows), names)
    y = columns["x20"] + columns["x21"] ** 2 + columns["n0"] / 2 + columns["c3"].codes % 2
    y += rng.normal(size=n_rows)
    for j in range(10):
        columns[f"x{j}"][rng.random(n_rows) < 0.1] = np.nan
    return pd.DataFrame(columns), y


def tables_table():
    X, amount = large_table()
    text = X.astype(dict.fromkeys(X.select_dtypes("category"), object))
    inputs = {"pandas, categories": X, "pandas, text": text, "polars": pl.from_pandas(X)}
    numbers = X.apply(lambda x: x.cat.codes if x.dtype == "category" else x).to_numpy(np.float32)
    numbers, rows = np.ascontiguousarray(numbers), []
    for target, y, model in (
        ("two classes", amount > np.median(amount), XGBClassifier),
        ("continuous", amount, XGBRegressor),
    ):
        peer = measure(partial(model(n_jobs=1).fit, numbers, y), repeats=1)
        cases = [(PanelSelector, name, {}) for name in inputs]
        cases += [(PanelSelector, "pandas, categories", {"sample_weight": 1 + X["n1"]})]
        for selector, name, options in [*cases, (RankCorrSelector, "pandas, categories", {})]:
            fit = selector(10, n_jobs=1).fit
            fit(X[:3000], y[:3000], **{key: values[:3000] for key, values in options.items()})
            ours = measure(partial(fit, inputs[name], y, **options), repeats=1)
            rows.append(
                {
                    "y": target,
                    "selector": selector.__name__,
                    "input": ", ".join([name, *options]),
                    "seconds": ours.seconds,
                    "share of one XGBoost fit": ours.seconds / peer.seconds,
                    "extra MB": round(ours.extra_mb),
                }
            )
    return Table(
        "A million rows by 100 columns",
        "Simulated numbers, booleans and categories; one thread. XGBoost has its defaults, 100 "
        "trees of depth 6, and gets its fastest input, a float32 array with the levels as numbers.",
        pd.DataFrame(rows).round(3),
    )


def genes_table():
    adata = load_counts("pbmc3k")
    logs = LogNormalizer().fit_transform(adata.X).astype(np.float32)
    adata.obsm["X_pca"] = TruncatedSVD(31, random_state=0).fit_transform(logs)[:, 1:]
    frame = pl.DataFrame(logs.toarray(), list(adata.var_names), orient="row")
    labels = pl.Series(adata.obs["cell_type"].cat.codes.to_numpy(np.int64))
    peer = measure(partial(mrmrs.mrmr, frame, labels, 100, "classification"), repeats=1).seconds
    rows = []
    for options in (
        {},
        {"class_weight": "balanced", "min_markers": 2},
        {"max_expression": 5},
        {"budget": 150},
        {"groupby": None, "use_rep": "X_pca"},
    ):
        call = partial(tl.select_panel, adata, n_genes=100, n_jobs=1, groupby="cell_type")
        call(**options)
        seconds = measure(partial(call, **options)).seconds
        shown = ", ".join(f"{key}={value!r}" for key, value in options.items()) or "none"
        rows.append({"options": shown, "seconds": seconds, "× mRMR": peer / seconds})
    return Table(
        "100 of pbmc3k's 13,714 genes",
        "`tl.select_panel` from raw counts, whole, on one thread. × is the time of mRMR (mrmrs), "
        "which gets dense logarithms and every core, over ours.",
        pd.DataFrame(rows).round(3),
    )


def run():
    warnings.simplefilter("ignore")
    yield tables_table()
    yield genes_table()
