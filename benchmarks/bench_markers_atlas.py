"""The default call of `tl.rank_genes_groups` on 1.3 million cells that stay on disk.

Set SKRANK_ATLAS to a path, to keep the simulated file between runs.
"""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

import anndata
import pandas as pd
from anndata.experimental import read_elem_lazy
from distributed import Client, LocalCluster

from benchmarks.bench_atlas import CHUNK_ROWS, N_CELLS, N_CLASSES, N_GENES, read_once, write_atlas
from benchmarks.harness import Table, resident_mb
from skrank import RankCorrSelector, tl

JOBS = {
    "RankCorr on raw counts": lambda cells: RankCorrSelector(n_jobs=1).fit(
        cells.X, cells.obs["class"]
    ),
    "default call": lambda cells: tl.rank_genes_groups(cells, "class", n_jobs=1),
    "with a reference": lambda cells: tl.rank_genes_groups(cells, "class", reference="0", n_jobs=1),
}


def run_job(path, job, n_workers):
    """Return the seconds, and the peak megabytes of this process and its workers together."""
    with ExitStack() as stack:
        cells, client = anndata.read_h5ad(path, backed="r"), None
        read_once(cells.X, None)  # Fills the page cache.
        if n_workers:
            options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
            cluster = stack.enter_context(
                LocalCluster(n_workers=n_workers, host="127.0.0.1", **options)
            )
            client = stack.enter_context(Client(cluster))
            X = read_elem_lazy(cells.X.group, chunks=(CHUNK_ROWS, N_GENES))
            cells = anndata.AnnData(X, cells.obs)
        JOBS[job](anndata.AnnData(cells.X[: 2 * CHUNK_ROWS], cells.obs[: 2 * CHUNK_ROWS]))
        start = time.perf_counter()
        JOBS[job](cells)
        seconds = time.perf_counter() - start
        return seconds, resident_mb() + (sum(client.run(resident_mb).values()) if client else 0)


def run():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(os.environ.get("SKRANK_ATLAS", Path(folder) / "atlas.h5ad"))
        if not path.exists():
            write_atlas(path, N_CELLS)
        for job, n_workers in [*((job, 0) for job in JOBS), ("default call", 2)]:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, peak = pool.submit(run_job, path, job, n_workers).result()
            source = f"Dask, workers: {n_workers}" if n_workers else "backed, one thread"
            rows.append({"job": job, "input": source, "seconds": seconds, "peak GB": peak / 1024})
    table = pd.DataFrame(rows)
    yield Table(
        "Markers of 1.3 million cells",
        f"A simulated, uncompressed h5ad file of counts, with {N_GENES:,} genes, {N_CLASSES} "
        "classes and 1.3 billion non-zeros, read through the page cache; one run each. Memory is "
        "the peak of the whole process, plus its workers'.",
        table.assign(**{"over raw counts": table["seconds"] / table["seconds"][0]}).round(2),
    )
