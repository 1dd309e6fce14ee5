"""BuDRO on data as people hold it, and on bad input."""

import copy
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skrank import BuDROClassifier, FairProjector
from skrank.fairness._boosting import cuda


def model(protected="sex", **changes):
    settings = {"n_estimators": 8, "learning_rate": 0.2, "max_depth": 4, "n_jobs": 1} | changes
    return BuDROClassifier(protected, **settings)


def messy(n_rows=200, n_classes=2):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], n_rows),
            "pay [k$]": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(90, size=n_rows)),
            "job": rng.choice([*"abcdefg", None], n_rows),
            "owner": rng.random(n_rows) < 0.5,
        }
    )
    score = X["pay [k$]"].fillna(80) + 30 * X["job"].isin(list("ace")) + rng.normal(0, 15, n_rows)
    return X, np.digitize(score, [70, 45][: n_classes - 1])


def counts(n_rows, n_columns, density):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 5, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density) * 1.0
    X[:, :2] = rng.integers(2, size=(n_rows, 2))
    X[rng.random(n_rows) < 0.3, 2] = np.nan
    return X, (X[:, 1] > 0) & ~np.isnan(X[:, 2])


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda X: X.astype({"job": "category"}),
        np.asarray,
    ],
)
def test_container_does_not_change_the_model(convert):
    X, y = messy()
    expected = model(0).fit(X, y).predict_proba(X)
    assert_array_equal(model(0).fit(convert(X), y).predict_proba(convert(X)), expected)


@pytest.mark.parametrize(("n_columns", "density"), [(8, 0.4), (1100, 0.02)])
def test_sparse_and_dense_agree_and_a_zero_is_not_missing(n_columns, density):
    X, y = counts(150, n_columns, density)
    dense = model(0, calibration="train").fit(X.astype(np.float32), y)
    assert dense.score(X, y) > 0.95
    assert sparse.issparse(dense.booster_input(X)) == (n_columns > 512)
    expected = dense.predict_proba(X)
    assert_array_equal(dense.predict_proba(sparse.csr_array(X)), expected)
    assert_array_equal(
        model(0, calibration="train").fit(sparse.csc_array(X), y).predict_proba(X), expected
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_names_of_the_labels_do_not_change_the_model(n_classes):
    X, y = messy(n_classes=n_classes)
    names = np.array(["z", "a", "m"][:n_classes])
    named = model(subsample=0.8).fit(X, names[y])
    expected = model(subsample=0.8).fit(X, y).predict_proba(X)
    assert_allclose(named.predict_proba(X), expected[:, np.argsort(names)], atol=1e-6)
    assert_array_equal(named.predict(X), names[expected.argmax(axis=1)])


def test_weights_are_repeated_rows_in_any_order():
    X, y = messy()
    weights = np.random.default_rng(0).integers(3, size=len(y))
    X.loc[weights == 0, "job"] = "left out"
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), weights))
    settings = {"shard_size": 50, "early_stopping": True, "reweigh": 1}
    settings |= {"learning_rate": "auto", "max_depth": "auto"}
    expected = model(**settings).fit(X.iloc[rows], y[rows]).predict_proba(X)
    assert_array_equal(model(**settings).fit(X, y, weights).predict_proba(X), expected)


