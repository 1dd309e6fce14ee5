"""
Counts that stay on disk
========================

Choose a panel and factorize a file without loading it. The file here is small and simulated, and
the code is the same for an atlas.
"""

# %%
import tempfile
from pathlib import Path

import anndata
import h5py
import matplotlib.pyplot as plt
from anndata.experimental import read_elem_lazy

from skrank import PanelSelector, SampledNMF
from skrank.datasets import make_counts
from skrank.selection import MarkerDotDisplay

folder = tempfile.TemporaryDirectory()
path = Path(folder.name) / "atlas.h5ad"
counts = make_counts(20_000, 2_000, n_classes=6, genes_per_cell=200, random_state=0)
anndata.AnnData(counts.data, obs={"kind": counts.target}).write_h5ad(path)

# %%
# A backed AnnData is read in blocks, on this machine's threads.
backed = anndata.read_h5ad(path, backed="r")
panel = PanelSelector(12).fit(backed.X, backed.obs["kind"])
MarkerDotDisplay.from_estimator(panel, n_markers=2)
plt.show()
backed.file.close()

# %%
# A Dask array runs on the active scheduler: threads here, or a cluster once a
# ``distributed.Client`` exists. ``transform`` stays lazy.
with h5py.File(path) as file:
    X = read_elem_lazy(file["X"], chunks=(5_000, 2_000))
    loadings = SampledNMF(6, random_state=0).fit(X).transform(X)
    print(loadings)
    print(loadings[:3].compute().round())
folder.cleanup()
