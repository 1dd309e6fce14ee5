"""
Conserved markers, and pseudobulk sums for conditions
=====================================================

Which genes mark a kind of cell in every donor? And what to do when the question is about the
donors, not the cells. The counts are simulated.
"""

# %%
from importlib.util import find_spec

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc

import skrank

rng = np.random.default_rng(0)
counts = skrank.datasets.make_counts(3000, 600, n_classes=3, fold_change=2.5, random_state=0)
obs = pd.DataFrame(index=np.arange(3000).astype(str))
obs["kind"] = pd.Categorical.from_codes(counts.target, ["B", "NK", "T"])
obs["donor"] = pd.Categorical.from_codes(rng.integers(6, size=3000), list("123456"))
obs["condition"] = pd.Categorical(np.where(obs["donor"].cat.codes < 3, "control", "treated"))

# One more gene is high in B cells, but only in treated donors.
induced = rng.poisson(np.where((obs["kind"] == "B") & (obs["condition"] == "treated"), 9, 0.3))
cells = anndata.AnnData(np.c_[counts.data.toarray(), induced], obs)
cells.var_names = [*(f"gene{index}" for index in range(600)), "induced"]

# %%
# The weakest donor
# -----------------
# Over all donors, the induced gene is among B cells' best markers. Its weakest donor gives it away.
skrank.tl.rank_genes_groups(cells, "kind", batch_key="donor", rank_by="weakest_batch")
table = skrank.tl.marker_table(cells, "B").set_index("gene")
columns = ["score", "auc", "weakest_batch", "weakest_score", "weakest_auc"]
print(table.loc[[*table.index[:4], "induced"], columns])

ax = table.plot.scatter("score", "weakest_score", title="Markers of B cells")
ax.annotate("induced", table.loc["induced", ["score", "weakest_score"]], ha="right", va="bottom")
plt.show()

# %%
# Treated against control
# -----------------------
# Cells of one donor are not independent evidence about the treatment, so no test of cells answers
# this. Sum each donor's raw counts, and give the sums to a tool that models replicates.
b_cells = cells[cells.obs["kind"] == "B"]
bulk = sc.get.aggregate(b_cells, by=["donor", "condition"], func="sum")
sums, samples = bulk.to_df("sum").astype(int), bulk.obs[["donor", "condition"]]
print(sums.iloc[:, -4:])

# %%
# edgeR and DESeq2 in R read ``sums.T.to_csv(...)`` and ``samples.to_csv(...)``. In Python, after
# ``pip install pydeseq2``:
if find_spec("pydeseq2"):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    model = DeseqDataSet(counts=sums, metadata=samples, design="~condition", quiet=True, n_cpus=1)
    model.deseq2()
    tests = DeseqStats(model, contrast=["condition", "treated", "control"], quiet=True, n_cpus=1)
    tests.summary()
    print(tests.results_df.nsmallest(3, "padj"))
