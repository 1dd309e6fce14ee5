"""BuDRO with device="cuda". It needs a GPU and CuPy, and is skipped without CuPy."""

import sys
from importlib.util import find_spec
from time import perf_counter

import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import balanced_accuracy_score

from benchmarks import budro_thesis as thesis
from benchmarks import tables
from benchmarks.harness import Table
from skrank import BuDROClassifier
from skrank.fairness._transport.problem import Problem
from skrank.fairness._transport.solvers import SOLVERS, Options


def run():
    if find_spec("cupy") is None:
        print("Skipped: the GPU suite needs CuPy.")
        sys.exit()  # Without overwriting the saved results.
    import cupy

    gpu = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    build = (
        "" if xgboost.build_info()["USE_CUDA"] else ", a CPU build: only the solver is on the GPU"
    )
    setup = f"{gpu}, CuPy {cupy.__version__}, XGBoost {xgboost.__version__}{build}."
    X, y = tables.adult()
    split = next(tables.splits(X, y))
    yield one_solve(split[0], split[2], cupy, setup)
    yield whole_fits(*split, setup)
    yield thesis_on_whole_data(X, y, setup)


def timed(function, *arguments):
    start = perf_counter()
    result = function(*arguments)
    return perf_counter() - start, result


def one_solve(X, y, cupy, setup):
    model = BuDROClassifier(thesis.ADULT_PROTECTED, class_weight="balanced", n_jobs=1).fit(X, y)
    points, loss = model.fair_metric_.transform(X), -np.log(model.predict_proba(X))
    large, small = (
        Problem(points[:n], loss[:n], np.eye(2)[y[:n]], [slice(0, n)], 0.4 * n)
        for n in (len(X), 500)
    )
    rows = []
    for name, solve in SOLVERS.items():
        runs = []
        for xp in (np, cupy):
            solve(small, 0.0, Options(xp))
            runs.append(timed(solve, large, model.price_, Options(xp)))
        (on_cpu, _), (on_gpu, _) = runs
        values = [(plan.arrivals * loss).sum() / len(X) for _, plan in runs]
        rows.append(
            [name, on_cpu, on_gpu, round(on_cpu / on_gpu), values[0], f"{np.ptp(values):.0e}"]
        )
    return Table(
        "One transport solve on the GPU",
        f"All {len(X):,} training rows of Adult as one shard, with ε = 0.4, against one CPU thread "
        f"of the same machine. Both use float64. {setup}",
        pd.DataFrame(
            rows, columns=["Solver", "CPU, s", "GPU, s", "Speed-up", "Robust loss", "CPU − GPU"]
        ),
    )


def whole_fits(X_train, X_test, y_train, y_test, setup):
    BuDROClassifier(device="cuda", n_estimators=3).fit(X_train[:500], y_train[:500])
    rows = []
    for solver, shard_size, device in [
        ("dual", 1024, "cpu"),
        ("dual", 1024, "cuda"),
        ("dual", 8192, "cpu"),
        ("dual", 8192, "cuda"),
        *((solver, None, "cuda") for solver in SOLVERS),
    ]:
        model = BuDROClassifier(thesis.ADULT_PROTECTED, class_weight="balanced", n_jobs=1)
        model.set_params(solver=solver, shard_size=shard_size, device=device)
        seconds, _ = timed(model.fit, X_train, y_train)
        accuracy = balanced_accuracy_score(y_test, model.predict(X_test))
        rows.append([solver, str(shard_size), device, seconds, round(accuracy, 3)])
    return Table(
        "BuDRO fits on the GPU",
        f"One split of Adult, with balanced classes and other defaults. {setup}",
        pd.DataFrame(
            rows, columns=["Solver", "shard_size", "Device", "Fit, s", "Balanced accuracy"]
        ),
    )


def thesis_on_whole_data(X, y, setup):
    results = []
    for X_train, X_test, y_train, y_test in tables.splits(tables.encoded(X), y):
        model = thesis.adult_budro(len(X_train), shard_size=None, device="cuda")
        seconds, _ = timed(model.fit, X_train, y_train)
        results.append({"BuDRO": [*thesis.adult_measures(model, X_test, y_test), seconds]})
    return Table(
        "BuDRO on Adult, with the thesis's settings and no shards",
        f"Means over ten splits, with the exact solver on the whole data every round. {setup}",
        thesis.means(results, [*thesis.ADULT_COLUMNS, "Fit, s"], thesis.ADULT_PUBLISHED),
    )