def threaded_probabilities(n_jobs):
    X, y = counts(2500, 10, 0.7)
    threaded = model(0, shard_size=100, subsample=0.8, colsample_bytree=0.8, calibration="train")
    return threaded.set_params(n_jobs=n_jobs).fit(X, y ^ (X[:, 5] > 3)).predict_proba(X)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_do_not_change_the_model():
    expected = threaded_probabilities(2)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(threaded_probabilities, [1, 3]):
            assert_array_equal(found, expected)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(threaded_probabilities(2), expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_seed_draws_the_shards():
    X, y = messy()
    first, again, other = (model(shard_size=50, random_state=s).fit(X, y) for s in (1, 1, 2))
    assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    assert (first.transport_plan_ != other.transport_plan_).nnz


def test_unseen_level_is_read_as_missing():
    X, y = messy()
    predict = model().fit(X, y).predict_proba
    assert_array_equal(predict(X.assign(job="new")), predict(X.assign(job=None)))
    assert (predict(X.assign(job="a")) != predict(X.assign(job="b"))).any()


def test_callers_array_is_left_alone():
    X, y = counts(100, 5, 0.5)
    X = X.astype(np.float32)
    before = X.copy()
    model(0).fit(X, y).predict(X)
    assert_array_equal(X, before)


def test_pickle_holds_no_booster_and_no_training_rows():
    X, y = messy()
    X = X.assign(name=[f"person-{i}" for i in range(200)], score=np.sqrt(np.arange(200.0)))
    fitted = model().fit(X, y)
    expected, saved = fitted.predict_proba(X), pickle.dumps(fitted)
    assert not any(word in saved for word in (b"xgboost.core", b"pandas", b"person-", b"scipy"))
    assert sum(value.tobytes() in saved for value in X["score"].to_numpy()) < 20
    assert_array_equal(pickle.loads(saved).predict_proba(X), expected)


def test_the_plan_shows_labels_so_it_is_copied_but_not_pickled():
    X, y = messy()
    fitted = model().fit(X, y)
    plan, saved = deepcopy(fitted).transport_plan_, pickle.dumps(fitted)
    assert plan.nnz > np.count_nonzero(plan.diagonal())
    assert plan.indices.tobytes() not in saved
    with pytest.raises(AttributeError, match="before pickling"):
        _ = pickle.loads(saved).transport_plan_


def test_metric_that_keeps_rows_is_not_pickled():
    X = np.random.default_rng(0).normal(size=(60, 3))
    fitted = model(0, fair_metric=Nystroem(n_components=10)).fit(X, X[:, 1] > 0)
    saved = pickle.dumps(fitted)
    assert fitted.fair_metric_.components_[0].tobytes() not in saved
    assert_array_equal(pickle.loads(saved).predict(X), fitted.predict(X))


def test_projector_that_names_no_column_takes_the_models():
    metric = FairProjector(learn_directions=False)
    assert model(fair_metric=metric).fit(*messy()).fair_metric_.protected_.tolist() == [0]
    assert metric.protected is None


def test_wide_sparse_metric_is_folded_and_keeps_its_distances():
    X = pd.DataFrame({"name": [f"p{i}" for i in range(1500)], "even": np.arange(1500) % 2})
    fitted = model(None, fair_metric=OneHotEncoder(), calibration=None, n_estimators=1)
    assert fitted.fit(X, X["even"]).epsilon_ == pytest.approx(0.025 * 3, rel=0.02)


def test_constant_protected_column_and_tiny_class_give_a_sound_model():
    X, y = messy()
    y[0] = 2
    fitted = model(early_stopping=True).fit(X.assign(sex="f"), y)
    assert fitted.score(X, y) > 0.8
    assert 0 < fitted.predict_proba(X)[:, 2].mean() < 0.05


def test_identical_rows_give_the_class_shares():
    fitted = model(0, learning_rate="auto", max_depth="auto").fit(
        np.ones((100, 3)), np.arange(100) < 30
    )
    assert_allclose(fitted.predict_proba(np.zeros((1, 3))), [[0.7, 0.3]], atol=0.01)


def test_one_shard_of_a_long_table_is_refused():
    X = np.random.default_rng(0).normal(size=(300_000, 3))
    with pytest.raises(ValueError, match=r"pairs\. Set shard_size"):
        BuDROClassifier(shard_size=None).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(
    ("driver", "xgboost_cuda", "cupy", "message"),
    [
        (0, 12, "14.1", "needs an NVIDIA GPU.*none was found"),
        (11, 12, "14.1", "its driver has CUDA 11"),
        (12, 13, "14.1", "pip install xgboost-cu12"),
        (13, None, "14.1", "pip install xgboost,"),
        (12, 12, None, r'pip install "cupy-cuda12x\[ctk\]>=14"'),
        (13, 12, "13.6", r"this is 13\.6.*cupy-cuda13x"),
    ],
)
def test_cuda_says_what_is_missing_before_it_reads_x(
    monkeypatch, driver, xgboost_cuda, cupy, message
):
    monkeypatch.setattr(cuda, "driver_version", lambda: driver)
    build = {"CUDA_VERSION": [xgboost_cuda, 0]} if xgboost_cuda else {}
    monkeypatch.setattr(cuda.xgboost, "build_info", lambda: build)
    monkeypatch.setitem(sys.modules, "cupy", cupy and SimpleNamespace(__version__=cupy))
    with pytest.raises((ImportError, RuntimeError), match=message):
        model(0, device="cuda").fit("not a table", [0, 1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"protected": "sexe"}, "did you mean 'sex'"),
        ({"protected": [0, 1, 2, 3]}, "nothing to split on"),
        ({"protected": None, "reweigh": 1}, "need groups"),
        ({"epsilon": -1}, "epsilon"),
        ({"epsilon": np.nan}, "epsilon"),
        ({"epsilon": "big"}, "'auto' or a number"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"solver": "simplex"}, "solver must be one of"),
        ({"shard_size": 1}, "shard_size"),
        ({"plan_rate": 0}, "plan_rate"),
        ({"device": "tpu"}, "device"),
        ({"class_weight": "even"}, "class_weight"),
        ({"class_weight": {"yes": 2}}, "class_weight names 'yes'"),
        ({"class_weight": {0: -1}}, "class_weight"),
        ({"monotone_constraints": {"job": 1}}, "has no order"),
        ({"monotone_constraints": [1, 0]}, "each of the 4 columns"),
        ({"xgb_params": {"eta": 0.1}}, "own parameter learning_rate"),
        ({"xgb_params": {"objective": "binary:hinge"}}, "its own loss"),
        ({"fair_metric": FunctionTransformer()}, "matrix of finite numbers"),
        ({"early_stopping": True, "validation_fraction": 1e-9}, "Too few samples"),
    ],
)
def test_bad_parameter_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        model(**settings).fit(*messy())


