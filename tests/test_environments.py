"""skrank in the processes that people really run it in."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from tests.conftest import run_python
from tests.test_common import IN_USE, output, table

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and RLIMIT_AS")


def test_importing_loads_nothing_heavy_or_optional():
    code = """
        import sys, skrank
        print(*{"numba", "sklearn"} & set(sys.modules))
        [getattr(skrank, name) for name in skrank.__all__]
        extras = "anndata bed_reader dask distributed igraph matplotlib plotly scanpy".split()
        print(*set(extras) & set(sys.modules))
    """
    assert run_python(code) == []


def test_fits_from_several_threads_equal_fits_alone():
    X, y = table()

    def fit(name):
        return output(clone(IN_USE[name][0]).fit(X, y), X)

    alone = {name: fit(name) for name in IN_USE}
    names = [name for name in IN_USE for _ in range(3)]
    with ThreadPoolExecutor(4) as pool:
        for name, result in zip(names, pool.map(fit, names), strict=True):
            assert_array_equal(result, alone[name])


@pytest.fixture(scope="module")
def forked():
    """What a new process finds that fits on two threads, forks, and fits again in the child."""
    code = """
        import multiprocessing
        import numpy as np, xgboost
        from numba.core import event
        from sklearn.base import clone
        from threadpoolctl import ThreadpoolController
        from skrank import BuDROClassifier
        from tests.test_common import IN_USE, output, table

        def fit_all():
            X, y = table()
            return [output(clone(each).fit(X, y), X) for each, *_ in IN_USE.values()]

        def use_and_count():
            X = np.random.default_rng(0).normal(size=(6000, 5))  # Enough for two threads.
            model = BuDROClassifier(0, n_estimators=5).fit(X, X[:, 1] > 0)
            model.predict(X), model.predict_contributions(X), model.feature_importances_
            pools = ThreadpoolController().select(user_api="openmp").info()
            return min(pool["num_threads"] for pool in pools), xgboost.get_config()["nthread"]

        with event.install_recorder("numba:compile") as compiled:
            before = fit_all()
        in_parent = use_and_count()  # After this, OpenMP would hang in a child.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            after = pool.apply_async(fit_all).get(timeout=120)
            in_child = pool.apply_async(use_and_count).get(timeout=120)
        print(all(map(np.array_equal, before, after)), len(compiled.buffer))
        print(in_parent[0], in_child == in_parent)
    """
    X, y = table()
    for estimator, *_ in IN_USE.values():
        output(clone(estimator).fit(X, y), X)
    return run_python(code, OMP_NUM_THREADS="2")


@linux_only
@pytest.mark.xdist_group("fork")
def test_fits_after_a_fork_equal_those_before_and_a_later_process_compiles_nothing(forked):
    assert forked[:2] == ["True", "0"]


@linux_only
@pytest.mark.xdist_group("fork")
def test_a_forked_child_keeps_its_openmp_threads_for_other_work(forked):
    assert forked[2:] == ["2", "True"]


@linux_only
def test_requests_past_a_limit_are_refused_under_a_memory_cap():
    code = """
        import resource
        import numpy as np, pandas as pd
        from scipy import sparse
        import skrank as sk

        wide, ids = sparse.eye_array(50_000, 2_000_000, format="csr"), np.arange(50_000).astype(str)
        ids, tall = ids.astype(object), np.random.default_rng(0).normal(size=(1_000_000, 3))
        requests = [
            (sk.RankCorrSelector(), wide, ids),
            (sk.SampledNMF(1000), wide, None),
            (sk.RUVDebiaser("id"), pd.DataFrame({"id": "P" + ids, "x": tall[:50_000, 0]}), None),
            (sk.BuDROClassifier(0, shard_size=None), tall, tall[:, 1] > 0),
        ]
        held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + 2**30,) * 2)
        for estimator, X, y in requests:
            try:
                estimator.fit(X, y)
            except ValueError as error:
                print(any(word in str(error) for word in ("limit", "at most", "shard_size")))
    """
    assert run_python(code, OMP_NUM_THREADS="1") == ["True"] * 4
