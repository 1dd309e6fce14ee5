"""Five billion pairs from a .bed file, keeping a million."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.bench_interaction_speed import fit, n_pairs, simulate, write_bed
from benchmarks.harness import Table

N_ROWS, N_SNPS, FULL_STUDY = 5000, 100_000, 500_000
CODE = """
import sys, time
from benchmarks.harness import resident_mb
from skrank import InteractionSelector
start = time.perf_counter()
selector = InteractionSelector(1_000_000, n_jobs=2).fit(sys.argv[1])
print(len(selector.pairs_), time.perf_counter() - start, time.process_time(), resident_mb())
"""


def run():
    fit(*simulate(200, 20))
    with tempfile.TemporaryDirectory() as folder:
        path = write_bed(Path(folder) / "study.bed", *simulate(N_ROWS, N_SNPS))
        output = subprocess.check_output([sys.executable, "-c", CODE, path], text=True)
    kept, seconds, cpu, peak = map(float, output.split())
    row = {
        "pairs tried": f"{n_pairs(N_SNPS):,}",
        "pairs kept": f"{kept:,.0f}",
        "seconds": seconds,
        "CPU seconds": cpu,
        "peak MB": peak,
        "projected CPU minutes": cpu / 60 * n_pairs(FULL_STUDY) / n_pairs(N_SNPS),
    }
    yield Table(
        "A large study",
        f"{N_ROWS:,} samples × {N_SNPS:,} simulated SNPs from a .bed file, on two threads in a new "
        f"process, whose whole peak memory is shown. The projection to {FULL_STUDY:,} SNPs scales "
        "all CPU time by the number of pairs.",
        pd.DataFrame([row]),
    )