def test_bad_data_is_named():
    X, y = messy()
    for arguments, message in [
        ((X.assign(owner=np.inf), y), "infinity, in column 'owner'"),
        ((X, np.where(y, y, np.nan)), "missing values"),
        ((X, np.ones(200)), "only one class"),
        ((X, y, y), "only one class"),
        ((X, y[1:]), "199 values for 200 rows"),
        ((X, y, -np.ones(200)), "Negative"),
        ((X, y, np.ones(200) / 200), "scale them to a mean of 1"),
        ((np.zeros((2000, 2)), np.arange(2000)), "2,000 classes"),
        ((X, y, None, X), "go together"),
        ((X, y, None, X, y + 1), "y_val has the label 2"),
        ((X, y, None, X.iloc[:, ::-1], y), "same order"),
    ]:
        with pytest.raises(ValueError, match=message):
            model().fit(*arguments)
    with pytest.raises(ValueError, match="need two classes"):
        model(monotone_constraints={"owner": 1}).fit(*messy(n_classes=3))
    with pytest.raises(ValueError, match="yet now missing"):
        model().fit(X, y).predict(X.drop(columns="job"))


@pytest.mark.filterwarnings("ignore:.*WARNING:UserWarning")  # XGBoost falls back to the CPU.
def test_cuda_device_solves_in_the_namespace_of_cupy(monkeypatch):
    strict = pytest.importorskip("array_api_strict")
    monkeypatch.setattr(cuda, "driver_version", lambda: 13)
    monkeypatch.setattr(cuda.xgboost, "build_info", lambda: {"CUDA_VERSION": [13, 0]})
    monkeypatch.setattr(strict, "__version__", "14.0")
    monkeypatch.setitem(sys.modules, "cupy", strict)
    monkeypatch.delattr("skrank.fairness._transport.solvers.solve_exactly")  # The CPU's shortcut.
    X, y = messy()
    assert model(device="cuda", calibration="train").fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_a_fitted_metric_of_the_users(duplicate):
    X = np.random.default_rng(0).normal(size=(80, 3))
    fitted = model(0, fair_metric=StandardScaler(), calibration=None).fit(X, X[:, 1] > 0)
    twin = duplicate(fitted)
    assert_array_equal(twin.fair_metric_.mean_, fitted.fair_metric_.mean_)
    assert_array_equal(twin.predict_proba(X), fitted.predict_proba(X))
    assert (twin.fair_metric_ is fitted.fair_metric_) == (duplicate is copy.copy)


def test_many_strong_levels_are_split_in_sets_under_every_xgboost():
    rng = np.random.default_rng(0)
    level, is_good = rng.integers(500, size=12_000), rng.random(500) < 0.5
    X = pd.DataFrame({"shop": [f"s{each}" for each in level], "noise": rng.normal(size=12_000)})
    y = is_good[level] ^ (rng.random(12_000) < 0.05)
    fitted = BuDROClassifier(n_estimators=10, learning_rate=0.3, calibration=None)
    assert fitted.fit(X[:9000], y[:9000]).score(X[9000:], y[9000:]) > 0.92
