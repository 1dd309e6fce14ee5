"""Panels for rare types, under a budget and without labels, judged on held-out cells."""

import warnings

import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.metrics import f1_score

from benchmarks.harness import COUNT_SETS, Table, load_counts
from benchmarks.panel_common import splits
from skrank import tl

SIZES = (20, 50, 100)
RARE = 0.01
MIN_MEAN = 0.0125  # scanpy's own cut-off for variable genes.
JUDGE = "Logistic regression on log-normalised counts, with genes chosen inside three folds."


def by_size(records, index):
    table = pd.DataFrame(records, columns=[*index, "size", "score"])
    table = table.pivot_table("score", index, "size", sort=False)
    return table.rename(columns="{} genes".format).round(3).reset_index()


def rare_table(folds):
    shares = pd.Series(np.r_[folds[0].labels, folds[0].test_labels]).value_counts(normalize=True)
    rare, records = shares.index[shares < RARE], []
    for split in folds:
        orders = {"Wilcoxon": split.wilcoxon(), "mRMR": split.mrmr(max(SIZES))}
        orders["Panel"] = split.panel(max(SIZES))
        orders["Panel, balanced"] = split.panel(max(SIZES), class_weight="balanced")
        for name, order in orders.items():
            for size in SIZES:
                found = split.test_labels, split.predict(order[:size])
                f1 = f1_score(*found, labels=rare, average="macro", zero_division=0)
                records.append(("F1 of rare types", name, size, f1))
                records.append(("accuracy", name, size, np.mean(found[0] == found[1])))
    return Table(
        "Rare types",
        f"Zeisel's {len(shares)} subtypes, of which {len(rare)} have under {RARE:.0%} of cells. "
        f"{JUDGE} Wilcoxon takes each class's top genes in turn. The subtypes were not used to "
        "develop `class_weight`.",
        by_size(records, ["measure", "method"]).sort_values("measure", kind="stable"),
    )


def markers_table():
    adata = load_counts("zeisel_4000")
    adata = adata[adata.obs["cell_subtype"] != "(none)"].copy()
    tl.rank_genes_groups(adata, "cell_subtype")
    best = tl.marker_table(adata).groupby("group", observed=True)["auc"].max()
    rows = []
    for options in ({}, {"class_weight": "balanced"}, {"min_markers": 1}):
        tl.select_panel(adata, "cell_subtype", 100, n_substitutes=0, **options)
        classes = adata.uns["panel"]["classes"].set_index("class")
        lacks = classes["auc"] <= 0.9
        rows.append(
            {
                "options": ", ".join(f"{key}={value!r}" for key, value in options.items())
                or "none",
                "no marker of their own": (classes["n_markers"] == 0).sum(),
                "no gene with AUC over 0.9": lacks.sum(),
                "though one exists": (lacks & (best[classes.index].to_numpy() > 0.9)).sum(),
            }
        )
    method = "Zeisel's subtypes that a panel of 100 leaves without a marker, on all cells."
    return Table("Classes without markers", method, pd.DataFrame(rows))


def load_of(split):
    return split.cells.uns["panel"]["classes"]["load"].max()


def highest_cap(split, budget):
    """Return the panel under the highest `max_expression` that keeps it within the budget."""
    low, high, found = budget / 100, budget, None
    for _ in range(7):
        middle = (low * high) ** 0.5
        genes = split.panel(100, max_expression=middle)
        if load_of(split) <= budget:
            low, found = middle, (genes, load_of(split))
        else:
            high = middle
    return found


def budget_table(subtypes):
    rows = []
    for name in ("zeisel_4000 subtypes", *COUNT_SETS):
        for split in splits(name) if name in COUNT_SETS else subtypes:
            free, load = split.panel(100), load_of(split)
            capped, capped_load = highest_cap(split, load / 6)
            within = split.panel(100, budget=load / 6)
            rows.append(
                {
                    "data": name,
                    "free": split.accuracy(free),
                    "bright genes excluded": split.accuracy(capped),
                    "budget": split.accuracy(within),
                    "free load": round(load),
                    "load, excluded": round(capped_load),
                    "load, budget": round(load_of(split)),
                }
            )
    means = pd.DataFrame(rows).groupby("data", sort=False).mean()
    return Table(
        "Accuracy of 100 genes at a sixth of the free panel's load",
        f"{JUDGE} The exclusion is the highest `max_expression` that fits, found by bisection. "
        "paul15 and ifnb_2800 were used to develop `budget`, on another shuffle.",
        means.round(3).round(dict.fromkeys(means.filter(like="load"), 0)).reset_index(),
    )


def unlabelled_orders(split):
    """Follow scanpy's usual steps on the training cells, whose labels nothing here sees."""
    logs = split.cells.copy()
    logs.X = split.logs.tocsr()
    dispersions = sc.pp.highly_variable_genes(logs, inplace=False)
    dispersions = dispersions["dispersions_norm"].where(dispersions["means"] > MIN_MEAN, -np.inf)
    dispersed = np.argsort(-dispersions.fillna(-np.inf).to_numpy())
    residuals = sc.experimental.pp.highly_variable_genes(
        split.cells, n_top_genes=100, inplace=False
    )
    variable = logs[:, dispersed[:2000]].copy()
    sc.pp.scale(variable, max_value=10)
    split.cells.obsm["X_pca"] = sc.pp.pca(variable.X, 30)
    means = np.asarray(split.logs.mean(axis=0)).ravel()
    variances = np.asarray(split.logs.power(2).mean(axis=0)).ravel() - means**2
    return {
        "dispersion": dispersed,
        "Pearson residuals": np.argsort(-residuals["residual_variances"].fillna(0).to_numpy()),
        "variance of logs": np.argsort(-variances),
        "Panel": split.panel(max(SIZES), None, use_rep="X_pca"),
    }


def unlabelled_table():
    records = [
        (name, method, size, split.accuracy(order[:size]))
        for name in COUNT_SETS
        for split in splits(name)
        for method, order in unlabelled_orders(split).items()
        for size in SIZES
    ]
    return Table(
        "Accuracy of panels chosen without labels",
        f"{JUDGE} The panel predicts 30 principal components of 2,000 highly variable genes, "
        "scaled. The peers take the most variable genes: by scanpy's default, the dispersion; by "
        "its Pearson residuals; or by the plain variance of the logarithms. The "
        "components' weights were chosen on paul15 and "
        "ifnb_2800, on another shuffle.",
        by_size(records, ["data", "method"]),
    )


def run():
    warnings.simplefilter("ignore")  # The peers warn of constant genes.
    subtypes = list(splits("zeisel_4000", "cell_subtype"))
    yield rare_table(subtypes)
    yield markers_table()
    yield budget_table(subtypes)
    yield unlabelled_table()
