"""Every public call and every option that changes its code path, beside a peer.

The cases are in `sweep/cases.py`. Set SKRANK_FAMILY to a word of a title, to run only that table.
About 5 minutes.
"""

import os
import re
import warnings
from dataclasses import replace

import dask
import matplotlib
import numba
from loguru import logger

from benchmarks.sweep.cases import FAMILIES
from benchmarks.sweep.names import PUBLIC
from benchmarks.sweep.timing import LEGEND, sweep

RESULTS = {"AuditReport", "GroupGaps"}  # Only other calls make these.


def check_every_name_is_timed():
    statements = " ".join(case[0] for family in FAMILIES for case in family.cases)
    if missed := PUBLIC.keys() - RESULTS - set(re.findall(r"\w+", statements)):
        raise SystemExit(f"Add a case to benchmarks/sweep/cases.py for {', '.join(missed)}.")


def use_one_thread_quietly():
    os.environ["OMP_NUM_THREADS"] = "1"  # What n_jobs=None means.
    numba.set_num_threads(1)
    dask.config.set(scheduler="synchronous")
    matplotlib.use("Agg")
    logger.disable("illico")
    warnings.simplefilter("ignore")


def run():
    check_every_name_is_timed()
    use_one_thread_quietly()
    for family in FAMILIES:
        if os.environ.get("SKRANK_FAMILY", "") in family.title:
            table = sweep(family)
            is_first = family is FAMILIES[0]
            yield replace(table, method=f"{table.method} {LEGEND}") if is_first else table
