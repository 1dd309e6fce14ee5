"""The screen of genotypes against PLINK 1.9, and through each interface."""

import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.harness import Table, measure
from skrank import InteractionSelector

N_ROWS, N_SNPS, N_FOR_PLINK = 5000, 20_000, 4000


def simulate(n_rows, n_snps, missing=0.0):
    """Independent SNPs whose allele frequencies are uniform from 0.05 to 0.5, and random cases."""
    rng = np.random.default_rng(0)
    X = np.empty((n_snps, n_rows), np.int8)
    for snp, frequency in enumerate(rng.uniform(0.05, 0.5, n_snps)):
        draws = rng.random(n_rows, np.float32)
        X[snp] = (draws < frequency**2).view(np.int8) + (draws < 1 - (1 - frequency) ** 2)
        if missing:
            X[snp, rng.random(n_rows, np.float32) < missing] = -127
    return X.T, rng.integers(1, 3, n_rows)


def write_bed(path, X, y):
    places = {"chromosome": ["1"] * X.shape[1], "bp_position": np.arange(X.shape[1]) + 1}
    to_bed(path, X, properties={"pheno": y, **places})
    return path


def n_pairs(n_snps):
    return n_snps * (n_snps - 1) // 2


def fit(X, y, n_jobs=1, **options):
    return InteractionSelector(n_jobs=n_jobs).fit(X, y, **options)


def against_plink(folder, missing):
    X, y = simulate(N_ROWS, N_SNPS, missing)
    prefix = write_bed(folder / "part.bed", X[:, :N_FOR_PLINK], y).with_suffix("")
    command = [shutil.which("plink1.9") or "plink", "--bfile", prefix, "--out", prefix]
    command += ["--fast-epistasis", "boost", "--allow-no-sex", "--threads", "1"]
    plink = measure(partial(subprocess.run, command, check=True, capture_output=True), 2, 8).seconds
    plink *= n_pairs(N_SNPS) / n_pairs(N_FOR_PLINK)
    path = write_bed(folder / "whole.bed", X, y)
    one, two = (measure(partial(fit, path, None, n), 2, 7).seconds for n in (1, 2))
    return {
        "missing": f"{missing:.0%}",
        "PLINK, s": plink,
        "skrank, s": one,
        "times PLINK": plink / one,
        "million pairs a second": n_pairs(N_SNPS) / one / 1e6,
        "two threads, s": two,
        "times one thread": one / two,
    }


def interfaces(folder, n_rows, n_snps):
    X, y = simulate(n_rows, n_snps)
    path, rng = write_bed(folder / "small.bed", X, y), np.random.default_rng(0)
    pipeline = make_pipeline(InteractionSelector(n_jobs=1), LogisticRegression())
    calls = {
        "int8 array": partial(fit, np.ascontiguousarray(X), y),
        "float32 array": partial(fit, X.astype(np.float32), y),
        "DataFrame": partial(fit, pd.DataFrame(X).add_prefix("rs"), y),
        ".bed": partial(fit, path, None),
        "Pipeline": partial(pipeline.fit, X, y),
        "5 covariates": partial(fit, X, y, covariates=rng.normal(size=(n_rows, 5))),
    }
    row = {name: measure(call, 3, 0.5).seconds for name, call in calls.items()}
    code = f"import skrank; skrank.InteractionSelector(n_jobs=1).fit({str(path)!r})"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return {"X": f"{n_rows:,} × {n_snps:,}", **row, "new process": time.perf_counter() - start}


def run():
    X, y = simulate(200, 20)
    fit(X, y), fit(X, y, covariates=X[:, 0])
    with tempfile.TemporaryDirectory() as name:
        yield Table(
            "Genotypes against PLINK",
            f"A whole default fit of a .bed file of {N_ROWS:,} samples × {N_SNPS:,} simulated "
            "SNPs, reading and packing included, on one thread. "
            "PLINK 1.9's `--fast-epistasis boost` ran "
            f"on the first {N_FOR_PLINK:,} SNPs, and its time is scaled by the number of pairs. It "
            "is Debian's build, which uses neither POPCNT nor AVX2. The best of up to two runs.",
            pd.DataFrame([against_plink(Path(name), missing) for missing in (0, 0.01)]),
        )
        yield Table(
            "Each interface",
            "Seconds for a default fit on one thread. The new process imports skrank and reads the "
            ".bed file, with the kernels already compiled.",
            pd.DataFrame([interfaces(Path(name), *shape) for shape in ((500, 100), (5000, 4000))]),
        )
