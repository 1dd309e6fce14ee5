"""Counts that stay on disk: time against reading the file, and peak memory.

Each job runs in a new process, so that its peak is the whole process's, imports included. The
large file has 4 GB, so that it stays in the page cache. About 4 minutes.
"""

import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, redirect_stderr
from functools import partial
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.experimental import read_elem_lazy
from distributed import Client, LocalCluster
from scipy import sparse

from benchmarks.harness import Table, resident_mb
from skrank import PanelSelector, RankCorrSelector, SampledNMF, tl
from skrank.datasets import make_counts

N_CELLS, N_GENES, N_CLASSES, GENES_PER_CELL = 500_000, 24_000, 20, 1_020
CHUNK_ROWS = 10_000


def simulate(block):
    options = {"n_classes": N_CLASSES, "genes_per_cell": GENES_PER_CELL, "random_state": 0}
    counts = make_counts(CHUNK_ROWS, N_GENES, cell_seed=block, **options)
    return counts.data.astype(np.float32), counts.target


def write_atlas(path, n_cells):
    """Write an uncompressed h5ad file block by block."""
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


def read_once(group):
    """Read the stored arrays, and do nothing with them."""
    for name in ("data", "indices"):
        stored = group[name]
        for start in range(0, len(stored), 2**20):
            stored[start : start + 2**20]


def run_illico(cells):
    import illico
    from loguru import logger

    logger.disable("illico")
    with redirect_stderr(StringIO()):
        illico.asymptotic_wilcoxon(cells, is_log1p=False, group_keys="class")


def fit(estimator):
    return lambda cells: estimator.fit(cells.X, cells.obs["class"])


MARKERS = partial(tl.rank_genes_groups, groupby="class", n_jobs=1)
JOBS = {
    "RankCorr on raw counts": fit(RankCorrSelector(n_jobs=1)),
    "RankCorr, two threads": fit(RankCorrSelector(n_jobs=2)),
    "Panel of 100 on raw counts": fit(PanelSelector(100, n_jobs=1)),
    "`tl.rank_genes_groups`": MARKERS,
    "`tl.rank_genes_groups`, with a reference": partial(MARKERS, reference="0"),
    "SampledNMF, k = 10, two threads": fit(SampledNMF(random_state=0, n_jobs=2)),
    "illico on raw counts, from a CSC copy": run_illico,
}
RANKCORR, _, _, DEFAULT, _, NMF, ILLICO = JOBS


def timed(call):
    """Return the best seconds of up to three calls, and what that one read from the disk, in MB."""
    runs = []
    while len(runs) < 3 and sum(seconds for seconds, _ in runs) < 2:
        n_blocks, start = getrusage(RUSAGE_SELF).ru_inblock, time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        runs.append((seconds, (getrusage(RUSAGE_SELF).ru_inblock - n_blocks) * 512 / 2**20))
    return min(runs)


def run_job(path, job, n_workers):
    """Time a job, and just before it a reading of the file that another has put in the cache."""
    with ExitStack() as stack:
        cells, client = anndata.read_h5ad(path, backed="r"), None
        read = partial(read_once, cells.X.group)
        if n_workers:
            options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
            cluster = LocalCluster(n_workers=n_workers, host="127.0.0.1", **options)
            client = stack.enter_context(Client(stack.enter_context(cluster)))
            X = read_elem_lazy(cells.X.group, chunks=(CHUNK_ROWS, N_GENES))
            cells = anndata.AnnData(X, cells.obs)
        n_warm = n_workers * CHUNK_ROWS or 500  # Loads the kernels, here and in the workers.
        JOBS[job](anndata.AnnData(cells.X[:n_warm], cells.obs[:n_warm]))
        read()
        reading, missed = timed(read)
        seconds, _ = timed(partial(JOBS[job], cells))
        peak = resident_mb() + (sum(client.run(resident_mb).values()) if client else 0)
    return {
        "cells": f"{cells.n_obs:,}",
        "job": job,
        "input": f"Dask, workers: {n_workers}" if n_workers else "backed",
        "seconds": round(seconds, 2),
        "one reading, s": round(reading, 2),
        "of it from disk, MB": round(missed),
        "readings": round(seconds / reading, 1),
        "peak GB": round(peak / 1024, 2),
    }


def in_new_process(path, job, n_workers=0):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run_job, path, job, n_workers).result()


def run(n_cells=N_CELLS):
    with tempfile.TemporaryDirectory() as folder:
        needed = 3 * 8 * n_cells * GENES_PER_CELL  # With the scratch files.
        if shutil.disk_usage(folder).free < needed:
            raise SystemExit(f"This needs {needed / 1e9:.0f} GB free in {folder}. Set TMPDIR.")
        small, by_columns, large = (Path(folder) / f"{name}.h5ad" for name in "abc")
        write_atlas(small, n_cells // 10)
        cells = anndata.read_h5ad(small)  # illico reads only CSC, and converting takes it whole.
        anndata.AnnData(cells.X.tocsc(), cells.obs).write_h5ad(by_columns)
        rows = [in_new_process(small, job) for job in (RANKCORR, DEFAULT, NMF)]
        rows.append(in_new_process(by_columns, ILLICO))
        write_atlas(large, n_cells)
        rows += [in_new_process(large, job) for job in JOBS if job not in (NMF, ILLICO)]
        rows.append(in_new_process(large, DEFAULT, n_workers=2))
    yield Table(
        "Counts on disk",
        f"A simulated, uncompressed h5ad file of {N_GENES:,} genes and {N_CLASSES} classes, with "
        f"about {GENES_PER_CELL:,} non-zeros a cell. Each job has its own process and one thread "
        "unless it says so. A reading takes the stored arrays through h5py, from the page cache, "
        "just before the job. Both are the best of up to three runs. The default "
        "`tl.rank_genes_groups` also normalises the counts, which illico here does not. Memory is "
        "the peak of the whole process, plus its workers'.",
        pd.DataFrame(rows),
    )
