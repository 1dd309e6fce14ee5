"""Timing, peak memory and real data for the suites."""

import ctypes
import gc
import os
import re
import resource
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

DATA = Path(os.environ.setdefault("SKRANK_DATA", str(Path(__file__).parents[2] / "shared/data")))
COUNT_SETS = ("paul15", "zeisel_4000", "pbmc3k", "pbmc_facs", "ifnb_2800")


@dataclass(frozen=True)
class Table:
    """What a suite's ``run()`` yields. `method` says how the figures were obtained."""

    title: str
    method: str
    rows: pd.DataFrame


@dataclass(frozen=True)
class Measurement:
    seconds: float
    extra_mb: float  # Peak resident memory above what was held before the call.
    result: object


def measure(function, repeats=3, budget=2.0, clock=time.perf_counter):
    """Time the best of `repeats` calls, fewer once `budget` seconds are spent. Warm up first."""
    times, peaks, result = [], [], None
    while len(times) < repeats and sum(times) < budget:
        result = None
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = resident_mb("VmRSS")
        start = clock()
        result = function()
        times.append(clock() - start)
        peaks.append(resident_mb("VmHWM") - before)
    return Measurement(min(times), max(min(peaks), 0.0), result)


def cpu_seconds():
    """A clock that other programs do not move: this process's threads, and its ended children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def resident_mb(field="VmHWM"):
    """Read this process's peak (VmHWM) or present (VmRSS) memory. Linux only."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def load_counts(name):
    import anndata

    return anndata.read_h5ad(DATA / f"{name}.h5ad")
