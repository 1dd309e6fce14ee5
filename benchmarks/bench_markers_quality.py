"""Are the p-values true? Random groups of real cells, exact enumeration, and power."""

import warnings
from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import stats

from benchmarks.harness import Table, load_counts
from skrank import LogNormalizer, RankCorrSelector, tl
from skrank.datasets import make_counts

SIZES = (1, 3, 10, 30, 100, 300, 1000)
N_DRAWS = 100


def random_groups(adata, size, rng, design):
    """Yield adjusted p-values, calibrated and normal, of groups drawn without regard to X."""
    options, n_free = {}, adata.n_obs
    if design == "reference":
        options, n_free = {"reference": "-1"}, adata.n_obs // 2
    n_groups = min((n_free - 1) // size, N_DRAWS)
    for first in range(0, N_DRAWS, n_groups):
        order = rng.permutation(adata.n_obs)
        if design == "batches":  # Nine in ten of a group's cells come from one condition.
            options = {"batch_key": "condition"}
            is_first = (adata.obs["condition"] == adata.obs["condition"].iloc[0]).to_numpy()
            order = np.argsort(rng.exponential(size=adata.n_obs) / np.where(is_first, 9, 1))
        labels = np.full(adata.n_obs, -1)
        labels[order[: size * n_groups]] = np.arange(size * n_groups) // size
        adata.obs["draw"] = labels
        groups = range(min(n_groups, N_DRAWS - first))
        found = []
        for tie_correct in (None, True):
            tl.rank_genes_groups(adata, "draw", groups=groups, tie_correct=tie_correct, **options)
            found.append([adata.uns["rank_genes_groups"]["pvals_adj"][str(g)] for g in groups])
        yield from zip(*found, strict=True)


def null_table():
    rng, rows = np.random.default_rng(0), []
    for name, design in [
        *((name, "rest") for name in ("pbmc3k", "paul15", "zeisel_4000")),
        ("pbmc3k", "reference"),
        ("ifnb_2800", "batches"),
    ]:
        adata = load_counts(name)
        found = {
            size: np.array(
                [
                    (np.array(each) < 0.05).any(axis=1)
                    for each in random_groups(adata, size, rng, design)
                ]
            )
            for size in SIZES
        }
        for index, method in enumerate(("calibrated", "normal")):
            shares = {str(size): 100 * draws[:, index].mean() for size, draws in found.items()}
            rows.append({"data": name, "design": design, "p-values": method, **shares})
    return Table(
        "Random groups with a false marker, in percent",
        f"{N_DRAWS} random groups of each number of cells, several to a shuffle where they fit; a "
        "marker has an adjusted p-value under 0.05. The promise is at most 5, which sampling "
        'can raise to 10. "Normal" is scanpy\'s `tie_correct=True`. With batches, a cell of one '
        "condition is nine times as likely to be drawn.",
        pd.DataFrame(rows),
    )


def exact_table():
    rng, rows = np.random.default_rng(0), []
    for kind in ("two values", "normalised counts", "real values", "raw counts"):
        ratios = {None: [], True: []}
        for n_inside in (2, 3, 5, 8):
            y = np.arange(16) < n_inside
            X = rng.poisson(rng.uniform(0.1, 1.5, 200) * (1 + 3 * y[:, None]))
            X = {
                "two values": X > 0,
                "normalised counts": X / rng.uniform(0.5, 2, (16, 1)),
                "real values": X + rng.random(X.shape),
                "raw counts": X,
            }[kind]
            ranks = stats.rankdata(X, axis=0) - 8.5
            sums = ranks[np.array(list(combinations(range(16), n_inside)))].sum(axis=1)
            exact = np.minimum(2 * (np.sign(sums[0]) * (sums - sums[0]) >= 0).mean(axis=0), 1)
            selector = RankCorrSelector().fit(X, y)
            for tie_correct, found in ratios.items():
                table = selector.marker_table(all_features=True, tie_correct=tie_correct)
                found.extend(table[table["class"]].sort_values("feature")["p_value"] / exact)
        for method, found in zip(("calibrated", "normal"), ratios.values(), strict=True):
            figures = np.quantile(found, [0, 0.05, 0.5, 0.95, 1])
            names = ("least", "5%", "median", "95%", "most")
            rows.append(
                {"feature": kind, "p-values": method, **dict(zip(names, figures, strict=True))}
            )
    method = "800 features of 16 rows, 2 to 8 in the class. Under 1 is too bold; over 1, cautious."
    return Table("p-value over that of exact enumeration", method, pd.DataFrame(rows).round(3))


def power_table():
    rows = []
    for size in (10, 30, 100, 300):
        for seed in range(5):
            counts = make_counts(
                3000, 4000, n_classes=2, n_markers=100, fold_change=3, random_state=seed
            )
            cells = np.r_[np.flatnonzero(counts.target == 0)[:size], np.flatnonzero(counts.target)]
            adata = anndata.AnnData(
                LogNormalizer().transform(counts.data[cells].astype(np.float32))
            )
            adata.obs["kind"] = pd.Categorical(counts.target[cells].astype(str))
            for method, call, options in [
                ("skrank", tl.rank_genes_groups, {}),
                ("scanpy, Wilcoxon", sc.tl.rank_genes_groups, {"method": "wilcoxon"}),
                ("scanpy, Wilcoxon with ties", tl.rank_genes_groups, {"tie_correct": True}),
                ("scanpy's default t-test", sc.tl.rank_genes_groups, {"method": "t-test"}),
            ]:
                call(adata, "kind", groups=["0"], **options)
                found = tl.marker_table(adata).query("p_adjusted < 0.05")["gene"].astype(int)
                n_true = np.isin(found, counts.markers).sum()
                rows.append(
                    {"cells": size, "method": method, "true": n_true, "false": len(found) - n_true}
                )
    table = pd.DataFrame(rows).groupby(["cells", "method"], sort=False).mean().reset_index()
    return Table(
        "Markers found",
        "200 of 4,000 simulated genes differ threefold between a group and 1,500 other cells; "
        "adjusted p-value under 0.05, mean of five simulations. scanpy's Wilcoxon ignores ties by "
        "default. Its numbers with ties are computed by `tie_correct=True` here.",
        table,
    )


def run():
    warnings.simplefilter("ignore")  # scanpy warns of constant genes.
    yield null_table()
    yield exact_table()
    yield power_table()
