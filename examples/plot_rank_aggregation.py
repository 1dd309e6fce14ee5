"""
Merging ranked lists
====================

Five small studies each report the top 30 markers of B cells. We measure how far they agree,
and merge them into one list with p-values. Then we learn how much to trust each of several
rankers. The cells are from Zheng et al. (2017), as shipped with scanpy.
"""

# %%
# Each study sees a fifth of the cells, and ranks the genes by a t statistic.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold

from skrank.ranking import (
    RankAggregator,
    aggregate_ranks,
    jaccard_index,
    make_ndcg_scorer,
    multivariate_spearman,
    top_k_spearman,
)

adata = sc.datasets.pbmc68k_reduced()
X, labels = adata.raw.to_adata().to_df(), adata.obs["bulk_labels"]
studies = [rows for _, rows in StratifiedKFold(5, shuffle=True, random_state=0).split(X, labels)]


def t_statistic(rows, cell_type):
    cells, is_type = X.iloc[rows], labels.iloc[rows] == cell_type
    inside, outside = cells[is_type], cells[~is_type]
    return (inside.mean() - outside.mean()) / np.hypot(inside.sem(), outside.sem() + 0.01)


lists = [t_statistic(rows, "CD19+ B").nlargest(30).index for rows in studies]
print(f"Jaccard of the first two:  {jaccard_index(lists[0], lists[1]):.2f}")
print(f"Spearman of the first two: {top_k_spearman(lists[0], lists[1]):.2f}")
print(f"Spearman of all five:      {multivariate_spearman(lists):.2f}")

# %%
# The lists are the tops of all the genes tested, and ``n_items`` says so.
merged = aggregate_ranks(lists, n_items=X.shape[1])
print(merged.head(10))

shown = merged.head(30)
figure, ax = plt.subplots(figsize=(8, 3.8), layout="constrained")
for n_lists, genes in reversed(list(shown.groupby("n_lists"))):
    ax.bar(genes.index, -np.log10(genes["p_adjusted"]), label=f"in {n_lists} of 5 lists")
ax.axhline(-np.log10(0.05), color="0.2", linestyle=":", label="5% false discoveries")
ax.set_xticks(shown.index, shown["item"], rotation=90)
ax.set(ylabel="−log10 adjusted p-value", title="The merged list of B-cell markers")
ax.legend()

# %%
# Learning weights
# ----------------
# Now each cell type is a query, and its items are the genes. The four rankers differ in quality,
# and a gene is relevant if it is in the top 20 on cells that no ranker saw. Smaller is better in
# X, so the statistics are negated.
tables = []
for cell_type, n_cells in labels.value_counts().head(6).items():
    table = pd.DataFrame(
        {
            "large study": -t_statistic(np.concatenate(studies[:2]), cell_type),
            "small study": -t_statistic(studies[2], cell_type),
            "mean expression": -X.iloc[studies[0]].mean(),
            "gene name": X.columns.to_series().rank(),
        }
    )
    relevant = t_statistic(np.concatenate(studies[3:]), cell_type).rank(ascending=False) <= 20
    tables.append(table.assign(query=f"{cell_type} ({n_cells} cells)", relevant=relevant))
table = pd.concat(tables)
relevant = table.pop("relevant")

scorer = make_ndcg_scorer("query", k=20)
search = GridSearchCV(
    RankAggregator(query="query"),
    {"method": ["spearman", "rank_product"]},
    scoring=scorer,
    cv=GroupKFold(3),
).fit(table, relevant, groups=table["query"])

equal = RankAggregator(query="query", **search.best_params_).fit(table)
print(f"NDCG with equal weights:   {scorer(equal, table, relevant):.2f}")
print(f"NDCG with learned weights: {search.best_score_:.2f} (cross-validated)")
print(pd.Series(search.best_estimator_.coef_, table.columns.drop("query")).round(2))
plt.show()
