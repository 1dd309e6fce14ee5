"""Counts that stay on disk: time against reading the file, and peak memory.

Each job runs in a new process, so that its peak is the whole process's, imports included.
"""

import shutil
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path

import anndata
import dask
import h5py
import numpy as np
import pandas as pd
from anndata.experimental import read_elem_lazy
from distributed import Client, LocalCluster
from scipy import sparse

from benchmarks.harness import Table, resident_mb
from skrank import PanelSelector, RankCorrSelector, SampledNMF
from skrank.datasets import make_counts

N_CELLS, N_GENES, N_CLASSES, GENES_PER_CELL = 1_300_000, 24_000, 20, 1_020
CHUNK_ROWS = 10_000


def simulate(block):
    options = {"n_classes": N_CLASSES, "genes_per_cell": GENES_PER_CELL, "random_state": 0}
    counts = make_counts(CHUNK_ROWS, N_GENES, cell_seed=block, **options)
    return counts.data.astype(np.float32), counts.target


def write_atlas(path, n_cells):
    """Write an uncompressed h5ad file block by block; return its number of non-zeros."""
    anndata.AnnData(shape=(n_cells, N_GENES)).write_h5ad(path)
    labels = []
    with h5py.File(path, "a") as file, ProcessPoolExecutor(2, get_context("spawn")) as pool:
        empty = sparse.csr_matrix((0, N_GENES), dtype=np.float32)
        storage = {"indptr_dtype": np.int64, "chunks": (2**18,)}
        anndata.io.write_elem(file, "X", empty, dataset_kwargs=storage)
        for X, y in pool.map(simulate, range(n_cells // CHUNK_ROWS)):
            anndata.io.sparse_dataset(file["X"]).append(X)
            labels.append(y)
        obs = pd.DataFrame({"class": pd.Categorical(np.concatenate(labels).astype(str))})
        anndata.io.write_elem(file, "obs", obs.rename(index=str))
        return len(file["X/data"])


def read_once(X, y):
    """Read the stored arrays with h5py, or the chunks with Dask, and do nothing with them."""
    if hasattr(X, "dask"):
        dask.compute([dask.delayed(np.shape)(chunk) for chunk in X.to_delayed().ravel()])
        return
    for name in ("data", "indices"):
        stored = X.group[name]
        for start in range(0, len(stored), 2**23):
            stored[start : start + 2**23]


def run_illico(X, y):
    import illico
    from loguru import logger

    logger.disable("illico")
    adata = anndata.read_h5ad(Path(X.group.file.filename).with_name("csc.h5ad"), backed="r")
    illico.asymptotic_wilcoxon(adata, is_log1p=False, group_keys="class")


JOBS = {
    "read once": read_once,
    "RankCorr": RankCorrSelector(n_jobs=1).fit,
    "RankCorr, two threads": RankCorrSelector(n_jobs=2).fit,
    "Panel of 100": PanelSelector(100, n_jobs=1).fit,
    "SampledNMF, k = 20, two threads": SampledNMF(20, random_state=0, n_jobs=2).fit,
    "illico, on a CSC copy": run_illico,
}


def run_job(path, job, n_workers):
    """Return the seconds, and the peak megabytes of this process and its workers together."""
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        h5py.File(path) as file,
        LocalCluster(n_workers=n_workers, **options) if n_workers else nullcontext() as cluster,
        Client(cluster) if n_workers else nullcontext() as client,
    ):
        y, X = anndata.io.read_elem(file["obs/class"]), anndata.io.sparse_dataset(file["X"])
        if n_workers:
            X = read_elem_lazy(file["X"], chunks=(CHUNK_ROWS, N_GENES))
        if (
            job.startswith(("RankCorr", "Panel")) or n_workers
        ):  # Loads the kernels, here and in the workers.
            JOBS[job](X[: 4 * CHUNK_ROWS], y[: 4 * CHUNK_ROWS])
        times = []
        while len(times) < 3 and sum(times) < 15:  # The first may find the page cache cold.
            times.append(timeit.timeit(lambda: JOBS[job](X, y), "gc.enable()", number=1))
        return min(times), resident_mb() + (sum(client.run(resident_mb).values()) if client else 0)


def measure_file(folder, n_cells, jobs):
    path = Path(folder) / "atlas.h5ad"
    n_stored = write_atlas(path, n_cells)
    if n_cells < N_CELLS:  # illico reads only CSC from disk, and converting takes the whole matrix.
        adata = anndata.read_h5ad(path)
        adata.X = adata.X.tocsc()
        adata.write_h5ad(path.with_name("csc.h5ad"))
        del adata
    rows = []
    for job, n_workers in [("read once", 0), *jobs]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, peak = pool.submit(run_job, path, job, n_workers).result()
        rows.append(
            {
                "cells": f"{n_cells:,}",
                "non-zeros per cell": round(n_stored / n_cells),
                "job": job,
                "input": f"Dask, workers: {n_workers}" if n_workers else "backed",
                "seconds": round(seconds, 2),
                "peak GB": round(peak / 1024, 2),
            }
        )
    table = pd.DataFrame(rows)
    return table.assign(**{"reads of the file": (table["seconds"] / rows[0]["seconds"]).round(1)})


def run():
    jobs = [(job, 0) for job in list(JOBS)[1:-1]] + [
        ("read once", 1),
        ("RankCorr", 1),
        ("RankCorr", 2),
    ]
    with tempfile.TemporaryDirectory() as folder:
        needed = 1.2 * 8 * N_CELLS * GENES_PER_CELL
        if shutil.disk_usage(folder).free < needed:
            raise SystemExit(f"This needs {needed / 1e9:.0f} GB free in {folder}. Set TMPDIR.")
        small = measure_file(folder, N_CELLS // 10, [*jobs, ("illico, on a CSC copy", 0)])
        large = measure_file(folder, N_CELLS, [*jobs, ("Panel of 100", 2)])
    yield Table(
        "Counts on disk",
        f"A simulated, uncompressed h5ad file of {N_GENES:,} genes and {N_CLASSES} classes, read "
        "through the page cache; best of up to three. "
        "Backed jobs use one thread "
        "unless they say so. Memory is the peak of the whole process, plus its workers'.",
        pd.concat([small, large]),
    )
