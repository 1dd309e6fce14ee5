"""Importing, compiling, and fits so small that only overhead counts."""

import os
import subprocess
import sys
import tempfile
import timeit

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectKBest

import skrank
from benchmarks.harness import Table

ESTIMATORS = [
    "RankCorrSelector()",
    "SPASelector()",
    "PanelSelector()",
    "LogNormalizer()",
    "SampledNMF(3)",
    "RUVDebiaser(0)",
    "FairProjector(0)",
    "BuDROClassifier(0)",
    "RankAggregator()",
]
FIRST_FIT = """
import time, numpy as np, skrank
from numba.core import event
from scipy import sparse
rng = np.random.default_rng(0)
X, y = rng.poisson(1, (600, 12)).astype(float), rng.integers(2, size=600)
if {is_large}:
    X, y = sparse.csr_array(rng.poisson(0.3, (6000, 600))), rng.integers(2, size=6000)
estimator, listener = skrank.{estimator}, event.TimingListener()
with event.install_listener("numba:compile", listener):
    start = time.perf_counter()
    estimator.fit(X, y)
print(time.perf_counter() - start, listener.duration if listener.done else 0)
"""
IMPORT = "import time, sklearn; t = time.perf_counter(); {}; print(time.perf_counter() - t)"


def printed(code, **environment):
    command = [sys.executable, "-c", code]
    output = subprocess.check_output(command, env={**os.environ, **environment}, text=True)
    return [float(word) for word in output.split()]


def import_table():
    statements = [
        "import skrank",
        "from skrank import RankCorrSelector",
        "from skrank import BuDROClassifier",
        "from sklearn.feature_selection import SelectKBest",
    ]
    rows = [
        {"statement": line, "seconds": min(printed(IMPORT.format(line))[0] for _ in range(3))}
        for line in statements
    ]
    return Table("Importing", "After `import sklearn`; best of three.", pd.DataFrame(rows).round(3))


def first_fit_table():
    rows = []
    cases = [(name, False) for name in ESTIMATORS] + [(name, True) for name in ESTIMATORS[:5]]
    for estimator, is_large in cases:
        code = FIRST_FIT.format(estimator=estimator, is_large=is_large)
        with tempfile.TemporaryDirectory() as cache:
            first, later = (printed(code, NUMBA_CACHE_DIR=cache) for _ in range(2))
        rows.append(
            {
                "estimator": estimator,
                "input": "CSR 6,000 × 600" if is_large else "dense 600 × 12",
                "first process: compiling": first[1],
                "later process: compiling": later[1],
                "later process: whole fit": later[0],
            }
        )
    method = "Seconds, for the first `fit` of a new process, starting from an empty cache."
    return Table("First fits", method, pd.DataFrame(rows).round(2))


def small_fit_table():
    X, y = load_iris(return_X_y=True, as_frame=True)
    inputs = {
        "iris": X.to_numpy(),
        "iris as a DataFrame": X,
        "150 × 50": np.random.default_rng(0).normal(size=(150, 50)),
    }

    def seconds(estimator, X):
        return min(timeit.repeat(lambda: clone(estimator).fit(X, y), number=5, repeat=30))

    selectors = [skrank.RankCorrSelector(2), skrank.SPASelector(2), skrank.PanelSelector(2)]
    rows = [
        {"estimator": type(estimator).__name__}
        | {name: seconds(estimator, X) / seconds(SelectKBest(k=2), X) for name, X in inputs.items()}
        for estimator in [*selectors, skrank.RUVDebiaser(0)]
    ]
    method = "Time to clone and fit, as a multiple of `SelectKBest`'s; lower is better."
    return Table("150 rows", method, pd.DataFrame(rows).round(2))


def run():
    yield from (import_table(), first_fit_table(), small_fit_table())
