"""cNMF, run from counts to usages as its manual does."""

import contextlib
import io
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import anndata
import numpy as np
from cnmf import cNMF
from scipy import sparse

# cNMF's default, and the value that its tutorials choose after looking at its histogram.
DENSITY_THRESHOLDS = (0.5, 0.1)


@dataclass(frozen=True)
class Programs:
    loadings: np.ndarray  # (n_cells, k)
    components: np.ndarray  # (k, n_genes), on the scale of counts.
    scores: np.ndarray  # (k, n_genes), by which genes are ranked.


def run_cnmf(X, k, n_restarts, seed, densify=False):
    """Return its programs at each threshold, and the seconds it took to get those of the first.

    It is given every gene of X as a variable gene, and draws no picture.
    """
    genes = [f"g{index}" for index in range(X.shape[1])]
    adata = anndata.AnnData(sparse.csr_matrix(X, dtype=np.float64))
    adata.var_names = genes
    found, seconds = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        adata.write_h5ad(f"{folder}/counts.h5ad")
        Path(folder, "genes.txt").write_text("\n".join(genes))
        start = time.perf_counter()
        peer = cNMF(folder, "run")
        options = {"seed": seed, "densify": densify, "genes_file": f"{folder}/genes.txt"}
        peer.prepare(f"{folder}/counts.h5ad", [k], n_restarts, **options)
        peer.factorize()
        peer.combine()
        for threshold in DENSITY_THRESHOLDS:
            try:
                peer.consensus(k, threshold, show_clustering=False, build_ref=False)
            except (RuntimeError, ValueError):  # The threshold left fewer than k spectra.
                continue
            usages, scores, spectra, _ = peer.load_results(k, threshold)
            seconds.append(time.perf_counter() - start)
            found.append(Programs(usages.to_numpy(), spectra.to_numpy().T, scores.to_numpy().T))
    return found, seconds[0]
